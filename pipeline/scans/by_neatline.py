"""Control points for a scan that has no georeferencing, from its neatline: as stated on the ground, and as drawn."""

from itertools import combinations, product
from math import ceil

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import TransverseMercatorConversion
from shapely.geometry.base import BaseGeometry

from pipeline.scans.corners import NoSureNeatline, find_corners
from pipeline.scans.pixels import ScanPixels, open_scan

_MOST_SIDE_PX = 8192  # A larger scan is reduced before it is searched.
_FOUR_SIDED = 0.99  # The share of an outline that its four corners must enclose. Its parallels may curve.
_LATTICE = np.array(list(product(np.linspace(0, 1, 4), repeat=2)))


def points_by_neatline(location: str, outline: BaseGeometry, outline_crs: str, crs: str) -> NDArray[np.float64]:
    """Rows of column, row, east and north in `crs`. The top of the scan is taken to be about north."""
    ground = _four_corners(outline)
    flat = _flat_crs(outline_crs, *ground.mean(axis=0))
    on_paper = np.stack(Transformer.from_crs(outline_crs, flat, always_xy=True).transform(*ground.T), axis=-1)
    with open_scan(location) as scan:
        step = min(ceil(max(scan.shape) / _MOST_SIDE_PX), *scan.shape)
        image, _ = ScanPixels(scan, location).overview(step)
    drawn = find_corners(image, on_paper * (1, -1)) * step
    lattice = Transformer.from_crs(flat, crs, always_xy=True).transform(*_between(on_paper).T)
    return np.c_[_between(drawn), np.stack(lattice, axis=-1)]


def _four_corners(outline: BaseGeometry) -> NDArray[np.float64]:
    """Clockwise from the north-west."""
    hull = shapely.get_coordinates(outline.convex_hull.simplify(outline.length / 400))[:-1]
    corners = max(map(shapely.Polygon, combinations(hull, 4)), key=lambda own: own.area, default=shapely.Polygon())
    if (corners & outline).area <= _FOUR_SIDED * (corners | outline).area:
        raise NoSureNeatline("the neatline that is stated for it does not have four corners")
    points = shapely.get_coordinates(corners)[:-1]
    east, north = (points - points.mean(axis=0)).T
    clockwise = points[np.argsort(-np.arctan2(north, east))]
    sides = np.roll(clockwise, -1, axis=0) - clockwise
    return np.roll(clockwise, -int((sides[:, 0] / np.linalg.norm(sides, axis=1)).argmax()), axis=0)


def _flat_crs(crs: str, x: float, y: float) -> CRS:
    """One in which the sheet has the shape that it has on paper. Over one sheet, projections hardly differ."""
    own = CRS(crs)
    lon, lat = Transformer.from_crs(own, own.geodetic_crs, always_xy=True).transform(x, y)
    degrees = np.degrees((own.geodetic_crs or own).axis_info[0].unit_conversion_factor)  # Some count in grads.
    if not abs(lat * degrees) <= 90:
        raise NoSureNeatline("the neatline that is stated for it is nowhere on Earth in its CRS")
    return ProjectedCRS(TransverseMercatorConversion(lat * degrees, lon * degrees), geodetic_crs=own.geodetic_crs)


def _between(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    across, down = _LATTICE.T
    weights = np.c_[(1 - across) * (1 - down), across * (1 - down), across * down, (1 - across) * down]
    return np.asarray(weights, float) @ corners
