"""Measure the corners of a drawn neatline of known proportions, exactly enough to georeference a scan by them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, log
from typing import Any

import cv2
import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray
from scipy.signal import find_peaks

from pipeline.scans.collar import OVERVIEW_PX, possible_sides
from pipeline.scans.pixels import reduced

_STRETCHES = 24  # A line is measured in so many parts.
_CONTRAST = 20  # Grey levels by which a stroke is darker than both its sides. A scanner's streaks are fainter.
_CLEAR = 0.3  # Of the darkness of the darkest stroke beside it.
_DRAWN = 0.7  # The share of a side that must show.
_SHRINKAGE = 0.02  # Paper shrinks, and a roller scanner stretches it, more one way than the other.
_LEAST_MAP = 0.3  # Of the scan's area.
_MARGIN = 0.05  # Of a side. The lines of a double frame are closer together, and no tick is so long.
_KINK = 0.003  # Of a side: how far a line may stray from its course near a corner.
_NEAR_CORNER = np.array([0.002, 0.02])
_MOST_STROKES = 8


class NoSureNeatline(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class _Stroke:
    """A line that runs clockwise around the map. `bend` is how far its middle lies inside a straight line."""

    start: NDArray[np.float64]
    along: NDArray[np.float64]  # Of length 1.
    bend: Polynomial
    half_width: float = 0
    contrast: float = 0

    @property
    def inward(self) -> NDArray[np.float64]:
        return np.array([-self.along[1], self.along[0]])

    def at(self, distances: Any) -> NDArray[np.float64]:
        return (
            self.start + np.multiply.outer(distances, self.along) + np.multiply.outer(self.bend(distances), self.inward)
        )

    def distance_to(self, point: NDArray[np.float64]) -> float:
        """Along it, from its start."""
        return float((point - self.start) @ self.along)

    def depth_of(self, point: NDArray[np.float64]) -> float:
        """How far inside it the point lies."""
        return float((point - self.at(self.distance_to(point))) @ self.inward)

    def crossing(self, other: _Stroke) -> NDArray[np.float64]:
        point = self.start
        for _ in range(4):
            point = self.at(self.distance_to(point) - other.depth_of(point) / (self.along @ other.inward))
        return point


def find_corners(image: NDArray[np.uint8], shape: NDArray[np.float64]) -> NDArray[np.float64]:
    """Clockwise from the top left, on an RGB scan whose map has the corners `shape` on the ground, with y downwards."""
    aspect, step = _aspect(shape), ceil(max(image.shape) / OVERVIEW_PX)
    height, width = (side // step for side in image.shape[:2])
    grey, cause = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), "no frame of four drawn lines was found on it"
    for edges in possible_sides(reduced(image[: height * step, : width * step], (height, width))):
        sides = [_strokes(grey, [ends * step for ends in own], reach=4 * step + 2) for own in edges]
        frames = [(_corners(frame), frame) for frame in product(*sides)]
        frames = sorted((pair for pair in frames if _area(pair[0]) > _LEAST_MAP * grey.size), key=lambda p: _area(p[0]))
        closed = (pair for pair in frames if _is_closed(grey, *pair))
        for number, (corners, frame) in enumerate(closed):
            if abs(log(_aspect(corners) / aspect)) > _SHRINKAGE:
                if not number:
                    cause = f"its frame is {_aspect(corners):.3f} times as wide as high, and the sheet {aspect:.3f}"
            elif _misfit(corners, shape) > _SHRINKAGE * np.sqrt(_area(corners)):
                cause = "its frame has another shape than the sheet"
            elif _has_rival(corners, frame, sides):
                raise NoSureNeatline("there are several lines close together that could be its neatline")
            else:
                choices = product(*(_measured_near(grey, corners, frame, side) for side in range(4)))
                return min(map(np.array, choices), key=lambda own: _misfit(own, shape))
    raise NoSureNeatline(cause)


def _strokes(grey: NDArray[Any], edges: list[NDArray[np.float64]], reach: int) -> list[_Stroke]:
    """The innermost dark lines that lie beside these edges, each once."""
    kept: list[_Stroke] = []
    for start, end in reversed(edges):
        length = float(np.linalg.norm(end - start))
        if stroke := _followed(grey, _Stroke(start, (end - start) / length, Polynomial([0])), length, reach):
            middle = stroke.at(length / 2)
            if all(abs(other.depth_of(middle)) > other.half_width + 1 for other in kept):
                kept.append(stroke)
    return kept[:_MOST_STROKES]


def _followed(grey: NDArray[Any], edge: _Stroke, length: float, reach: int) -> _Stroke | None:
    across = np.arange(-reach, reach + 0.1, 0.5)
    profiles = _profiles(grey, edge, (0, length), across, _STRETCHES)
    if (darkness := _darkness(np.median(profiles, axis=0))).max() < _CONTRAST / 2:
        return None
    middle, half_width = across[darkness.argmax()], (darkness > darkness.max() / 2).sum() / 4
    darkness = _darkness(profiles) * (np.abs(across - middle) <= half_width + reach / 3)
    if (shows := darkness.max(axis=1) > _CONTRAST).mean() < 0.35:
        return None
    distances = (np.flatnonzero(shows) + 0.5) * length / _STRETCHES
    depths = np.array([_middles(row, across)[0] for row in darkness[shows]])
    # Parallels are curved and paper is warped. A stretch in which something else was darker counts for little.
    trust = np.ones(len(depths))
    for degree in (1, 1, 2, 2):
        bend = Polynomial.fit(distances, depths, degree, w=trust)
        trust = 1 / (1 + (2 * (depths - bend(distances))) ** 2)
    return _Stroke(edge.start, edge.along, bend, half_width, float(np.median(darkness.max(axis=1))))


def _measured_near(
    grey: NDArray[Any], corners: NDArray[np.float64], frame: Sequence[_Stroke], side: int
) -> list[NDArray[np.float64]]:
    """Where a side may start, by the lines hard by that corner. Folds and scanners bend them most there.

    There are several such places if a grid line runs beside the neatline, or a square frame beside a meridian.
    """
    corner, size, moves = corners[side], np.sqrt(_area(corners)), []
    for stroke, sign in ((frame[side], 1), (frame[side - 1], -1)):
        reach = stroke.half_width + max(_KINK * size, 3)
        across, span = np.arange(-reach, reach + 0.1, 0.5), stroke.distance_to(corner) + sign * size * _NEAR_CORNER
        (darkness,) = _darkness(_profiles(grey, stroke, span, across, 1))
        depths = _middles(darkness, across)[:2] if darkness.max() > _CONTRAST else [0]
        moves.append([depth * stroke.inward for depth in depths])
    return [corner + first + second for first, second in product(*moves)]


def _middles(darkness: NDArray[Any], across: NDArray[Any]) -> NDArray[Any]:
    """Of the clear strokes in a profile, the darkest first."""
    _, found = find_peaks(darkness, prominence=_CLEAR * darkness.max(), width=0)
    middles = np.interp((found["left_ips"] + found["right_ips"]) / 2, np.arange(len(across)), across)
    return np.asarray(middles[np.argsort(-found["prominences"])])


def _misfit(corners: NDArray[np.float64], shape: NDArray[np.float64]) -> float:
    """How far the corners lie from the shape, in pixels, once that is turned and stretched along its sides."""
    centred, ideal = corners - corners.mean(axis=0), shape - shape.mean(axis=0)
    axes = np.linalg.lstsq(ideal, centred, rcond=None)[0]
    left, _, right = np.linalg.svd(axes)
    return float(np.linalg.norm(centred - ideal * np.linalg.norm(axes, axis=1) @ left @ right))


def _profiles(grey: NDArray[Any], stroke: _Stroke, span: Any, across: NDArray[Any], stretches: int) -> NDArray[Any]:
    """For each stretch of the span, the usual grey at these distances inside the stroke."""
    points = stroke.at(np.linspace(span[0], span[1], 48 * stretches))[:, None] + np.outer(across, stroke.inward)
    band = cv2.remap(grey, (points - 0.5).astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(np.median(band.reshape(stretches, -1, len(across)), axis=1))


def _darkness(profiles: NDArray[Any]) -> NDArray[Any]:
    """By how much each place is darker than both its sides."""
    before = np.maximum.accumulate(profiles, axis=-1)
    after = np.maximum.accumulate(profiles[..., ::-1], axis=-1)[..., ::-1]
    return np.asarray(np.minimum(before, after) - profiles)


def _drawn(grey: NDArray[Any], stroke: _Stroke, span: Sequence[float], stretches: int) -> float:
    """The share of the span in which the stroke shows."""
    across = np.arange(-1, 1.01, 0.1) * (2 * stroke.half_width + 3)
    darkness = _darkness(_profiles(grey, stroke, span, across, stretches))[:, np.abs(across) <= stroke.half_width + 1]
    return float(np.mean(darkness.max(axis=1) > _CONTRAST))


def _corners(frame: Sequence[_Stroke]) -> NDArray[np.float64]:
    return np.array([stroke.crossing(frame[side - 1]) for side, stroke in enumerate(frame)])


def _area(corners: NDArray[np.float64]) -> float:
    return float(cv2.contourArea(corners.astype(np.float32)))


def _aspect(corners: NDArray[np.float64]) -> float:
    top, right, bottom, left = np.linalg.norm(np.roll(corners, -1, axis=0) - corners, axis=1)
    return float((top + bottom) / (left + right))


def _is_closed(grey: NDArray[Any], corners: NDArray[np.float64], frame: Sequence[_Stroke]) -> bool:
    """Whether each side is drawn, and is no line of a grid, past which both its neighbours would run on."""
    runs_on = []
    for side, stroke in enumerate(frame):
        start, end = stroke.distance_to(corners[side]), stroke.distance_to(corners[side - 3])
        if _drawn(grey, stroke, (start, end), _STRETCHES) < _DRAWN:
            return False
        beyond = _MARGIN * (end - start)
        runs_on.append([_drawn(grey, stroke, span, 8) == 1 for span in ((start - beyond, start), (end, end + beyond))])
    return not any(runs_on[side - 1][1] and runs_on[side - 3][0] for side in range(4))


def _has_rival(corners: NDArray[np.float64], frame: Sequence[_Stroke], sides: list[list[_Stroke]]) -> bool:
    """A line just inside shows that this is partly an outer frame. One just outside must go round, as that does."""
    size, has_outer = np.sqrt(_area(corners)), []
    for side, stroke in enumerate(frame):
        middle = (corners[side] + corners[side - 3]) / 2
        beyond = {other: other.depth_of(middle) / size for other in sides[side] if other is not stroke}
        if any(-_MARGIN < share < 0 for share in beyond.values()):
            return True
        as_dark = (share for other, share in beyond.items() if other.contrast > stroke.contrast / 2)
        has_outer.append(any(0 < share < _SHRINKAGE for share in as_dark))
    return sum(has_outer) == 1
