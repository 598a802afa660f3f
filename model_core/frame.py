"""One edition's pixels, read at any enlargement on a grid that no chunk boundary affects."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

PAPER = 255


@dataclass(frozen=True, eq=False)
class Frame:
    """RGB pixels whose top left corner is at `origin_xy` of an unbounded pixel grid.

    `symbol_zoom` is the enlargement that gives this edition's symbols the size that the model
    was trained for. `covered` is true where the edition maps the ground; None means everywhere.
    """

    pixels: NDArray[np.uint8]
    origin_xy: tuple[int, int] = (0, 0)
    symbol_zoom: float = 1.0
    covered: NDArray[np.bool_] | None = None
    parts: tuple["Frame", ...] = ()  # Where sheets of several scales meet: a frame for the ground of each.

    def covers(self, x: float, y: float) -> bool:
        row, column = floor(y) - self.origin_xy[1], floor(x) - self.origin_xy[0]
        inside = 0 <= row < self.pixels.shape[0] and 0 <= column < self.pixels.shape[1]
        return inside and (self.covered is None or bool(self.covered[row, column]))

    def coverage(self, bounds: tuple[int, int, int, int]) -> NDArray[np.bool_]:
        """Which of the pixels within x0, y0, x1, y1 the edition maps."""
        x0, y0, x1, y1 = np.subtract(bounds, self.origin_xy * 2).tolist()
        covered = np.broadcast_to(True if self.covered is None else self.covered, self.pixels.shape[:2])
        return _cut(covered, y0, x0, (y1 - y0, x1 - x0), beyond=False)

    @cached_property
    def antialiased(self) -> NDArray[np.uint8]:
        if self.symbol_zoom > 0.75:
            return self.pixels
        return np.asarray(cv2.GaussianBlur(self.pixels, (0, 0), 0.35 / self.symbol_zoom), np.uint8)

    def sample(self, x: int, y: int, size: int, zoom: float) -> NDArray[np.uint8]:
        """The square at `x, y` of the grid enlarged by `zoom`; blank paper beyond the pixels.

        Interpolation depends on the square's place in the grid alone, so two frames that both
        hold the square give the very same values.
        """
        reach = 0 if zoom == 1 else 3
        left, top, side = floor(x / zoom) - reach, floor(y / zoom) - reach, ceil(size / zoom) + 2 * reach
        column, row = left - self.origin_xy[0], top - self.origin_xy[1]
        patch = _cut(self.antialiased, row, column, (side, side), beyond=PAPER)
        if zoom == 1:
            return patch
        matrix = np.array([[1 / zoom, 0, (x + 0.5) / zoom - 0.5 - left], [0, 1 / zoom, (y + 0.5) / zoom - 0.5 - top]])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(patch, matrix, (size, size), flags=flags), np.uint8)


def _cut(array: NDArray[Any], row: int, column: int, shape: tuple[int, int], beyond: int) -> NDArray[Any]:
    """A copy of the window at `row, column`, which may reach past the array's edges."""
    held = array[max(row, 0) : max(row + shape[0], 0), max(column, 0) : max(column + shape[1], 0)]
    window = np.full((*shape, *array.shape[2:]), beyond, array.dtype)
    window[max(-row, 0) :, max(-column, 0) :][: held.shape[0], : held.shape[1]] = held
    return window
