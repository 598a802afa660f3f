"""A sheet's pixels on the run's grid: reprojected, shifted and clipped in one resampling."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from pipeline.align.shift import Shift
from pipeline.catalogue.sheet import Sheet
from pipeline.grid import Grid, Region, transformer
from pipeline.scans.pixels import ScanPixels, open_scan

_LATTICE_PX = 32  # Positions are computed exactly this far apart, and interpolated between.
_TRANSPARENT = -1000.0


@dataclass(frozen=True, eq=False)
class Patch:
    """RGB, and how far inside the sheet's mapped area each pixel lies, in grid pixels; negative outside."""

    pixels: NDArray[np.uint8]
    depth: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class SheetReader:
    sheet: Sheet
    shift: Shift
    grid: Grid
    scan: ScanPixels

    def read(self, region: Region) -> Patch:
        # The lattice has a ring beyond the region, because resizing does not extrapolate.
        outer = region.snapped(_LATTICE_PX).padded(_LATTICE_PX)
        rows, columns = np.mgrid[outer.top : outer.bottom : _LATTICE_PX, outer.left : outer.right : _LATTICE_PX]
        places = self.grid.to_metres(np.stack([columns, rows], axis=-1) + _LATTICE_PX / 2)
        drawn = places + self.shift.at(places)
        east, north = transformer(self.grid.crs, self.sheet.crs).transform(drawn[..., 0], drawn[..., 1])
        x, y = ~self.sheet.transform @ (east, north)

        def spread(lattice: NDArray[Any]) -> NDArray[Any]:
            return cv2.resize(lattice.astype(np.float32), outer.shape[::-1])[region.within(outer)]

        width, height = self.sheet.size_xy
        inside = [x, width - x, y, height - y]
        if neatline := self.sheet.row.neatline:
            inside += [east - neatline[0], neatline[2] - east, north - neatline[1], neatline[3] - north]
        depth = np.full(region.shape, np.inf, np.float32)
        for distance in inside:
            np.minimum(depth, spread(distance / _slope(distance)), out=depth)

        left, top = (max(int(v.min()) - 2, 0) for v in (x, y))
        right, bottom = min(int(x.max()) + 3, width), min(int(y.max()) + 3, height)
        if left >= right or top >= bottom:
            return Patch(np.full((*region.shape, 3), 255, np.uint8), depth)
        # A scan much finer than the grid is averaged down as it is read, or it would alias.
        reduction = step if (step := min(_slope(x), _slope(y))) > 1.4 else 1
        shape = max(round((bottom - top) / reduction), 1), max(round((right - left) / reduction), 1)
        rgb, opaque = self.scan.read(Window(left, top, right - left, bottom - top), shape)
        at_x = spread((x - left) * shape[1] / (right - left) - 0.5)
        at_y = spread((y - top) * shape[0] / (bottom - top) - 0.5)
        if opaque is not None:
            rgb[~opaque] = 255
            seen = cv2.remap(opaque.view(np.uint8), at_x, at_y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
            depth[seen == 0] = _TRANSPARENT
        return Patch(np.asarray(cv2.remap(rgb, at_x, at_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)), depth)


def _slope(lattice: NDArray[Any]) -> float:
    """How fast a nearly linear field changes, per grid pixel."""
    return float(np.hypot(lattice[0, 1] - lattice[0, 0], lattice[1, 0] - lattice[0, 0])) / _LATTICE_PX


@contextmanager
def open_sheet(sheet: Sheet, shift: Shift, grid: Grid) -> Iterator[SheetReader]:
    with open_scan(sheet.row.location) as scan:
        yield SheetReader(sheet, shift, grid, ScanPixels(scan, sheet.id))
