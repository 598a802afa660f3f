"""Where and in what precision the networks run."""

import torch
from torch import nn


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def fastest_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def pick_device(gpu: bool = True) -> torch.device:
    return torch.device("cuda" if gpu and torch.cuda.is_available() else "cpu")


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def freeze(network: nn.Module, device: torch.device) -> None:
    """Ready a network for inference, with its matrices already cast so that no call casts them."""
    network.eval().requires_grad_(False).to(device)
    if has_bf16(device):
        for module in network.modules():
            if isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                module.to(torch.bfloat16)
