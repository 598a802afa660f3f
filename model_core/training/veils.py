"""Train the network that finds tint, lettering and damage, on synthetic maps."""

from typing import cast

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from model_core.device import device_of, fastest_precision
from model_core.examples import Labelled
from model_core.layers.ink import InkNetwork
from model_core.paper import VEILS, on_standard_paper
from model_core.synthetic.hazards import veiled, with_open_ground
from model_core.synthetic.series import Edition
from model_core.training.loop import Learner, muon_and_adam
from model_core.training.supply import recycled, synthetic_supply
from model_core.veils import REDUCTION

_SIDE_PX, _CROPS = 112, 12
_CHANCES = {"tint": 0.3, "lettering": 0.6, "damage": 0.25}


def veil_learner(network: InkNetwork, rng: Generator) -> Learner:
    maps, device = synthetic_supply(rng, editions=1, reuse=2), device_of(network)
    supply = recycled(rng, lambda: [_scene(rng, cast("Edition", maps()[0]))], reuse=12, first=40)

    def loss_of_next_batch() -> torch.Tensor:
        images, veils = map(np.stack, zip(*(_crop(rng, supply()[0]) for _ in range(_CROPS)), strict=True))
        truth = torch.from_numpy(np.stack([veils >> bit & 1 for bit in range(len(VEILS))], axis=1)).to(device)
        with fastest_precision(device):
            logits = network(torch.from_numpy(images).to(device))[0]
        return binary_cross_entropy_with_logits(logits, truth.float())

    return Learner(network.train(), loss_of_next_batch, muon_and_adam(list(network.parameters()), 0.012, 4e-3))


def _scene(rng: Generator, edition: Edition) -> Labelled:
    """At the network's size, on standard paper, with the veils as labels."""
    if rng.random() < 0.2:
        edition = with_open_ground(rng, edition)
    for kind, chance in _CHANCES.items():
        if rng.random() < chance:
            edition = veiled(rng, edition, kind)
    size = (
        (np.array(edition.labels.shape[::-1]) / REDUCTION * np.exp(max(rng.normal(0.05, 0.17), -0.5)))
        .astype(int)
        .tolist()
    )
    image = cv2.resize(edition.image, size, interpolation=cv2.INTER_AREA)
    paper = np.full(3, np.mean(edition.style.paper)) if edition.style.grey else np.array(edition.style.paper)
    veils = cv2.resize(edition.veils, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return Labelled(on_standard_paper(image, tuple(paper)), veils.astype(np.int32))


def _crop(rng: Generator, scene: Labelled) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """Paper yellows unevenly, and its colour is only an estimate."""
    y, x = (rng.integers(extent - _SIDE_PX + 1) for extent in scene.labels.shape)
    gain = np.exp(rng.normal(-0.01, 0.02) + rng.normal(0, 0.012, 3) - rng.exponential(0.05) * np.array([0, 0.25, 1]))
    at = np.s_[y : y + _SIDE_PX, x : x + _SIDE_PX]
    return (scene.image[at] * gain.astype(np.float32)).clip(0, 255).astype(np.uint8), scene.labels[at]
