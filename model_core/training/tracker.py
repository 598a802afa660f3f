"""Adapt SAM2: LoRA on the encoder's Q and V, with the memory modules and the decoder trained."""

import numpy as np
import torch
from numpy.random import Generator
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from model_core.device import device_of, fastest_precision
from model_core.sam.network import Prediction, TrackerNetwork
from model_core.sam.windows import Follower
from model_core.training.clips import batches
from model_core.training.loop import Course, fit
from model_core.training.mistakes import Critic
from model_core.training.supply import Supply


def make_trainable(network: TrackerNetwork, lora_rank: int) -> None:
    """Alpha equals the rank, so a weight's update is just B·A, which is how loading merges it."""
    inject_adapter_in_model(LoraConfig(r=lora_rank, lora_alpha=lora_rank, target_modules=network.LORA_TARGETS), network)
    for name, weight in network.named_parameters():
        weight.requires_grad_("lora_" in name or name.startswith(network.TUNED))


def train_tracker(
    network: TrackerNetwork, supply: Supply, rng: Generator, course: Course, critic: Critic | None = None
) -> None:
    device, source = device_of(network), batches(rng, supply, critic)
    # On a CPU the fused kernel's backward pass is ten times slower on sequences this short.
    attention = [SDPBackend.MATH] + [SDPBackend.EFFICIENT_ATTENTION] * (device.type == "cuda")

    def loss_of_next_batch() -> Tensor:
        images, masks, boxes = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*next(source), strict=True))
        length = images.shape[1] if rng.random() < 0.5 else 2
        with fastest_precision(device), sdpa_kernel(attention):
            follower = Follower(network, boxes)
            seen = [follower.step(network.encode(images[:, n])) for n in range(length)]
        return torch.stack([_loss(prediction, masks[:, n].float()) for n, prediction in enumerate(seen)]).mean()

    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    groups = [
        {"params": [weight for name, weight in named.items() if "lora_" in name], "lr": 3e-3},
        {"params": [weight for name, weight in named.items() if "lora_" not in name], "lr": 3e-4},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=1e-4, fused=True)
    fit(loss_of_next_batch, [optimiser], course)


def _loss(seen: Prediction, truth: Tensor) -> Tensor:
    """Presence for every clip, and the mask where there is one, weighted alike for huts and halls."""
    area = truth.sum(dim=(1, 2))
    present = (area > 0).float()
    soft = seen.masks.sigmoid()
    dice = 1 - (2 * (soft * truth).sum(dim=(1, 2)) + 1) / (soft.sum(dim=(1, 2)) + area + 1)
    pixels = cross_entropy(seen.masks, truth, reduction="none").sum(dim=(1, 2)) / (area + 60)
    return ((dice + pixels.clamp(max=20)) * present).mean() + 0.7 * cross_entropy(seen.presence, present)
