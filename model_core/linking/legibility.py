"""Whether an edition could have shown a building that another one shows. Lengths are model pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.footprint import Box, Footprint, padded
from model_core.frame import Frame
from model_core.linking.windows import Sighting, Window
from model_core.paper import ink_of
from model_core.reading.ground import Ground
from model_core.scale import OTHER_SCALE

_MAPPED = 0.35  # The share of a footprint that must be on the edition's own sheets.
_VEILED = {"tint": 0.15, "damage": 0.3, "lettering": 0.35}
_RIM_PX, _BLANK_PX = 8, 96
_INKED = 0.2
_BRIGHTER = 4  # Than any of the sheet's paper, as a hole is.
_SMALLEST_PX, _SMALLEST_SCAN_PX = 10, 3  # The side of what a coarser edition is sure to show.


@dataclass(frozen=True, eq=False)
class Legibility:
    """`zoom` takes the frames' pixels to model pixels."""

    frames: Sequence[Frame]
    grounds: Mapping[Frame, Ground]  # Of each frame, or of each of its parts.
    zoom: float

    def is_mapped(self, footprint: Footprint, edition: int) -> bool:
        return self.frames[edition].share_of(self._box(footprint)) >= _MAPPED

    def _veil_shares(self, footprint: Footprint, edition: int, rim_px: int = 0) -> dict[str, float]:
        box = self._box(footprint, rim_px)
        return self.grounds[self.frames[edition].part_at(box)].over(box)

    def veil(self, footprint: Footprint, edition: int) -> str | None:
        # Tint is drawn roughly round a quarter, and leaves out the corners of its outermost houses.
        around = self._veil_shares(footprint, edition, _RIM_PX)
        shares = self._veil_shares(footprint, edition) | {"tint": around["tint"]}
        # Blank fill inside a sheet is a hole in it.
        if shares["damage"] + shares["unmapped"] > max(shares["tint"], _VEILED["damage"]):
            return "damage"
        return next((kind for kind, least in _VEILED.items() if shares[kind] > least), None)

    def is_blank(self, footprint: Footprint, edition: int) -> bool:
        """Whether it has no ink at all round the place."""
        return bool((ink_of(self._around(footprint, edition, _BLANK_PX)) > _INKED).mean() <= 0.002)

    def is_wiped(self, seen: Sighting, edition: int) -> bool:
        """Whether the edition is blank there, and neither water nor open ground. The linker sees too little to tell."""
        footprint = seen.instance.footprint
        red, _, blue = shade = cv2.mean(self._around(footprint, edition, _BLANK_PX))[:3]
        if blue > red + 8 or not self.is_blank(footprint, edition):
            return False
        if np.subtract(shade, self.frames[edition].print_at(self._box(footprint)).paper).mean() > _BRIGHTER:
            return True
        window = seen.reading.seen(Window.around(footprint, step=2))
        lines = ink_of(window[..., :3]) * (cv2.dilate(window[..., 3], np.ones((5, 5), np.uint8)) == 0)[..., None]
        if seen.reading.edition < edition:
            return bool((lines.max(axis=2) > _INKED).mean() > 0.02)
        # Roads come with new houses. Contours don't.
        return min(_brown_share(lines), _brown_share(ink_of(self._around(footprint, edition, 3 * _BLANK_PX)))) > 0.01

    def _around(self, footprint: Footprint, edition: int, side: int) -> NDArray[np.uint8]:
        x, y = int(footprint.centre.real) - side // 2, int(footprint.centre.imag) - side // 2
        return self.frames[edition].sample(x, y, side, self.zoom)

    def is_too_coarse(self, footprint: Footprint, seen: Frame, edition: int) -> bool:
        """Whether the edition's scale or its scan is coarser than that of `seen`, and too coarse for this size."""
        box, side, frames = self._box(footprint), sqrt(footprint.area) / self.zoom, (seen, self.frames[edition])
        zooms = [frame.part_at(box).symbol_zoom for frame in frames]
        own, other = (frame.print_at(box) for frame in frames)
        smaller = other.scale / own.scale if own.scale and other.scale else zooms[0] / zooms[1]
        by_scale = smaller > OTHER_SCALE and side * zooms[0] / smaller < _SMALLEST_PX
        return by_scale or (other.scan_px > 1.3 * own.scan_px and side < _SMALLEST_SCAN_PX * other.scan_px)

    def _box(self, footprint: Footprint, pad: float = 0) -> Box:
        return padded(footprint.box, 1 / self.zoom, pad / self.zoom)


def _brown_share(ink: NDArray[Any]) -> float:
    return float((ink[..., 2] - ink[..., 0] > 0.15).mean())
