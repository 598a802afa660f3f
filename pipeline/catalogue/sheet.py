"""A sheet: a catalogue row, together with what its scan's header says."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
import shapely.affinity
from affine import Affine
from pyproj import Geod
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from model_core.scale import Scale
from pipeline.catalogue.rows import Row, read_rows
from pipeline.errors import BadScan
from pipeline.files import fingerprint
from pipeline.grid import LON_LAT, Grid, reprojected
from pipeline.scans.pixels import open_scan

_INCH_M = 0.0254
_MAX_DEGREES = 15
DPI_RANGE = 30, 5000


@dataclass(frozen=True, kw_only=True, eq=False)
class Sheet:
    row: Row
    crs: str
    transform: Affine
    size_xy: tuple[int, int]
    stamp: tuple[int, int] | None  # A local file's size and time of change.

    @cached_property
    def id(self) -> str:
        """Changes with the file and with its row, but not when the archive's folder moves."""
        source = self.file_name if self.stamp else self.row.source
        row = vars(self.row) | {"location": source}
        return fingerprint(row, self.stamp, self.crs, tuple(self.transform)[:6], self.size_xy)

    @property
    def file_name(self) -> str:
        return Path(self.row.source).name

    @property
    def year(self) -> int:
        return self.row.year

    @cached_property
    def mapped(self) -> BaseGeometry:
        """The scan's extent inside the neatline, in the sheet's CRS."""
        extent = self._on_ground(shapely.box(0, 0, *self.size_xy))
        return extent & shapely.box(*self.row.neatline) if self.row.neatline else extent

    def footprint(self, crs: str) -> BaseGeometry:
        if crs not in self._footprints:
            self._footprints[crs] = reprojected(self.mapped, self.crs, crs)
        return self._footprints[crs]

    @cached_property
    def _footprints(self) -> dict[str, BaseGeometry]:
        return {}

    @property
    def pixel_count(self) -> float:
        return float(self.mapped.area / abs(self.transform.determinant))

    def pixel_m(self, crs: str) -> float:
        return float(np.sqrt(self.footprint(crs).area / self.pixel_count))

    def scale_on(self, grid: Grid) -> Scale:
        return scale_on_grid(grid, self.row.scale, self.pixel_m(grid.crs))

    def _on_ground(self, pixels: BaseGeometry) -> BaseGeometry:
        return shapely.affinity.affine_transform(pixels, self.transform.to_shapely())


def scale_on_grid(grid: Grid, map_scale: float | None, pixel_m: float) -> Scale:
    """The scale of the cube's pixels where they come from a sheet of this map scale and pixel."""
    dpi = map_scale and map_scale * _INCH_M / grid.resolution_m
    return Scale(dpi=dpi, pixel_m=grid.resolution_m, zoom=float(f"{pixel_m / grid.resolution_m:.9g}"))


def read_catalogue(catalogue: Path) -> list[Sheet]:
    """Every sheet, in an order that does not depend on the order of the rows."""
    with ThreadPoolExecutor() as threads:
        sheets = list(threads.map(inspect_sheet, read_rows(catalogue)))
    return sorted(sheets, key=lambda sheet: (sheet.year, sheet.row.name, sheet.row.location))


def inspect_sheet(row: Row) -> Sheet:
    stamp = None
    if "://" not in row.location:
        if not os.path.isfile(row.location):
            raise BadScan(f"{row.source}: no such file. Correct its path, which is relative to the catalogue.")
        stamp = os.path.getsize(row.location), int(os.path.getmtime(row.location) * 1000)
    with open_scan(row.location) as scan:
        if scan.transform.is_identity or scan.transform.is_degenerate:
            raise BadScan(
                f"{row.source}: the scan is not georeferenced. Georeference it, or put its world file beside it."
            )
        if not (crs := row.crs or (scan.crs and scan.crs.to_wkt())):
            raise BadScan(f"{row.source}: the scan has no CRS. Name it in the catalogue's crs column, like EPSG:2056.")
        sheet = Sheet(row=row, crs=crs, transform=scan.transform, size_xy=(scan.width, scan.height), stamp=stamp)
    if not sheet.mapped.area:
        raise BadScan(
            f"{row.source}: its neatline lies outside the scan. Give west, south, east, north in the scan's CRS."
        )
    _check_on_earth(sheet)
    return sheet


def _check_on_earth(sheet: Sheet) -> None:
    source = sheet.row.source
    try:
        west, south, east, north = (footprint := sheet.footprint(LON_LAT)).bounds
    except (ProjError, shapely.errors.GEOSException):
        west = south = east = north = np.nan
    if not (np.abs([west, south, east, north]) <= [360, 90, 360, 90]).all():
        raise BadScan(f"{source}: its coordinates are nowhere on Earth in its CRS. Correct the catalogue's crs column.")
    if max(east - west, north - south) > _MAX_DEGREES:
        raise BadScan(
            f"{source}: it spans more than {_MAX_DEGREES}° or crosses the 180th meridian. "
            "Check its CRS, or give a smaller neatline."
        )
    if sheet.row.scale:
        ground_m2 = abs(Geod(ellps="WGS84").geometry_area_perimeter(footprint)[0])
        dpi = sheet.row.scale * _INCH_M / np.sqrt(ground_m2 / sheet.pixel_count)
        if not DPI_RANGE[0] <= dpi <= DPI_RANGE[1]:
            raise BadScan(
                f"{source}: at 1:{sheet.row.scale:,.0f} it would be a scan of {dpi:.0f} dpi, and {DPI_RANGE[0]} to "
                f"{DPI_RANGE[1]} are possible. Correct its scale or its CRS."
            )
