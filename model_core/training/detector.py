"""Train the detector on random crops, with Ultralytics' loss and optimiser."""

from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torchvision.ops import box_convert

from model_core.detector import DetectionModel, as_input
from model_core.device import device_of, fastest_precision
from model_core.examples import Labelled
from model_core.frame import PAPER
from model_core.training.loop import Learner, muon_and_adam
from model_core.training.mistakes import Critic, true_boxes
from model_core.training.supply import Supply

# Crop side and crops a batch. The large crops show large buildings whole.
_BATCHES = ((160, 8), (160, 8), (224, 4), (320, 2))
_CLOSE_UP = (112, 16)


def detector_learner(network: DetectionModel, supply: Supply, rng: Generator, critic: Critic | None) -> Learner:
    """With a critic, most crops hold one of the mistakes that it finds."""
    from ultralytics.utils.loss import v8DetectionLoss  # After model_core.detector has switched off its telemetry.

    network.train().args = SimpleNamespace(box=5.0, cls=1.5, dfl=1.0)  # type: ignore[assignment]
    criterion, device = v8DetectionLoss(network), device_of(network)

    def loss_of_next_batch() -> torch.Tensor:
        side, count = _CLOSE_UP if critic and rng.random() < 0.5 else _BATCHES[rng.integers(len(_BATCHES))]
        images, boxes = zip(*(_crop(rng, supply()[0], side, critic) for _ in range(count)), strict=True)
        with fastest_precision(device):
            raw = network(as_input(np.stack(images), device))
        raw = {
            "boxes": raw["boxes"].float(),
            "scores": raw["scores"].float(),
            "feats": [f.detach()[:1, :1].float() for f in raw["feats"]],
        }
        owners = torch.tensor([index for index, own in enumerate(boxes) for _ in own], dtype=torch.float32)
        corners = torch.from_numpy(np.concatenate(boxes)) / side
        truth = {"batch_idx": owners, "cls": torch.zeros_like(owners), "bboxes": box_convert(corners, "xyxy", "cxcywh")}
        return torch.as_tensor(criterion(raw, truth)[0].sum() / count)

    weights = [weight for weight in network.parameters() if weight.requires_grad]
    return Learner(network, loss_of_next_batch, muon_and_adam(weights, muon_rate=0.012, adam_rate=4e-3))


def _crop(
    rng: Generator, edition: Labelled, side: int, critic: Critic | None
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """A crop at a slightly different scale, sometimes mirrored or cut by a sheet's edge."""
    source = min(round(side * np.exp(rng.normal(0, 0.14))), *edition.labels.shape)
    y, x = (rng.integers(extent - source + 1) for extent in edition.labels.shape)
    if critic and rng.random() < 0.75 and (wrong := [*critic(edition).false_boxes, *critic(edition).missed.values()]):
        centre = wrong[rng.integers(len(wrong))].reshape(2, 2).mean(axis=0)[::-1]
        y, x = np.clip(centre - source * rng.uniform(0.3, 0.7, 2), 0, np.array(edition.labels.shape) - source).astype(
            int
        )
    image: NDArray[Any]
    image, labels = edition.image[y : y + source, x : x + source], edition.labels[y : y + source, x : x + source].copy()
    if rng.random() < 0.3:
        turns = int(rng.integers(4))
        image, labels = np.rot90(image[::-1], turns), np.rot90(labels[::-1], turns)
    image = cv2.convertScaleAbs(image, alpha=rng.uniform(0.8, 1.1), beta=rng.uniform(0, 20))
    if rng.random() < 0.12:
        beyond = np.rot90(np.indices(labels.shape)[0] < rng.integers(source // 2), int(rng.integers(4)))
        image[beyond], labels[beyond] = PAPER, 0
    image = cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC)
    return image, np.array(list(true_boxes(labels).values()), np.float32).reshape(-1, 4) * np.float32(side / source)
