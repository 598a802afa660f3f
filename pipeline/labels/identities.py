"""Which pixels are one building, within an edition and between editions."""

from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects
from skimage.measure import label

_REDRAWN_PX = 16  # The furthest that a building lies from itself in the next edition.
_SLIPS = 0.05


def footprints(mask: NDArray[Any]) -> NDArray[np.int32]:
    """An id for each connected footprint."""
    return np.asarray(cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1], np.int32)


def are_links(ids: NDArray[np.int32]) -> bool:
    """Whether ids `(editions, h, w)` follow buildings, and are not row numbers or one value for all."""
    boxes = [{n: at for n, at in enumerate(find_objects(edition)) if at} for edition in ids]
    stayed = [
        all(
            a.start < b.stop + _REDRAWN_PX and b.start < a.stop + _REDRAWN_PX
            for a, b in zip(old[n], new[n], strict=True)
        )
        for old, new in pairwise(filter(None, boxes))
        for n in old.keys() & new.keys()
    ]
    pieces = sum(label(edition).max() for edition in ids)
    return bool(stayed.count(False) <= _SLIPS * len(stayed) and pieces <= 2 * sum(map(len, boxes)))
