"""Lay the vectors over the old sheets themselves, and let a network find out which of them hold there.

Misplaced and outdated labels are right on average, so a network learns the symbol from them. It then moves each
feature on to its symbol and drops those that have none, and learns again from that.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import find_objects
from scipy.special import expit

from model_core.adaptation.material import Material, Pair, Sample
from model_core.card import SEGMENTERS, ModelCard
from model_core.device import pick_device
from model_core.examples import Example, cells
from model_core.frame import Frame
from model_core.layers.model import PlainLayerModel
from model_core.training.layer import LayerTrainee
from model_core.training.pseudo import grown
from model_core.training.stint import Budget, Stint

_REVISE_AT = (0.4, 0.7)
_REACH_PX = 16
_PIECE_PX = 128  # A longer feature is moved a piece at a time.
_TYPICAL = 85  # The percentile of an edition's features whose support counts as full. Most may be newer than it.
_KEPT = 0.35  # Of that support.


class _Piece(NamedTuple):
    at: tuple[slice, slice]
    mask: NDArray[np.bool_]  # Where it fits best.
    support: float


def overlaid(material: Material, card: ModelCard, rng: Generator, folder: Path, budget: Budget) -> list[Pair]:
    """Leaves its network in `folder`, as a model's weights."""
    samples = [sample for sample in material.sheets if (sample.mapped & sample.surveyed).any()]
    rough = replace(card, layer="rough", segmenter=SEGMENTERS[0], cleaning_px=0)
    examples = [sample.example(material.scale, True) for sample in samples]
    trainee = LayerTrainee(rough, examples, start=None, rng=rng, device=pick_device())
    stint, model = Stint(trainee, folder, budget), PlainLayerModel(rough, trainee.network)

    def revised(layer: bool) -> list[Example]:
        trainee.network.eval()
        beliefs = [expit(model.logits(Frame(s.image), (0, 0, s.image.shape[1], len(s.image)))) for s in samples]
        return [sample.example(material.scale, layer) for sample in reconciled(samples, beliefs)]

    for share in _REVISE_AT:
        if stint.train_until(share):
            trainee.crops.take(revised(True), card)
    stint.train_until(1)
    stint.save()
    trainee.export(folder)
    return [Pair(sample.image, example) for sample, example in zip(samples, revised(bool(card.layer)), strict=True)]


def reconciled(samples: list[Sample], beliefs: list[NDArray[Any]]) -> Iterator[Sample]:
    """Features move to where they are believed in. Where one is not, the ground counts as not surveyed."""
    pieces = [list(_moved(sample.vectors, belief)) for sample, belief in zip(samples, beliefs, strict=True)]
    supports: dict[int | None, list[float]] = {}
    for sample, own in zip(samples, pieces, strict=True):
        supports.setdefault(sample.year, []).extend(p.support for p in own if sample.mapped[p.at][p.mask].any())
    for sample, own in zip(samples, pieces, strict=True):
        typical = np.percentile(supports[sample.year] or [1], _TYPICAL)
        kept, doubtful = np.zeros((2, *sample.mapped.shape), bool)
        for piece in own:
            (kept if piece.support >= _KEPT * typical else doubtful)[piece.at] |= piece.mask
        doubtful = grown(doubtful, 3) & ~kept
        yield replace(
            sample, vectors=cv2.connectedComponents(kept.view(np.uint8))[1], surveyed=sample.surveyed & ~doubtful
        )


def _moved(vectors: NDArray[np.int32], belief: NDArray[Any]) -> Iterator[_Piece]:
    reach, padded = _REACH_PX, np.pad(vectors, _REACH_PX, "edge")
    distance = np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) / reach
    for identity, box in enumerate(find_objects(vectors), 1):
        if box is None:
            continue
        top, left = (max(span.start - reach, 0) for span in box)
        around = belief[top : box[0].stop + reach, left : box[1].stop + reach]
        for rows, columns in cells(around.shape, _PIECE_PX + 2 * reach):
            y, x, own = top + rows.start, left + columns.start, around[rows, columns]
            near = padded[y : y + own.shape[0] + 2 * reach, x : x + own.shape[1] + 2 * reach] == identity
            if area := near[reach:-reach, reach:-reach].sum():
                gain = own - own.max() / 2
                fit = cv2.matchTemplate(near.astype(np.float32), gain.astype(np.float32), cv2.TM_CCORR) / area
                down, right = np.unravel_index((fit - 0.15 * own.max() * distance**2).argmax(), fit.shape)
                if (mask := near[down : down + own.shape[0], right : right + own.shape[1]]).any():
                    yield _Piece(np.s_[y : y + own.shape[0], x : x + own.shape[1]], mask, float(own[mask].mean()))
