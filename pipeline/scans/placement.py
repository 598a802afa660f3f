"""Where a scan's pixels lie on the ground, from its header and the files beside it."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import CRSError
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer, from_gcps
from shapely.geometry.base import BaseGeometry

from pipeline.catalogue.rows import parse_crs
from pipeline.catalogue.secrets import public
from pipeline.errors import BadCatalogue, BadScan, NotGeoreferenced
from pipeline.scans.by_neatline import points_by_neatline
from pipeline.scans.corners import NoSureNeatline
from pipeline.scans.files import split_query, start_of
from pipeline.scans.pixels import open_scan
from pipeline.scans.unpack import is_packed
from pipeline.spreadsheet import parse_number, read_table

Point = tuple[float, float, float, float]  # Column, row, east, north.
MAX_PIXELS, MAX_SIDE_PX = 10**11, 10**6
_STRAIGHT_PX = 0.3
_POINT_COLUMNS = ("sourcex", "sourcey", "mapx", "mapy"), ("pixelx", "pixely", "mapx", "mapy")


@dataclass(frozen=True, kw_only=True, eq=False)
class Placement:
    crs: str
    size_xy: tuple[int, int]
    transform: Affine
    points: tuple[Point, ...] = ()  # Control points that bend away from `transform`, which is then only their mean.
    neatline: str | None = None  # WKT in `crs`, as OziExplorer and GeoPDF files carry it.
    by_neatline: bool = False  # Whether it was worked out from the neatline that the catalogue states.

    def to_ground(self, pixels_xy: NDArray[Any]) -> NDArray[np.float64]:
        if not self.points:
            return np.stack(self.transform @ tuple(pixels_xy.T), axis=-1)
        with GCPTransformer(_gcps(self.points)) as bent:
            return np.stack(bent.xy(pixels_xy[:, 1], pixels_xy[:, 0], offset="ul"), axis=-1)

    def to_pixels(self, ground_xy: NDArray[Any]) -> NDArray[np.float64]:
        if not self.points:
            return np.stack(~self.transform @ tuple(ground_xy.T), axis=-1)
        with GCPTransformer(_gcps(self.points)) as bent:
            return np.stack(bent.rowcol(*ground_xy.T, op=float)[::-1], axis=-1)

    def on_ground(self, pixels: BaseGeometry) -> BaseGeometry:
        dense = shapely.segmentize(pixels, pixels.length / 64) if self.points else pixels
        return shapely.transform(dense, self.to_ground)

    @cached_property
    def extent(self) -> BaseGeometry:
        return self.on_ground(shapely.box(0, 0, *self.size_xy))


def read_placement(
    location: str, crs: str | None, outline: BaseGeometry | None = None, outline_crs: str | None = None
) -> Placement:
    """`crs` overrides the file's own. `outline` is the neatline on the ground, for a scan that nothing else places."""
    name = public(location)
    points: tuple[Point, ...] = ()
    with open_scan(location, with_pixels=False) as scan:
        size, transform, own_crs, neatline = scan.shape[::-1], scan.transform, scan.crs, scan.tags().get("NEATLINE")
        if transform.is_identity and scan.gcps[0]:
            points, own_crs = tuple((p.col, p.row, p.x, p.y) for p in scan.gcps[0]), scan.gcps[1]
        found_crs, file = own_crs.to_wkt() if own_crs else None, scan.name if is_packed(location) else location
        if transform.is_identity and not points:
            if (ozi := _beside(file, ".map")) and not file.lower().endswith(".map"):
                with open_scan(str(ozi)) as calibrated:
                    if calibrated.shape[::-1] == size:
                        return read_placement(str(ozi), crs)
            if listed := _beside(file, ".points"):
                points, found_crs = _read_points(listed)
        crs = crs or found_crs or _crs_beside(file, name)
    if max(size) > MAX_SIDE_PX or size[0] * size[1] > MAX_PIXELS:
        raise BadScan(
            f"{name}: it is {size[0]:,} × {size[1]:,} pixels, and the limits are {MAX_SIDE_PX:,} a side and "
            f"{MAX_PIXELS:.0e} in all. Cut it into sheets."
        )
    if points:
        transform, points = _fitted(points, name)
    is_placed = not (transform.is_identity or transform.is_degenerate)
    if not is_placed and outline is None:
        raise NotGeoreferenced(
            f"{name}: the scan is not georeferenced. Give its corners and CRS in the catalogue, "
            "or put its world file, .points or .map beside it."
        )
    if not (crs := crs or (None if is_placed else outline_crs)):
        raise BadScan(f"{name}: the scan has no CRS. Name it in the catalogue's crs column, like EPSG:2056.")
    if not is_placed:
        transform, points = _fitted(_by_neatline(location, outline, outline_crs or crs, crs), name)
    placement = Placement(crs=crs, size_xy=size, transform=transform, points=points, by_neatline=not is_placed)
    return replace(placement, neatline=neatline) if _is_map_area(neatline, placement.extent) else placement


def _by_neatline(location: str, outline: BaseGeometry, outline_crs: str, crs: str) -> tuple[Point, ...]:
    try:
        return tuple(map(tuple, points_by_neatline(location, outline, outline_crs, crs).tolist()))
    except NoSureNeatline as error:
        raise NotGeoreferenced(
            f"{public(location)}: the scan is not georeferenced, and cannot be placed by its corners: {error}. "
            "Check the corners and that north is up, or georeference it."
        ) from None


def _is_map_area(neatline: str | None, extent: BaseGeometry) -> bool:
    """A file's own may be the whole page, or be left over from before it was reprojected."""
    stated = shapely.from_wkt(neatline, on_invalid="ignore")
    return stated is not None and bool(0.2 < (stated.buffer(0) & extent).area / extent.area < 0.98)


def _names_beside(location: str, suffix: str) -> list[str]:
    path, query = split_query(location)
    return [stem + ending + query for stem in (path, os.path.splitext(path)[0]) for ending in (suffix, suffix.upper())]


def _beside(location: str, suffix: str) -> Path | None:
    return None if "://" in location else next(filter(Path.is_file, map(Path, _names_beside(location, suffix))), None)


def _crs_beside(location: str, name: str) -> str | None:
    """From a `.prj` file, which GDAL does not read for an image."""
    if not (text := next(filter(None, map(start_of, _names_beside(location, ".prj"))), None)):
        return None
    try:
        crs = CRS.from_user_input(text.decode("utf-8-sig", "replace").strip())
    except CRSError:
        raise BadScan(f"{name}: the .prj beside it is no CRS. Name one in the catalogue's crs column.") from None
    return crs.to_wkt() if crs.is_bound or not (code := crs.to_epsg(90)) else f"EPSG:{code}"


def _read_points(path: Path) -> tuple[tuple[Point, ...], str | None]:
    """From the QGIS georeferencer, which counts rows downwards from 0 as negative numbers."""
    try:
        points = []
        for _, cells in read_table(path, [set(columns) for columns in _POINT_COLUMNS]):
            if cells.get("enable") != "0":
                columns = _POINT_COLUMNS["sourcex" not in cells]
                column, row, east, north = (parse_number(cells.get(name, "")) for name in columns)
                points.append((column, -row, east, north))
        named = next((line[5:] for line in path.read_text("utf-8-sig").splitlines() if line.startswith("#CRS:")), "")
        return tuple(points), parse_crs(named) if named.strip() else None
    except (BadCatalogue, ValueError) as error:
        raise BadScan(f"{path}: not control points as QGIS saves them ({error}). Save them again.") from error


def _fitted(points: tuple[Point, ...], name: str) -> tuple[Affine, tuple[Point, ...]]:
    """An affine transform, and the points too if they call for GDAL's second-order polynomial and can fix one."""
    table = np.array(points)
    spreads = [(xy - xy.mean(axis=0)) / (np.ptp(xy, axis=0) + 1e-12) for xy in (table[:, :2], table[:, 2:])]
    if any(np.linalg.matrix_rank(spread, 1e-3) < 2 for spread in spreads):
        raise BadScan(f"{name}: its control points are fewer than three, or lie on one line. Add more.")
    transform = from_gcps(_gcps(points))
    off_px = np.abs(np.array(~transform @ tuple(table[:, 2:].T)).T - table[:, :2]).max()
    x, y = spreads[0].T
    can_bend = np.linalg.matrix_rank(np.c_[x**0, x, y, x * x, x * y, y * y], 0.02) == 6
    return transform, points if can_bend and off_px > _STRAIGHT_PX else ()


def _gcps(points: tuple[Point, ...]) -> list[GroundControlPoint]:
    return [GroundControlPoint(row, column, east, north) for column, row, east, north in points]
