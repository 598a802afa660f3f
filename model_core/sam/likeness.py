"""Whether two editions have the very same ink on a building, which spares the tracker a look."""

from functools import reduce
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.footprint import Footprint
from model_core.frame import Frame
from model_core.paper import ink_of

_SLIP_PX, _RIM_PX = 3, 8  # Of the model's.


def slip_of_same_ink(footprint: Footprint, seen: Frame, frame: Frame, zoom: float) -> tuple[int, int] | None:
    """How far right and down `frame` has the ink that `seen` has under the footprint, if it has it."""
    side, x, y = max(footprint.mask.shape) + 2 * _RIM_PX, footprint.x - _RIM_PX, footprint.y - _RIM_PX
    mask = np.pad(footprint.mask.view(np.uint8), [(_RIM_PX, side - _RIM_PX - own) for own in footprint.mask.shape])
    own = ink_of(seen.sample(x, y, side, zoom))
    other = ink_of(frame.sample(x - _SLIP_PX, y - _SLIP_PX, side + 2 * _SLIP_PX, zoom))
    # Only ink that is dark wherever the building's is counts, so a brown contour is no black house.
    colour = np.array(cv2.mean(own, mask)[:3])
    bands = np.flatnonzero(colour >= min(0.6 * colour.max() - 0.01, colour.max()))
    own, other = (reduce(np.minimum, (ink[..., band] for band in bands)) for ink in (own, other))
    # A worn plate is paler, but a tint is no building.
    full = max(_darkest(own[mask > 0]), 0.15)
    pale = max(_darkest(other[_SLIP_PX:-_SLIP_PX, _SLIP_PX:-_SLIP_PX][mask > 0]), 0.7 * full)
    own, other = ((ink / level * 2 - 0.6).clip(0, 1) for ink, level in ((own, full), (other, pale)))
    right, down = cv2.minMaxLoc(cv2.matchTemplate(other, own, cv2.TM_SQDIFF, mask=_grown(mask, 5)))[2]
    other, ink = other[down : down + side, right : right + side], float((own * mask).sum()) + 1e-6
    filled, kept = ((np.minimum(own, there) * mask).sum() / ink for there in (other, _grown(other, 1)))
    added = ((other - _grown(own, 1)).clip(0) * _grown(mask, 3)).sum() / ink
    return (right - _SLIP_PX, down - _SLIP_PX) if filled > 0.7 and kept > 0.85 and added < 0.15 else None


def _grown(image: NDArray[Any], px: int) -> NDArray[Any]:
    return cv2.dilate(image, np.ones((2 * px + 1, 2 * px + 1), np.uint8))


def _darkest(values: NDArray[Any]) -> float:
    """Their upper quartile."""
    return float(np.partition(values, at := len(values) * 3 // 4)[at])
