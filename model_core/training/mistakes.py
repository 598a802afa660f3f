"""What a trained detector gets wrong on a labelled edition, so that a second round can dwell on it."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import find_objects
from torchvision.ops import box_iou

from model_core.detector import DetectionModel, boxes_on_tiles, suppressed
from model_core.examples import Labelled

_FALSE_SCORE, _FOUND_SCORE = 0.2, 0.55


class Mistakes(NamedTuple):
    false_boxes: NDArray[np.float64]  # On no building at all.
    missed: dict[int, NDArray[np.float64]]  # The true boxes of buildings found weakly or not at all, by id.


def true_boxes(labels: NDArray[np.int32], least_px: int = 3) -> dict[int, NDArray[np.float64]]:
    """The box of each id, leaving out slivers that the edge of the labels cut off."""
    found = ((identity, at) for identity, at in enumerate(find_objects(labels), 1) if at)
    boxes = {identity: np.array([xs.start, ys.start, xs.stop, ys.stop], float) for identity, (ys, xs) in found}
    return {identity: box for identity, box in boxes.items() if (box[2:] - box[:2]).min() >= least_px}


class Critic:
    def __init__(self, detector: DetectionModel) -> None:
        self._detector = detector
        self._known: WeakKeyDictionary[Labelled, Mistakes] = WeakKeyDictionary()

    def __call__(self, edition: Labelled) -> Mistakes:
        if edition not in self._known:
            rows = suppressed(boxes_on_tiles(self._detector, edition.image[None], context_px=0)[0])
            truth = true_boxes(edition.labels)
            found = rows[rows[:, 4] > _FOUND_SCORE, :4]
            missed = {n: box for n, box in truth.items() if not (box_iou(torch.tensor(box[None]), found) > 0.5).any()}
            false = [box for box in rows[rows[:, 4] > _FALSE_SCORE, :4].numpy() if _built_share(edition, box) < 0.05]
            self._known[edition] = Mistakes(np.array(false).reshape(-1, 4), missed)
        return self._known[edition]


def _built_share(edition: Labelled, box: NDArray[np.float64]) -> float:
    x0, y0, x1, y1 = np.rint(box).astype(int).clip(0)
    under = edition.labels[y0:y1, x0:x1]
    return np.count_nonzero(under) / under.size if under.size else 1.0
