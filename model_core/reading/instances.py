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


class Instance(NamedTuple):
    footprint: Footprint
    score: float
    partial: bool  # It runs out of what was read.


def instances(maps: SheetMaps) -> Iterator[Instance]:
    """Each connected piece of building that no gap crosses."""
    if not maps.building.size:
        return
    is_built = maps.building > 0
    _, cores, stats, _ = cv2.connectedComponentsWithStats((is_built & ~maps.gap).view(np.uint8), connectivity=4)
    height, width = cores.shape
    for number in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= _LEAST_PX) + 1:
        x, y, across, down = stats[number, :4].tolist()
        left, top = max(x - _RIM_PX, 0), max(y - _RIM_PX, 0)
        near = np.s_[top : y + down + _RIM_PX, left : x + across + _RIM_PX]
        rows, columns = np.nonzero(own := cores[near] == number)
        score = float(expit(maps.score[(rows + top) // 2, (columns + left) // 2].mean()))
        if score >= LEAST_SCORE:
            own = _with_its_rim(own, cores[near] > 0, is_built[near])
            footprint = Footprint.of(own, maps.building[near], maps.x + left, maps.y + top)
            yield Instance(footprint, score, partial=min(x, y, width - x - across, height - y - down) == 0)


def _with_its_rim(own: NDArray[np.bool_], cores: NDArray[np.bool_], is_built: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A gap takes in the edges of the buildings on both sides. Each gets back what touches no other."""
    if not (rim := is_built & ~cores).any():
        return own
    beside_own, beside_other = (cv2.dilate(m.view(np.uint8), _BESIDE).view(bool) for m in (own, cores & ~own))
    return np.asarray(own | (rim & beside_own & ~beside_other))
