"""A sheet: a catalogue row, together with what its scan's header says."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from pyproj import Geod
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from model_core.scale import Scale
from pipeline.catalogue.headers import Headers
from pipeline.catalogue.rows import PIXELS, Row
from pipeline.errors import BadScan
from pipeline.files import fingerprint
from pipeline.grid import LON_LAT, Grid, reprojected, transformer
from pipeline.scans.placement import Placement

_INCH_M = 0.0254
_MAX_DEGREES = 15
DPI_RANGE = 30, 5000


@dataclass(frozen=True, kw_only=True, eq=False)
class Sheet:
    row: Row
    placement: Placement
    stamp: tuple[int, int] | None  # A local file's size and time of change.
    revision: str | None = None  # A remote file's, once it has changed.
    digest: str | None = None  # Of samples of its file.

    @cached_property
    def id(self) -> str:
        """Changes with the file and with its row, but not when the archive's folder moves."""
        row, placed = vars(self.row) | {"location": self.file_name if self.stamp else self.row.source}, self.placement
        del row["zoom"], row["presence_only"]  # They change neither the sheet's place nor its pixels.
        # These count only when they are set, which keeps the ids of stored runs.
        more = filter(
            None, [row.pop("neatline_crs"), row.pop("is_aligned"), placed.points, placed.neatline, self.revision]
        )
        return fingerprint(row, self.stamp, self.crs, tuple(placed.transform)[:6], placed.size_xy, *more)

    @cached_property
    def lasting_name(self) -> str:
        """Outlasts changes to its file and its georeferencing."""
        return fingerprint(self.file_name, self.row.name, self.year)

    @cached_property
    def content_name(self) -> str | None:
        """The same for this scan in this place and year, whatever its file is called and wherever that lies."""
        place = self.crs, tuple(self.placement.transform)[:6], self.placement.points, self.row.is_aligned
        return self.digest and fingerprint(self.digest, self.year, place)

    @property
    def crs(self) -> str:
        return self.placement.crs

    @cached_property
    def file_name(self) -> str:
        return Path(self.row.source).name

    @property
    def year(self) -> int:
        return self.row.year

    @cached_property
    def neatline(self) -> BaseGeometry | None:
        """As the catalogue or else the scan's file states it, in the sheet's CRS."""
        if (shape := self.row.outline) is None:
            return shapely.from_wkt(self.placement.neatline).buffer(0) if self.placement.neatline else None
        if not (crs := self.row.neatline_crs):
            return shape
        return self.placement.on_ground(shape) if crs == PIXELS else reprojected(shape, crs, self.crs)

    @cached_property
    def mapped(self) -> BaseGeometry:
        """The scan's extent inside the stated neatline, in the sheet's CRS."""
        return self.placement.extent if self.neatline is None else self.placement.extent & self.neatline

    def footprint(self, crs: str) -> BaseGeometry:
        if crs not in self._footprints:
            self._footprints[crs] = reprojected(self.mapped, self.crs, crs)
        return self._footprints[crs]

    def middle(self, crs: str) -> tuple[float, float]:
        """Of the whole scan."""
        x, y = transformer(self.crs, crs).transform(*self.placement.extent.centroid.coords[0])
        return x, y

    @cached_property
    def _footprints(self) -> dict[str, BaseGeometry]:
        return {}

    @property
    def pixel_count(self) -> float:
        return float(self.mapped.area / abs(self.placement.transform.determinant))

    @cached_property
    def dpi(self) -> float | None:
        """By its map scale."""
        if not self.row.scale:
            return None
        ground_m2 = abs(Geod(ellps="WGS84").geometry_area_perimeter(self.footprint(LON_LAT))[0])
        return float(self.row.scale * _INCH_M / np.sqrt(ground_m2 / self.pixel_count))

    def pixel_m(self, crs: str) -> float:
        return float(np.sqrt(self.footprint(crs).area / self.pixel_count))

    def scale_on(self, grid: Grid) -> Scale:
        return scale_on_grid(grid, self.row.scale, self.pixel_m(grid.crs))


def scale_on_grid(grid: Grid, map_scale: float | None, pixel_m: float) -> Scale:
    """The scale of the cube's pixels where they come from a sheet of this map scale and pixel."""
    dpi = map_scale and map_scale * _INCH_M / grid.resolution_m
    return Scale(dpi=dpi, pixel_m=grid.resolution_m, zoom=float(f"{pixel_m / grid.resolution_m:.9g}"))


def inspect_sheet(row: Row, headers: Headers) -> Sheet:
    stamp = None
    if "://" not in row.location:
        if not os.path.isfile(row.file):
            raise BadScan(f"{row.source}: no such file. Correct its path, which is relative to the catalogue.")
        stamp = os.path.getsize(row.file), int(os.path.getmtime(row.file) * 1000)
    placement, revision, digest = headers.read(row)
    sheet = Sheet(row=row, placement=placement, stamp=stamp, revision=revision, digest=digest)
    with np.errstate(invalid="ignore"):
        _check_on_earth(sheet)
    return sheet


def _check_on_earth(sheet: Sheet) -> None:
    source = sheet.row.source
    try:
        if not sheet.mapped.area:
            raise BadScan(
                f"{source}: its neatline lies outside the scan. Give it in the scan's CRS, or name its neatline_crs."
            )
        west, south, east, north = sheet.footprint(LON_LAT).bounds
    except ProjError, shapely.errors.GEOSException:
        west = south = east = north = np.nan
    if not (np.abs([west, south, east, north]) <= [360, 90, 360, 90]).all():
        raise BadScan(
            f"{source}: its coordinates are nowhere on Earth in its CRS. "
            "Correct the catalogue's crs column, or the scan's georeferencing if east and north are swapped."
        )
    if max(east - west, north - south) > _MAX_DEGREES:
        raise BadScan(
            f"{source}: it spans more than {_MAX_DEGREES}° or crosses the 180th meridian. "
            "Check its CRS, or give a smaller neatline."
        )
    if sheet.dpi and not DPI_RANGE[0] <= sheet.dpi <= DPI_RANGE[1]:
        raise BadScan(
            f"{source}: at 1:{sheet.row.scale:,.0f} it would be a scan of {sheet.dpi:.0f} dpi, and {DPI_RANGE[0]} to "
            f"{DPI_RANGE[1]} are possible. Correct its scale or its CRS."
        )
