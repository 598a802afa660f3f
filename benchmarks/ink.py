"""What a user would pick instead for buildings: an ink threshold, with footprints linked where they overlap."""

from collections.abc import Callable, Sequence
from itertools import product

import cv2
import numpy as np

from model_core.examples import Example
from model_core.metrics import Tally, tally
from pipeline.labels.identities import footprints

_LINK_IOU = 0.3


def _disc(side: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _blobs(image: np.ndarray, band: int, level: int, closing: int, opening: int) -> np.ndarray:
    ink = cv2.morphologyEx((image[..., band] < level).astype(np.uint8), cv2.MORPH_CLOSE, _disc(closing))
    return footprints(cv2.morphologyEx(ink, cv2.MORPH_OPEN, _disc(opening)))


def _linked(editions: list[np.ndarray]) -> np.ndarray:
    """A footprint takes the id of the one in the edition before that it overlaps enough."""
    linked = editions[:1]
    for parts in editions[1:]:
        before, ids = linked[-1], np.arange(parts.max() + 1) + max(done.max() for done in linked)
        both = (parts > 0) & (before > 0)
        (own, theirs), shared = np.unique([parts[both], before[both]], axis=1, return_counts=True)
        same = shared / (np.bincount(parts.ravel())[own] + np.bincount(before.ravel())[theirs] - shared) > _LINK_IOU
        ids[own[same]], ids[0] = theirs[same], 0
        linked.append(ids[parts])
    return np.stack(linked)


def tune_ink(examples: Sequence[Example], speck_px: int) -> Callable[[Example], np.ndarray]:
    """The setting that does best on the newest edition of these tiles. Returns the function that predicts."""

    def f1(setting: tuple[int, ...]) -> float:
        return sum((tally(_blobs(e.images[-1], *setting)[None], e.labels[-1:], speck_px) for e in examples), Tally()).f1

    best = max(product((0, 2), range(60, 181, 20), (1, 3), range(4, 10)), key=f1)
    return lambda example: _linked([_blobs(image, *best) for image in example.images])
