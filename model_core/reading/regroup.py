"""Make editions agree on what is one building, where all that differs is a gap too fine to be sure of.

Heavier ink or a coarser scan joins two houses. Left so, that would pass for a merge. Lengths are model pixels.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.footprint import BoxIndex, Footprint
from model_core.reading.instances import Instance

_PART = 0.6  # The share of a part that lies in the whole.
_FINE_GAP_PX = 2  # On each side of a part.
_UNEXPLAINED = 0.03  # The share of the whole that may lie further from the parts.
_SURE_LOGIT = 2.5
Editions = list[list[Instance]]


def regrouped(editions: Editions) -> Editions:
    """Parts between two editions that show them whole are joined. A weakly joined whole is cut as its neighbour is."""
    editions = [list(found) for found in editions]
    for before, own, after in zip(editions, editions[1:], editions[2:], strict=False):
        later = {frozenset(parts) for _, parts in _wholes(after, own)}
        for whole, parts in _wholes(before, own):
            if frozenset(parts) in later and all(part in own for part in parts):
                own[:] = [instance for instance in own if instance not in parts]
                own.append(whole._replace(score=max(part.score for part in parts)))
    for order in (editions, editions[::-1]):
        for other, own in zip(order, order[1:], strict=False):
            cuts = {whole: _cut(whole, parts) for whole, parts in _wholes(own, other) if _is_weak(whole, parts)}
            own[:] = [piece for instance in own for piece in cuts.get(instance, [instance])]
    return editions


def _wholes(ours: list[Instance], theirs: list[Instance]) -> Iterator[tuple[Instance, list[Instance]]]:
    """Each of ours that is several of theirs, and next to nothing more."""
    index = BoxIndex[Instance]()
    for instance in theirs:
        index.add(instance.footprint.box, instance)
    for whole in ours:
        own = whole.footprint
        smaller = [other for other in index.near(own.box) if other.footprint.area < own.area]
        parts = [other for other in smaller if own.shared_area(other.footprint) > _PART * other.footprint.area]
        if len(parts) < 2 or whole.partial:
            continue
        if np.mean(_distances(own, parts).min(axis=0)[own.mask] > _FINE_GAP_PX) < _UNEXPLAINED:
            yield whole, parts


def _is_weak(whole: Instance, parts: list[Instance]) -> bool:
    """Whether the reader was in some doubt of what joins the parts."""
    own = whole.footprint
    nearest, second = np.sort(_distances(own, parts), axis=0)[:2]
    joint = own.logits[own.mask & (second - nearest < 2)]
    return not len(joint) or bool(np.median(joint) < _SURE_LOGIT)


def _distances(whole: Footprint, parts: list[Instance]) -> NDArray[np.float32]:
    """From each pixel of the whole's window to each part."""
    distances, (height, width) = [], whole.mask.shape
    for part in parts:
        outside = np.ones(whole.mask.shape, np.uint8)
        rows, columns = np.subtract(part.footprint.pixels, [[whole.y], [whole.x]])
        within = (np.minimum(rows, columns) >= 0) & (rows < height) & (columns < width)
        outside[rows[within], columns[within]] = 0
        distances.append(cv2.distanceTransform(outside, cv2.DIST_L2, 3))
    return np.array(distances)


def _cut(whole: Instance, parts: list[Instance]) -> list[Instance]:
    own = whole.footprint
    nearest = _distances(own, parts).argmin(axis=0)
    masks = (own.mask & (nearest == number) for number in range(len(parts)))
    return [whole._replace(footprint=Footprint.of(mask, own.logits, own.x, own.y)) for mask in masks if mask.any()]
