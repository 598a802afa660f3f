"""One edition's pixels, read at any enlargement on a grid that no chunk boundary affects."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, floor
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.footprint import Box
from model_core.paper import Colour, ground_colours, on_standard_paper, paper_colour

PAPER = 255


class Print(NamedTuple):
    """What a sheet is like."""

    paper: Colour
    scan_px: float = 1.0  # The size of the scanner's pixel, in the frame's.
    scale: float | None = None  # The map's, if it is stated.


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
    sheets: NDArray[np.uint32] | None = None  # The key into `prints` of each pixel, if the sheets are known.
    prints: dict[int, Print] = field(default_factory=dict)

    def coverage(self, bounds: tuple[int, int, int, int]) -> NDArray[np.bool_]:
        """Which of the pixels within x0, y0, x1, y1 the edition maps."""
        return self._within(self._covered, bounds)

    def share_of(self, box: Box) -> float:
        """How much of a box the edition maps."""
        return np.count_nonzero(coverage := self.coverage(_whole(box))) / coverage.size

    def part_at(self, box: Box) -> "Frame":
        return max(self.parts, key=lambda part: part.share_of(box), default=self)

    def has_on(self, part: "Frame", box: Box) -> bool:
        """Whether the box lies on the edition's sheets, and mostly on this one of its parts."""
        return self.part_at(box) is part and (self.covered is None or part.share_of(box) > 0)

    def print_at(self, box: Box) -> Print:
        number = 0 if self.sheets is None else int(self._within(self.sheets, _whole(box)).max())
        return self.prints.get(number) or self._own_print

    @cached_property
    def _covered(self) -> NDArray[np.bool_]:
        return np.broadcast_to(True if self.covered is None else self.covered, self.pixels.shape[:2])

    @cached_property
    def _own_print(self) -> Print:
        return Print(paper_colour(ground_colours(self.pixels)) or tuple(np.median(self.pixels, axis=(0, 1)).clip(60)))

    def _within(self, array: NDArray[Any], bounds: tuple[int, int, int, int]) -> NDArray[Any]:
        (x0, y0, x1, y1), (left, top) = bounds, self.origin_xy
        return _cut(array, y0 - top, x0 - left, (y1 - y0, x1 - x0), beyond=0)

    @cached_property
    def on_standard_paper(self) -> "Frame":
        """With the paper of every sheet brought to one colour, so that a faint tint is told from yellowed paper."""
        if self.sheets is None:
            return replace(self, pixels=on_standard_paper(self.pixels, self._own_print.paper))
        pixels = self.pixels.copy()
        for number, own in self.prints.items():
            if (is_own := self.sheets == number).any():
                cv2.copyTo(on_standard_paper(self.pixels, own.paper), is_own.view(np.uint8), pixels)
        return replace(self, pixels=pixels)

    @cached_property
    def antialiased(self) -> NDArray[np.uint8]:
        if self.symbol_zoom > 0.75:
            return self.pixels
        return np.asarray(cv2.GaussianBlur(self.pixels, (0, 0), 0.35 / self.symbol_zoom), np.uint8)

    def sample(self, x: int, y: int, size: int | tuple[int, int], zoom: float) -> NDArray[np.uint8]:
        """The square, or the width and height, at `x, y` of the grid enlarged by `zoom`; blank paper beyond the pixels.

        Interpolation depends on the square's place in the grid alone, so two frames that both
        hold the square give the very same values.
        """
        reach = 0 if zoom == 1 else 3
        size = size if isinstance(size, tuple) else (size, size)
        left, top = floor(x / zoom) - reach, floor(y / zoom) - reach
        shape = ceil(size[1] / zoom) + 2 * reach, ceil(size[0] / zoom) + 2 * reach
        column, row = left - self.origin_xy[0], top - self.origin_xy[1]
        patch = _cut(self.antialiased, row, column, shape, beyond=PAPER)
        if zoom == 1:
            return patch
        matrix = np.array([[1 / zoom, 0, (x + 0.5) / zoom - 0.5 - left], [0, 1 / zoom, (y + 0.5) / zoom - 0.5 - top]])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(patch, matrix, size, flags=flags), np.uint8)


def _whole(box: Box) -> tuple[int, int, int, int]:
    return floor(box[0]), floor(box[1]), floor(box[2]) + 1, floor(box[3]) + 1


def _cut(array: NDArray[Any], row: int, column: int, shape: tuple[int, int], beyond: int) -> NDArray[Any]:
    """A copy of the window at `row, column`, which may reach past the array's edges."""
    held = array[max(row, 0) : max(row + shape[0], 0), max(column, 0) : max(column + shape[1], 0)]
    if held.shape[:2] == shape:
        return held.copy()
    window = np.full((*shape, *array.shape[2:]), beyond, array.dtype)
    window[max(-row, 0) :, max(-column, 0) :][: held.shape[0], : held.shape[1]] = held
    return window
