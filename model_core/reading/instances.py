"""From the reader's maps to buildings, each with a footprint and a score."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from model_core.footprint import Footprint
from model_core.reading.maps import SheetMaps

_LEAST_PX = 8
_RIM_PX = 3
_BESIDE = np.ones((3, 3), np.uint8)
LEAST_SCORE = 0.1
FAINT, _CLEAR = -1.0, 2.0  # Logits. A shape whose peak is not clear is outlined at a lower level.
Mask = NDArray[np.bool_]


class Instance(NamedTuple):
    footprint: Footprint
    score: float
    partial: bool  # It runs out of what was read.


def instances(maps: SheetMaps) -> Iterator[Instance]:
    """Each connected piece of building that no gap crosses. A faint one is outlined too, and its score decides."""
    if not maps.building.size:
        return
    height, width = maps.building.shape
    _, shapes, stats, _ = cv2.connectedComponentsWithStats(
        ((maps.building > FAINT) & ~maps.gap).view(np.uint8), connectivity=4
    )
    for number in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= _LEAST_PX) + 1:
        x, y, across, down = stats[number, :4].tolist()
        left, top = max(x - _RIM_PX, 0), max(y - _RIM_PX, 0)
        near = np.s_[top : y + down + _RIM_PX, left : x + across + _RIM_PX]
        shape = shapes[near] == number
        logits = maps.building[near] - np.clip(maps.building[near][shape].max() - _CLEAR, FAINT, 0)
        for own in _pieces(logits > 0, shape, maps.gap[near]):
            rows, columns = np.nonzero(own)
            score = float(expit(maps.score[(rows + top) // 2, (columns + left) // 2].mean()))
            if score >= LEAST_SCORE:
                footprint = Footprint.of(own, logits, maps.x + left, maps.y + top)
                x0, y0, x1, y1 = np.subtract(footprint.box, [maps.x, maps.y] * 2)
                yield Instance(footprint, score, partial=bool(min(x0, y0, width - x1, height - y1) == 0))


def _pieces(is_built: Mask, shape: Mask, gap: Mask) -> Iterator[Mask]:
    """A gap takes in the edges of the buildings on both sides. Each gets back what touches no other."""
    count, pieces = cv2.connectedComponents((is_built & shape).view(np.uint8), connectivity=4)
    rim = is_built & gap
    for number in range(1, count):
        if np.count_nonzero(own := pieces == number) < _LEAST_PX:
            continue
        if rim.any():
            ours, theirs = (cv2.dilate(m.view(np.uint8), _BESIDE).view(bool) for m in (own, is_built & ~gap & ~own))
            own |= rim & ours & ~theirs
        yield own
