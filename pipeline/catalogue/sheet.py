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
from pyproj.exceptions import ProjError
from shapely.geometry.base import BaseGeometry

from pipeline.catalogue.rows import Row, read_rows
from pipeline.errors import BadScan
from pipeline.files import fingerprint
from pipeline.grid import LON_LAT, reprojected
from pipeline.scans.pixels import open_scan

_INCH_M = 0.0254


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
        source = self.file_name if self.stamp else self.row.location
        row = vars(self.row) | {"location": source}
        return fingerprint(row, self.stamp, self.crs, tuple(self.transform)[:6], self.size_xy)

    @property
    def file_name(self) -> str:
        return Path(self.row.location.partition("?")[0]).name

    @property
    def year(self) -> int:
        return self.row.year

    @cached_property
    def mapped(self) -> BaseGeometry:
        """The scan's extent inside the neatline, in the sheet's CRS."""
        extent = self._on_ground(shapely.box(0, 0, *self.size_xy))
        return extent & shapely.box(*self.row.neatline) if self.row.neatline else extent

    def footprint(self, crs: str) -> BaseGeometry:
        return reprojected(self.mapped, self.crs, crs)

    def pixel_m(self, crs: str) -> float:
        return float(np.sqrt(self.footprint(crs).area * abs(self.transform.determinant) / self.mapped.area))

    def model_pixel_m(self, crs: str, dpi: float) -> float:
        """The ground under one pixel of this sheet, had it been scanned at `dpi`."""
        return self.row.scale * _INCH_M / dpi if self.row.scale else self.pixel_m(crs)

    def _on_ground(self, pixels: BaseGeometry) -> BaseGeometry:
        return shapely.affinity.affine_transform(pixels, self.transform.to_shapely())


def read_catalogue(catalogue: Path) -> list[Sheet]:
    """Every sheet, in an order that does not depend on the order of the rows."""
    with ThreadPoolExecutor() as threads:
        sheets = list(threads.map(inspect_sheet, read_rows(catalogue)))
    return sorted(sheets, key=lambda sheet: (sheet.year, sheet.row.name, sheet.row.location))


def inspect_sheet(row: Row) -> Sheet:
    stamp = None
    if "://" not in row.location:
        if not os.path.isfile(row.location):
            raise BadScan(f"{row.location}: no such file. Correct its path, which is relative to the catalogue.")
        stamp = os.path.getsize(row.location), int(os.path.getmtime(row.location) * 1000)
    with open_scan(row.location) as scan:
        if scan.transform.is_identity or scan.transform.is_degenerate:
            raise BadScan(
                f"{row.location}: the scan is not georeferenced. Georeference it, or put its world file beside it."
            )
        if not (crs := row.crs or (scan.crs and scan.crs.to_wkt())):
            raise BadScan(
                f"{row.location}: the scan has no CRS. Name it in the catalogue's crs column, like EPSG:2056."
            )
        sheet = Sheet(row=row, crs=crs, transform=scan.transform, size_xy=(scan.width, scan.height), stamp=stamp)
    if not sheet.mapped.area:
        raise BadScan(
            f"{row.location}: its neatline lies outside the scan. Give west, south, east, north in the scan's CRS."
        )
    if not _is_on_earth(sheet):
        raise BadScan(
            f"{row.location}: its coordinates are nowhere on Earth in its CRS. Correct the catalogue's crs column."
        )
    return sheet


def _is_on_earth(sheet: Sheet) -> bool:
    try:
        return bool((np.abs(sheet.footprint(LON_LAT).bounds) <= [360, 90, 360, 90]).all())
    except (ProjError, shapely.errors.GEOSException):
        return False
