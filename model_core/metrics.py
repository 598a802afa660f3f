"""Scores of linked instances, after the MapSAM2 paper."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

Labels = NDArray[np.integer[Any]]  # (editions, h, w); an id names one building in all editions, 0 none.


@dataclass(frozen=True)
class Tally:
    """Counts, which add up over tiles and series."""

    matched: int = 0
    predicted: int = 0
    true: int = 0
    dated: int = 0  # Matches with the right first and last edition.

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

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
    def dated_share(self) -> float:
        """Of all true buildings, so a missed one counts as wrongly dated."""
        return self.dated / max(self.true, 1)


def tally(predicted: Labels, true: Labels, speck_px: int = 0) -> Tally:
    """Match buildings whose IoU over space and time exceeds 0.5.

    A true building that is never as large as `speck_px` is left out, and so is its match. An
    unmatched prediction that small is left out too.
    """
    areas = [
        np.stack([np.bincount(e.ravel(), minlength=stack.max() + 1) for e in stack]) for stack in (predicted, true)
    ]
    both = (predicted > 0) & (true > 0)
    overlap = coo_array((np.ones(both.sum()), (predicted[both], true[both])), shape=[a.shape[1] for a in areas])
    overlap.sum_duplicates()
    union = areas[0].sum(axis=0)[overlap.row] + areas[1].sum(axis=0)[overlap.col] - overlap.data
    ours, theirs = (ids[overlap.data / union > 0.5] for ids in (overlap.row, overlap.col))
    counted = [area.max(axis=0) >= max(speck_px, 1) for area in areas]
    counted[0][ours] = counted[1][theirs]
    ours, theirs = ours[counted[1][theirs]], theirs[counted[1][theirs]]
    seen, stood = areas[0][:, ours] > 0, areas[1][:, theirs] > 0
    dated = (seen.argmax(axis=0) == stood.argmax(axis=0)) & (seen[::-1].argmax(axis=0) == stood[::-1].argmax(axis=0))
    return Tally(len(ours), int(counted[0][1:].sum()), int(counted[1][1:].sum()), int(dated.sum()))
