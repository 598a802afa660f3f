"""Teach SAM2 to follow a building from a box through the editions."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from model_core.device import device_of
from model_core.sam.network import Prediction, Sam2, SamHeads
from model_core.sam.student import Student
from model_core.sam.windows import Follower
from model_core.training.adapt_sam import sam_optimiser, training_kernels
from model_core.training.clips import batches
from model_core.training.loop import Learner, muon_and_adam
from model_core.training.mistakes import Critic
from model_core.training.supply import Supply


def tracker_learner(network: SamHeads, supply: Supply, rng: Generator, critic: Critic | None) -> Learner:
    device, source = device_of(network), batches(network, rng, supply, critic)

    def loss_of_next_batch() -> Tensor:
        images, masks, boxes = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*next(source), strict=True))
        length = images.shape[1] if rng.random() < 0.5 else 2
        with training_kernels(device):
            follower, objects = Follower(network, network.encode(images[:, 0]), boxes), list(range(len(boxes)))
            seen = [
                follower.prompted,
                *(follower.recall(network.encode(images[:, n]), objects) for n in range(1, length)),
            ]
        return torch.stack([_loss(prediction, masks[:, n].float()) for n, prediction in enumerate(seen)]).mean()

    if isinstance(network, Sam2):
        return Learner(network, loss_of_next_batch, [sam_optimiser(network, lora_rate=3e-3, rate=3e-4)])
    assert isinstance(network, Student)
    heads = [weight for name, weight in network.named_parameters() if not name.startswith("encoder.")]
    optimisers = muon_and_adam(list(network.encoder.train().parameters()), muon_rate=0.004, adam_rate=1e-3)
    optimisers.append(torch.optim.AdamW(heads, 4e-4, betas=(0.9, 0.98), weight_decay=1e-4, fused=True))
    return Learner(network, loss_of_next_batch, optimisers)


def _loss(seen: Prediction, truth: Tensor) -> Tensor:
    """Presence for every clip, and the mask where there is one, weighted alike for huts and halls."""
    area = truth.sum(dim=(1, 2))
    present = (area > 0).float()
    soft = seen.masks.sigmoid()
    dice = 1 - (2 * (soft * truth).sum(dim=(1, 2)) + 1) / (soft.sum(dim=(1, 2)) + area + 1)
    pixels = cross_entropy(seen.masks, truth, reduction="none").sum(dim=(1, 2)) / (area + 60)
    return ((dice + pixels.clamp(max=20)) * present).mean() + 0.7 * cross_entropy(seen.presence, present)
