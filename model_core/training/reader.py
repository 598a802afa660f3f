"""Train the reader on random crops."""

from collections.abc import Callable
from itertools import repeat

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from model_core.device import device_of, fastest_precision
from model_core.reading.instances import FAINT
from model_core.reading.network import Maps, Reader
from model_core.training.batches import batches
from model_core.training.crops import UNKNOWN, Lesson, crop_of
from model_core.training.loop import Learner, muon_and_adam

SIDE_PX, CROPS = 192, 12
_SHAPE_PX = 8  # A smaller shape is not scored.


def reader_learner(network: Reader, lessons: Callable[[], Lesson], rng: Generator, crops: int = CROPS) -> Learner:
    device = device_of(network)
    supply = batches((crop_of(rng, lessons(), SIDE_PX) for _ in repeat(None)), crops, rng, device)

    def loss_of_next_batch() -> Tensor:
        images, *targets = next(supply)
        with fastest_precision(device):
            maps = network(images)
        return _loss(maps, *targets)

    return Learner(network.train(), loss_of_next_batch, muon_and_adam(list(network.parameters()), 0.008, 3e-3))


def _loss(
    maps: Maps, building: Tensor, gap: Tensor, weight: Tensor, ground: Tensor, octaves: Tensor, zoom_weight: Tensor
) -> Tensor:
    """The targets are those of `Crop`."""
    pixels = binary_cross_entropy_with_logits(maps.building, building, weight)
    gaps = binary_cross_entropy_with_logits(maps.gap, gap.float(), weight)
    # Dice counts a lone house as much as a town, and a false one as much as a missed one.
    known = weight > 0
    soft, truth = maps.building.sigmoid() * known, building * known
    dice = 1 - (2 * (soft * truth).sum((1, 2)) + 100) / ((soft + truth).sum((1, 2)) + 100)
    kinds = cross_entropy(maps.ground, ground, ignore_index=UNKNOWN, reduction="none").mean()
    guess, doubt = maps.zoom.unbind(1)
    doubt = doubt.clamp(-3, 2)
    sizes = ((guess - octaves[:, None, None]).abs() * 2**-doubt + doubt * np.log(2)).mean((1, 2))
    others = 0.4 * _score_loss(maps, truth, known) + 0.35 * kinds + 0.1 * (sizes * zoom_weight).mean()
    return torch.as_tensor(2 * pixels + 2 * gaps + 0.5 * dice.mean() + others)


def _score_loss(maps: Maps, truth: Tensor, known: Tensor) -> Tensor:
    """Each shape that the reader outlines is true if most of it is building, and counts once whatever its size."""
    outlined = ((maps.building > FAINT) & (maps.gap < 0) & known).flatten(0, 1)
    count, numbers = cv2.connectedComponents(outlined.cpu().numpy().view(np.uint8), connectivity=4)
    shapes = torch.from_numpy(numbers[::2, ::2].ravel()).to(truth.device).long()  # As the score is given.
    shapes = shapes[at := shapes.nonzero()[:, 0]]
    areas = torch.bincount(shapes, minlength=count)
    scored = areas >= _SHAPE_PX / 4

    def means(values: Tensor) -> Tensor:
        return (
            values.new_zeros(count).index_add(0, shapes, values.flatten().index_select(0, at))[scored] / areas[scored]
        )

    logits, is_true = means(maps.score), means(truth[:, ::2, ::2]) > 0.45
    return binary_cross_entropy_with_logits(logits, is_true.float(), reduction="sum") / (len(logits) + 20)
