"""Teach a convolutional network one class of feature."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from model_core.card import LAYER_FILE, ModelCard
from model_core.device import device_of, fastest_precision
from model_core.examples import Example
from model_core.layers.ink import InkNetwork
from model_core.layers.segmenters import new_segmenter
from model_core.tensors import read_tensors, write_tensors
from model_core.training.layer_crops import UNKNOWN, Crop, LayerCrops
from model_core.training.loop import Learner, muon_and_adam

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]  # Of logits, masks, and where those are known.
_BATCH_CROPS = {"cpu": 6, "cuda": 16}  # Crops are drawn by one thread, which a GPU would wait for.
_CROP_PX, _LIBRARY_CROP_PX = 176, {"cpu": 128, "cuda": 256}
_BATCHES_A_STEP = 12


class LayerTrainee:
    def __init__(
        self, card: ModelCard, examples: Sequence[Example], *, start: Path | None, rng: Generator, device: torch.device
    ) -> None:
        self.network, self.crops = new_segmenter(card), LayerCrops(examples, card, rng)
        if start:
            self.network.load_state_dict(read_tensors(start / LAYER_FILE))
        loss, self._batches = (mask_loss, _BATCHES_A_STEP) if card.segmenter == "small" else (_lovasz_loss, 1)
        self.learners = {"segmenter": segmenter_learner(self.network.to(device), self.crops, loss)}

    def step(self, pace: float) -> float:
        self.network.train()
        return sum(self.learners["segmenter"].step(pace) for _ in range(self._batches)) / self._batches

    def export(self, folder: Path) -> None:
        write_tensors(folder / LAYER_FILE, self.network.state_dict())


def segmenter_learner(network: nn.Module, crops: LayerCrops, loss: Loss) -> Learner:
    device, weights, is_small = device_of(network), list(network.parameters()), isinstance(network, InkNetwork)
    side = _CROP_PX if is_small else _LIBRARY_CROP_PX[device.type]

    def loss_of_next_batch() -> Tensor:
        images, truth = stacked([crops.draw(side) for _ in range(_BATCH_CROPS[device.type])], device)
        with fastest_precision(device):
            logits, _ = network(images)
        return loss(logits, (truth == 1).float(), (truth != UNKNOWN).float())

    if is_small:
        return Learner(network, loss_of_next_batch, muon_and_adam(weights, muon_rate=0.012, adam_rate=4e-3))
    return Learner(network, loss_of_next_batch, [torch.optim.Adam(weights, 1e-3, fused=True)])


def stacked(crops: Sequence[Crop], device: torch.device, lead: int = 0) -> tuple[Tensor, Tensor]:
    images, truth = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*crops, strict=True))
    return images, truth[:, None, lead:, lead:]


def mask_loss(logits: Tensor, masks: Tensor, known: Tensor) -> Tensor:
    """Cross entropy, and Dice over the whole batch, on labelled ground alone."""
    soft, masks, slack = logits.sigmoid() * known, masks * known, 0.002 * known.numel()
    dice = 1 - (2 * (soft * masks).sum() + slack) / (soft.sum() + masks.sum() + slack)
    return (cross_entropy(logits, masks, reduction="none") * known).sum() / known.sum().clamp(min=1) + dice


def _lovasz_loss(logits: Tensor, masks: Tensor, known: Tensor) -> Tensor:
    """Lovász-Softmax over the feature and the background."""
    from segmentation_models_pytorch.losses import LovaszLoss

    truth = torch.where(known > 0, masks, UNKNOWN)[:, 0].long()
    return torch.as_tensor(LovaszLoss("multiclass", ignore_index=UNKNOWN)(torch.cat([-logits, logits], 1) / 2, truth))
