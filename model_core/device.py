"""Where and in what precision the networks run."""

import ctypes
import platform
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def fastest_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def keep_freed_memory() -> None:
    """Or glibc hands every large tensor back to the system, and a fifth of a forward pass is spent on page faults."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((_M_MMAP_THRESHOLD, 32 * 2**20), (_M_TRIM_THRESHOLD, 256 * 2**20)):
            ctypes.CDLL(None).mallopt(setting, size)


def pick_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def freeze(network: nn.Module, device: torch.device) -> None:
    """Ready a network for inference, with batch norms folded in and matrices cast, so that no call does either."""
    for block in [module for module in network.eval().modules() if isinstance(module, nn.Sequential)]:
        for place, (first, second) in enumerate(pairwise(list(block))):
            if isinstance(first, nn.Conv2d) and type(second) is nn.BatchNorm2d:
                block[place], block[place + 1] = fuse_conv_bn_eval(first, second), nn.Identity()
    network.requires_grad_(False).to(device)
    if has_bf16(device):
        for module in network.modules():
            if isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                module.to(torch.bfloat16)
