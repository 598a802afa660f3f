"""Find the neatline on a scan. Each side is looked at as if it were the top.

A collar is clear in one of two ways: four straight edges close a frame, or the map's ink stops
along a straight line at a bare moat. Anything less, and the scan is kept whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects, label, maximum_filter1d, uniform_filter1d

OVERVIEW_PX = 2560  # The longest side of an image that is searched.
_DEEPEST = 0.42  # A collar's share of the scan, on any one side.
_LEAST_MAP = 0.3  # The map's share of the scan's area.
_STRETCH_PX = 24  # A line is followed in stretches of this length.
_MOST_SLOPE = np.tan(np.radians(2.2))
_SKEW = np.tan(np.radians(0.3))
_MOST_EDGES, _LINES_A_SIDE = 30, 14
_EDGE, _INK = 6, 30  # Steps in grey that make a faint line, and that grain never makes.
_MOAT_PX = 6


@dataclass(frozen=True, eq=False)
class _Line:
    """It lies `depth + slope * (x - width / 2)` below the top. `drawn` has a value for each column."""

    depth: float
    slope: float
    drawn: NDArray[np.bool_]

    def at(self, x: Any) -> Any:
        return self.depth + self.slope * (x - len(self.drawn) / 2)

    def cuts(self, other: _Line) -> bool:
        """As a slanting line does that only borrows a stretch of the other."""
        spread = abs(self.slope - other.slope) * len(self.drawn)
        return spread > 2 and abs(self.depth - other.depth) < 1.5 * spread

    def runs_on(self, depth: float) -> tuple[bool, bool]:
        """Whether it goes on past a line that crosses it this far from its start, and from its end."""
        near, *far = (max(int(depth - share * len(self.drawn)), 0) for share in (0.015, 0.05, 0.15))
        runs = self.drawn, self.drawn[::-1]
        start, end = (any(near - to > 4 and run[to:near].mean() > 0.7 for to in far) for run in runs)
        return start, end


def find_neatline(image: NDArray[np.uint8]) -> NDArray[np.float64] | None:
    """The x and y of the corners of the map in an RGB image, if it has a clear collar."""
    for upright, back in _uprights(image):
        ink = _ink(upright)
        if lines := _frame(upright, ink) or _moats(ink):
            if max(line.depth for line in lines) < 2 * _MOAT_PX:
                return None  # A rim with no room for a legend.
            return np.asarray(cv2.transform(_corners(lines, upright.shape)[None], back)[0])
    return None


def possible_sides(image: NDArray[np.uint8]) -> Iterator[list[list[NDArray[np.float64]]]]:
    """For the top, right, bottom and left: the edges that may be the neatline's, each as its two ends, clockwise.

    First on the scan as it is, and then once more if it lies askew.
    """
    for upright, back in _uprights(image):
        ink, sides = _ink(upright), []
        for side in range(4):
            length = upright.shape[1 - side % 2]
            lines = _possible_lines(upright, ink, side)
            ends = [[_unturned(x, line.at(x), side, upright.shape) for x in (0, length)] for line in lines]
            sides.append([np.asarray(cv2.transform(np.array([pair], float), back)[0], float) for pair in ends])
        yield sides


def _ink(grey: NDArray[Any]) -> NDArray[np.bool_]:
    return cv2.morphologyEx(cv2.GaussianBlur(grey, (3, 3), 0.7), cv2.MORPH_GRADIENT, np.ones((3, 3))) > _INK


def _uprights(image: NDArray[np.uint8]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """The scan in grey as it is, and then turned so that its longest lines are level; each with the way back."""
    grey = np.minimum(np.minimum(image[..., 0], image[..., 1]), image[..., 2])
    if min(grey.shape) < 8 * _STRETCH_PX:
        return
    yield grey, np.eye(2, 3)
    small = cv2.resize(grey, None, fx=(zoom := min(900 / max(grey.shape), 1)), fy=zoom, interpolation=cv2.INTER_AREA)
    if (segments := cv2.createLineSegmentDetector().detect(small)[0]) is None:
        return
    dx, dy = np.diff(segments.reshape(-1, 2, 2), axis=1)[:, 0].T
    mean = ((dx + 1j * dy) ** 4).sum()  # A quarter turn makes no difference, and length counts for much.
    if abs(degrees := np.degrees(np.angle(mean)) / 4) > 1:
        turn = cv2.getRotationMatrix2D((grey.shape[1] / 2, grey.shape[0] / 2), degrees, 1)
        turned = cv2.warpAffine(grey, turn, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        yield turned, cv2.invertAffineTransform(turn)


def _corners(lines: list[_Line], shape: tuple[int, ...]) -> NDArray[np.float64]:
    corners = []
    for side, line in enumerate(lines):
        before, x = lines[side - 1], 0.0
        for _ in range(4):
            x = before.at(len(before.drawn) - (y := line.at(x)))
        corners.append(_unturned(x, y, side, shape))
    return np.array(corners)


def _unturned(x: float, y: float, side: int, shape: tuple[int, ...]) -> tuple[float, float]:
    """Side n is the top of the image after n quarter turns to the left."""
    return [(x, y), (shape[1] - y, x), (shape[1] - x, shape[0] - y), (y, shape[0] - x)][side]


def _possible_lines(grey: NDArray[Any], ink: NDArray[np.bool_], side: int) -> Iterator[_Line]:
    height, width = grey.shape
    usual = ink[height // 4 : -height // 4, width // 4 : -width // 4].mean()
    return (line for line in _lines(np.rot90(grey, side)) if _may_be_neatline(line, np.rot90(ink, side), usual))


def _frame(grey: NDArray[Any], ink: NDArray[np.bool_]) -> list[_Line] | None:
    """The innermost four lines that end where they meet. Those of a grid run on, and have map on both sides."""
    height, width = grey.shape
    sides = []
    for side in range(4):
        sides.append(list(islice(_possible_lines(grey, ink, side), _LINES_A_SIDE)))
        if not sides[-1]:
            return None
    runs_on = {
        (line, other): line.runs_on(other.depth)[end]
        for side, end in product(range(4), (0, 1))
        for line, other in product(sides[side], sides[(side + 2 * end - 1) % 4])
    }
    torn = None
    for lines in sorted(product(*sides), key=lambda lines: -sum(line.depth for line in lines)):
        share = (1 - (lines[0].depth + lines[2].depth) / height) * (1 - (lines[1].depth + lines[3].depth) / width)
        if share < _LEAST_MAP or not _is_even(lines):
            continue
        around = [(line, lines[side - 1], lines[side - 3]) for side, line in enumerate(lines)]
        # One of two may run on, where the map spills into the collar.
        crossed = max(runs_on[start, line] + runs_on[end, line] for line, start, end in around)
        drawn = sorted(line.drawn[int(start.depth) : -int(end.depth) - 1].mean() for line, start, end in around)
        if crossed < 2 and drawn[0] > 0.85:
            return list(lines)
        if not crossed and drawn[0] > 0.55 and drawn[2] > 0.95:  # A corner is missing.
            torn = torn or list(lines)
    return torn


def _is_even(lines: tuple[_Line, ...]) -> bool:
    """A rectangle, or a trapezium as converging meridians make."""
    top, right, bottom, left = (line.slope for line in lines)
    return bool(max(abs(top + bottom - left - right) / 2, min(abs(top - bottom), abs(left - right))) < _SKEW)


def _lines(grey: NDArray[Any]) -> list[_Line]:
    """Long straight edges near the top, from the outside in. A stroke has two."""
    band = cv2.blur(np.ascontiguousarray(grey[: int(len(grey) * _DEEPEST)]), (5, 1)).astype(np.int16)
    steps, width = band[2:] - band[:-2], band.shape[1]
    count, slopes = width // _STRETCH_PX, np.linspace(-1, 1, 2 * int(_MOST_SLOPE * width / 1.5) + 1) * _MOST_SLOPE
    x = (np.arange(count) + 0.5) * width / count - width / 2
    drops = np.rint(np.outer(slopes, x)).astype(int)
    pad, found = int(drops.max()) + 1, []
    for sign in (1, -1):
        edges = cv2.dilate((sign * steps > _EDGE).view(np.uint8), np.ones((3, 1))) * np.uint8(255)
        shares = cv2.resize(edges, (count, len(edges)), interpolation=cv2.INTER_AREA).T / np.float32(255)
        shares = np.pad(((shares - 0.6) / 0.3).clip(0, 1), ((0, 0), (pad, pad)))
        windows = np.lib.stride_tricks.sliding_window_view(shares, len(edges), axis=1)
        totals = np.array([windows[np.arange(count), pad + drop].mean(axis=0) for drop in drops])
        strength, loose = totals.max(axis=0).astype(float), maximum_filter1d(shares, 3) > 0.5
        strength += np.linspace(0, 1e-7, len(strength))  # One peak on each plateau.
        stands_out = strength > np.maximum(uniform_filter1d(strength, 31) + 0.08, 0.3)
        for row in np.flatnonzero(stands_out & (strength == maximum_filter1d(strength, 5)))[:_MOST_EDGES]:
            best = np.flatnonzero(totals[:, row] >= strength[row] - 1e-6)
            drawn = loose[np.arange(count), pad + row + drops[best[len(best) // 2]]]
            rough = _Line(int(row), slopes[best[len(best) // 2]], drawn[np.arange(width) * count // width])
            found.append((strength[row], _sharpened(rough, sign * steps)))
    kept: list[_Line] = []
    for _, line in sorted(found, key=lambda pair: -pair[0]):
        if not any(line.cuts(other) for other in kept):
            kept.append(line)
    # Either edge of a stroke can be lost against what lies beside it.
    return [
        replace(line, drawn=np.any([other.drawn for other in kept if abs(other.depth - line.depth) < 4], axis=0))
        for line in sorted(kept, key=lambda line: line.depth)
    ]


def _sharpened(line: _Line, steps: NDArray[Any]) -> _Line:
    """Through the steepest step of each column. Row r of `steps` is centred 1.5 px further down."""
    x = np.flatnonzero(line.drawn)
    rows = (np.rint(line.at(x)).astype(int) + np.arange(-3, 4)[:, None]).clip(0, len(steps) - 1)
    weights = steps[rows, x].clip(0).astype(float) ** 2 + 1e-9
    y = (rows * weights).sum(axis=0) / weights.sum(axis=0)
    slope, depth = np.polyfit(x - len(line.drawn) / 2, y + 1.5, 1)
    return _Line(max(depth, 0), slope, line.drawn)


def _may_be_neatline(line: _Line, ink: NDArray[np.bool_], usual: float) -> bool:
    """Whether it is long, with bare rows outside: near it, and hard by where the map does not spill over."""
    x, reach = np.flatnonzero(line.drawn), max(len(ink) // 25, 24)
    rows = np.rint(line.at(x)).astype(int) + np.arange(-reach, reach + 1)[:, None]
    inked = ink[rows.clip(0, len(ink) - 1), x] & (rows >= 0)
    bare = 0.4 * max(usual, inked[reach + 4 :].mean())

    def has_bare_rows(strip: NDArray[np.bool_]) -> bool:
        return bool(np.sort(strip.mean(axis=1))[2] <= bare)

    halves = np.array_split(inked[reach - max(reach // 4, 14) : reach], 2, axis=1)
    return bool(line.drawn.mean() > 0.35) and has_bare_rows(inked[:reach]) and any(map(has_bare_rows, halves))


def _moats(ink: NDArray[np.bool_]) -> list[_Line] | None:
    """Sides are tried twice, since a legend on one can hide the moat of the next."""
    depths = [0, 0, 0, 0]
    for side in (*range(4), *range(4)):
        view = np.rot90(ink, side)
        between = view[:, depths[side - 1] : view.shape[1] - depths[side - 3]]
        depths[side] = _moat(between, expected=depths.count(0) <= 2) or depths[side]
    lines = [_Line(depth, 0, np.ones(ink.shape[1 - side % 2], bool)) for side, depth in enumerate(depths)]
    return lines if any(depths) else None


def _moat(ink: NDArray[np.bool_], expected: bool) -> int:
    """The row at which a map begins that has no bare row across it, if many strokes end there."""
    bare = ink.mean(axis=1) < 0.003
    moats = [run for (run,) in find_objects(label(bare)[0]) if run.stop - run.start >= _MOAT_PX]
    outer = [run.stop for run in moats if run.start < len(ink) * (1 - _DEEPEST)]
    if not outer or outer[-1] > len(ink) * _DEEPEST:
        return 0
    start = outer[-1] + (8 if ink[outer[-1] : outer[-1] + 3].any(axis=0).mean() > 0.9 else 0)  # Past a drawn line.
    first, deeper = ink[start : start + 3].any(axis=0), ink[start + 3 : start + 40]
    is_abrupt = np.count_nonzero(np.diff(first.view(np.int8)) > 0) >= 7 and first.mean() > 0.6 * deeper.mean()
    return outer[-1] + 1 if is_abrupt or expected else 0
