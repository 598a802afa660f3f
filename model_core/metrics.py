"""Scores of linked instances, after the MapSAM2 paper, and of pixels and centre lines."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from skimage.morphology import skeletonize

Labels = NDArray[np.integer[Any]]  # (editions, h, w); an id names one building in all editions, 0 none.


LINE_TOLERANCE_PX = 5
LOOSE_IOUS = (0.1, 0.01)  # For features whose labels are buffers, and say little of their shape.


class _Counts:
    """They add up over tiles and series."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Tally(_Counts):
    """Of buildings, or of pixels."""

    matched: int = 0
    predicted: int = 0
    true: int = 0
    dated: int = 0  # Matches with the right first and last edition.

    @property
    def precision(self) -> float:
        return self.matched / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.matched / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.predicted + self.true, 1)

    @property
    def iou(self) -> float:
        return self.matched / max(self.predicted + self.true - self.matched, 1)

    @property
    def dated_share(self) -> float:
        """Of all true buildings, so a missed one counts as wrongly dated."""
        return self.dated / max(self.true, 1)


def _overlaps(predicted: Labels, true: Labels) -> coo_array:
    """The IoU over space and time of each pair of ids."""
    areas, both = [np.bincount(stack.ravel()) for stack in (predicted, true)], (predicted > 0) & (true > 0)
    overlap = coo_array((np.ones(both.sum()), (predicted[both], true[both])), shape=[len(a) for a in areas])
    overlap.sum_duplicates()
    overlap.data /= areas[0][overlap.row] + areas[1][overlap.col] - overlap.data
    return overlap


def matches(predicted: Labels, true: Labels) -> tuple[NDArray[Any], NDArray[Any]]:
    """The ids, on either side, of the buildings whose IoU over space and time exceeds 0.5."""
    same = (overlap := _overlaps(predicted, true)).data > 0.5
    return overlap.row[same], overlap.col[same]


def instance_tallies(predicted: Labels, true: Labels) -> dict[float, Tally]:
    """At each of `LOOSE_IOUS`, in each edition by itself. Matches are one to one, so further pieces are false."""
    totals = dict.fromkeys(LOOSE_IOUS, Tally())
    for pair in zip(predicted, true, strict=True):
        overlap, counts = _overlaps(*pair).tocsr(), [int(np.count_nonzero(np.bincount(i.ravel())[1:])) for i in pair]
        for least in LOOSE_IOUS:
            totals[least] += Tally(int((maximum_bipartite_matching(overlap > least) >= 0).sum()), *counts)
    return totals


def connected(masks: Labels) -> Labels:
    """An id for each piece of a layer."""
    return np.stack([cv2.connectedComponents((mask > 0).view(np.uint8))[1] for mask in masks]).astype(np.int32)


def tally(predicted: Labels, true: Labels, speck_px: int = 0) -> Tally:
    """Count matches. A true building that is never as large as `speck_px` is left out, and so is its match.

    An unmatched prediction that small is left out too.
    """
    areas = [
        np.stack([np.bincount(e.ravel(), minlength=stack.max() + 1) for e in stack]) for stack in (predicted, true)
    ]
    ours, theirs = matches(predicted, true)
    counted = [area.max(axis=0) >= max(speck_px, 1) for area in areas]
    counted[0][ours] = counted[1][theirs]
    ours, theirs = ours[counted[1][theirs]], theirs[counted[1][theirs]]
    seen, stood = areas[0][:, ours] > 0, areas[1][:, theirs] > 0
    dated = (seen.argmax(axis=0) == stood.argmax(axis=0)) & (seen[::-1].argmax(axis=0) == stood[::-1].argmax(axis=0))
    return Tally(len(ours), int(counted[0][1:].sum()), int(counted[1][1:].sum()), int(dated.sum()))


def pixel_tally(predicted: Labels, true: Labels) -> Tally:
    return Tally(*(int(np.count_nonzero(m)) for m in (np.logical_and(predicted, true), predicted, true)))


@dataclass(frozen=True)
class LineTally(_Counts):
    """Pixels of centre line, and how many of them lie near the other side's."""

    predicted: int = 0
    right: int = 0
    true: int = 0
    found: int = 0

    @property
    def f1(self) -> float:
        precision, recall = self.right / max(self.predicted, 1), self.found / max(self.true, 1)
        return 2 * precision * recall / (precision + recall or 1)


def line_tally(predicted: Labels, true: Labels) -> LineTally:
    """For roads and railways, whose width in the labels is a matter of taste."""
    total = LineTally()
    for masks in zip(predicted, true, strict=True):
        ours, theirs = lines = [skeletonize(mask > 0) for mask in masks]
        near_ours, near_theirs = (
            line.any() & (cv2.distanceTransform((~line).astype(np.uint8), cv2.DIST_L2, 0) <= LINE_TOLERANCE_PX)
            for line in lines
        )
        total += LineTally(*(int(line.sum()) for line in (ours, ours & near_theirs, theirs, theirs & near_ours)))
    return total
