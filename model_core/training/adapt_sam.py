"""What training SAM2 takes, for buildings and layers alike: LoRA on the encoder's Q and V, the rest tuned whole."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from model_core.device import fastest_precision
from model_core.sam.network import Sam2


def make_trainable(network: Sam2, lora_rank: int) -> None:
    """Alpha equals the rank, so a weight's update is just B·A, which is how loading merges it. Rank 0 is no LoRA."""
    if lora_rank:
        from peft import LoraConfig, inject_adapter_in_model  # It takes seconds.

        lora = LoraConfig(r=lora_rank, lora_alpha=lora_rank, target_modules=network.LORA_TARGETS)
        inject_adapter_in_model(lora, network)
    for name, weight in network.named_parameters():
        weight.requires_grad_("lora_" in name or name.startswith(network.TUNED))


def sam_optimiser(network: Sam2, lora_rate: float, rate: float) -> torch.optim.Optimizer:
    named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    groups = [
        {"params": [weight for name, weight in named.items() if "lora_" in name], "lr": lora_rate},
        {"params": [weight for name, weight in named.items() if name.startswith(Sam2.TUNED)], "lr": rate},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=1e-4, fused=True)


@contextmanager
def training_kernels(device: torch.device) -> Iterator[None]:
    # On a CPU the fused attention kernel's backward pass is ten times slower on sequences this short.
    attention = [SDPBackend.MATH] + [SDPBackend.EFFICIENT_ATTENTION] * (device.type == "cuda")
    with fastest_precision(device), sdpa_kernel(attention):
        yield
