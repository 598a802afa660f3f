"""What the ink of an edition says about the place of a building that another edition shows.

Lengths are model pixels. `seen` is the edition that a footprint comes from.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from math import sqrt
from typing import Any, NamedTuple
from weakref import proxy

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.footprint import Box, Footprint, padded
from model_core.frame import Frame
from model_core.reading.ground import Ground
from model_core.scale import OTHER_SCALE

SLIP_PX = 3  # What alignment and redrawing leave between editions.
_RIM_PX, _PIECE_PX = 8, 2
_VEILED = {"tint": 0.15, "damage": 0.3, "lettering": 0.35}
_SMALLEST_PX, _SMALLEST_SCAN_PX = 10, 3  # The side of what a coarser edition is sure to show.
SURROUNDINGS_PX = 48
_BRIGHTER = 4  # Than any of the sheet's paper, as a hole is.


class Likeness(NamedTuple):
    """In shares of the building's ink."""

    filled: float  # What the other edition has on the very same pixels.
    kept: float  # What it has within a pixel.
    added: float  # What only it has, on the building and just around it.
    lost: float  # From 0 to 1: how plainly the other edition lacks a solid piece of it, such as a link.
    slip_xy: tuple[int, int]

    @property
    def is_alike(self) -> bool:
        return self.kept > 0.8 and self.added < 0.2

    @property
    def is_whole(self) -> bool:
        """It tells two readings of the same ink from a merge or a split."""
        return self.is_alike and self.lost < 0.4

    @property
    def is_same(self) -> bool:
        return self.filled > 0.7 and self.kept > 0.85 and self.added < 0.15


@dataclass(frozen=True, eq=False)
class Evidence:
    """`zoom` takes the frames' pixels to model pixels."""

    frames: Sequence[Frame]
    grounds: Mapping[Frame, Ground]  # Of each frame, or of each of its parts.
    zoom: float

    def __post_init__(self) -> None:
        for question in ("mapped", "veil", "veil_shares", "likeness"):  # Each is asked up to three times.
            object.__setattr__(self, question, cache(partial(getattr(Evidence, question), proxy(self))))

    def mapped(self, footprint: Footprint, edition: int) -> float:
        """The share of the footprint on the edition's own sheets."""
        if (share := (frame := self.frames[edition]).share_of(self._box(footprint))) in (0, 1):
            return share
        rows, columns = (((at + 0.5) / self.zoom // 1).astype(int) for at in footprint.pixels)
        left, top = int(columns.min()), int(rows.min())
        return float(frame.coverage((left, top, columns.max() + 1, rows.max() + 1))[rows - top, columns - left].mean())

    def veil_shares(self, footprint: Footprint, edition: int, rim_px: int = 0) -> dict[str, float]:
        box = self._box(footprint, rim_px)
        return self.grounds[self.frames[edition].part_at(box)].over(box)

    def veil(self, footprint: Footprint, edition: int) -> str | None:
        # Tint is drawn roughly round a quarter, and leaves out the corners of its outermost houses.
        around = self.veil_shares(footprint, edition, _RIM_PX)
        shares = self.veil_shares(footprint, edition) | {"tint": around["tint"]}
        # Blank fill inside a sheet is a hole in it.
        if shares["damage"] + shares["unmapped"] > max(shares["tint"], _VEILED["damage"]):
            return "damage"
        return next((kind for kind, least in _VEILED.items() if shares[kind] > least), None)

    def is_too_coarse(self, footprint: Footprint, seen: int, edition: int) -> bool:
        """Whether the edition's scale or its scan is coarser than that of `seen`, and too coarse for this size."""
        box, side = self._box(footprint), sqrt(footprint.area) / self.zoom
        zooms = [self.frames[e].part_at(box).symbol_zoom for e in (seen, edition)]
        own, other = (self.frames[e].print_at(box) for e in (seen, edition))
        smaller = other.scale / own.scale if own.scale and other.scale else zooms[0] / zooms[1]
        by_scale = smaller > OTHER_SCALE and side * zooms[0] / smaller < _SMALLEST_PX
        return by_scale or (other.scan_px > 1.3 * own.scan_px and side < _SMALLEST_SCAN_PX * other.scan_px)

    def likeness(self, footprint: Footprint, seen: int, edition: int, slip: int = SLIP_PX) -> Likeness:
        """At the place where the ink fits best, up to `slip` away."""
        side, x, y = max(footprint.logits.shape) + 2 * _RIM_PX, footprint.x - _RIM_PX, footprint.y - _RIM_PX
        mask = _painted([footprint], x, y, side)
        own, other = self._ink(seen, x, y, side), self._ink(edition, x - slip, y - slip, side + 2 * slip)
        # Only ink that is dark wherever the building's is counts, so a brown contour is no black house.
        colour = np.array(cv2.mean(own, mask)[:3])
        bands = np.flatnonzero(colour >= min(0.6 * colour.max() - 0.01, colour.max()))
        own, other = (reduce(np.minimum, (ink[..., band] for band in bands)) for ink in (own, other))
        # A worn plate is paler, but a tint is no building.
        full = max(_darkest(own[mask > 0]), 0.15)
        pale = max(_darkest(other[slip:-slip, slip:-slip][mask > 0]), 0.7 * full)
        own, other = ((ink / level * 2 - 0.6).clip(0, 1) for ink, level in ((own, full), (other, pale)))
        misfit = cv2.matchTemplate(other, own, cv2.TM_SQDIFF, mask=_grown(mask, 5))
        right, down = cv2.minMaxLoc(misfit)[2]
        other, ink = other[down : down + side, right : right + side], float((own * mask).sum()) + 1e-6
        scan_px = max(self.frames[e].print_at(self._box(footprint)).scan_px for e in (seen, edition)) * self.zoom
        piece = np.ones((max(round(scan_px), _PIECE_PX),) * 2, np.uint8)
        return Likeness(
            filled=float((np.minimum(own, other) * mask).sum()) / ink,
            kept=float((np.minimum(own, _grown(other, 1)) * mask).sum()) / ink,
            added=float(((other - _grown(own, 1)).clip(0) * _grown(mask, 3)).sum()) / ink,
            lost=float(cv2.erode((own - other) * mask, piece).max()),
            slip_xy=(right - slip, down - slip),
        )

    def is_wiped(self, footprint: Footprint, edition: int, other: int, buildings: Sequence[Footprint]) -> bool:
        """Whether the edition is blank here, and neither water nor open ground. `buildings` are those of `other`."""
        frame, side = self.frames[edition], 2 * SURROUNDINGS_PX
        x, y = int(footprint.centre.real) - SURROUNDINGS_PX, int(footprint.centre.imag) - SURROUNDINGS_PX
        red, _, blue = ground = cv2.mean(frame.sample(x, y, side, self.zoom))[:3]
        if blue > red + 8 or (self._ink(edition, x, y, side) > 0.2).mean() > 0.002:
            return False
        if np.subtract(ground, frame.print_at(self._box(footprint)).paper).mean() > _BRIGHTER:
            return True
        lines = self._ink(other, x, y, side) * (_grown(_painted(buildings, x, y, side), 3) == 0)[..., None]
        if other < edition:
            return bool((lines.max(axis=2) > 0.2).mean() > 0.02)
        # Roads come with new houses. Contours don't.
        return min(_brown_share(lines), _brown_share(self._ink(edition, x - side, y - side, 3 * side))) > 0.01

    def _ink(self, edition: int, x: int, y: int, side: int) -> NDArray[Any]:
        """For each colour, 0 on the ground, whatever its tint, and 1 for black."""
        rgb = cv2.GaussianBlur(self.frames[edition].sample(x, y, side, self.zoom), (0, 0), 0.8)
        values = np.sort(rgb[::2, ::2].reshape(-1, 3).T, kind="stable")
        ground = values[:, values.shape[1] * 85 // 100].clip(1).astype(float)
        return np.asarray(cv2.transform(rgb.astype(np.float32), np.c_[np.diag(-1 / ground), np.ones(3)]))

    def _box(self, footprint: Footprint, pad: float = 0) -> Box:
        return padded(footprint.box, 1 / self.zoom, pad / self.zoom)


def _painted(footprints: Sequence[Footprint], x: int, y: int, side: int) -> NDArray[np.uint8]:
    mask = np.zeros((side, side), np.uint8)
    for footprint in footprints:
        rows, columns = np.subtract(footprint.pixels, [[y], [x]])
        inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < side)
        mask[rows[inside], columns[inside]] = 1
    return mask


def _brown_share(ink: NDArray[Any]) -> float:
    return float((ink[..., 2] - ink[..., 0] > 0.15).mean())


def _grown(image: NDArray[Any], px: int) -> NDArray[Any]:
    return cv2.dilate(image, np.ones((2 * px + 1, 2 * px + 1), np.uint8))


def _darkest(values: NDArray[Any]) -> float:
    """Their upper quartile."""
    return float(np.partition(values, at := len(values) * 3 // 4)[at])
