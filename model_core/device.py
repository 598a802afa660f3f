"""Where and in what precision the networks run."""

import ctypes
import logging
import platform
import re
from functools import cache
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
_log = logging.getLogger(__name__)


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native. Emulated, it is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The older torch of some GPU images cannot say, and gets fp32.
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fastest_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def keep_freed_memory() -> None:
    """Or glibc hands every large tensor back to the system, and a fifth of a forward pass is spent on page faults."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((_M_MMAP_THRESHOLD, 32 * 2**20), (_M_TRIM_THRESHOLD, 256 * 2**20)):
            ctypes.CDLL(None).mallopt(setting, size)


def pick_device() -> torch.device:
    """The first GPU that this build of torch can run on, or else the processor."""
    faults = gpu_faults()
    if None not in faults:
        for fault in faults:
            _warn_once(f"{fault} The processor is used.")
        return torch.device("cpu")
    if first := faults.index(None):
        torch.cuda.set_device(first)
    return torch.device(f"cuda:{first}" if first else "cuda")


def gpu_faults() -> list[str | None]:
    """For each GPU that torch sees, why it cannot be used, or None. Torch calls CUDA available on any card."""
    return [_fault(index) for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]


def _fault(index: int) -> str | None:
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # A build for AMD's cards names them otherwise.
        return None
    card = torch.cuda.get_device_capability(index)
    # Compiled code (sm) runs on later cards of its generation, and source (compute) on all later cards.
    for kind, major, minor in builds:
        if (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0]):
            return None
    return (
        f"GPU {index} has compute capability {card[0]}.{card[1]}, for which PyTorch {torch.__version__} has no code. "
        "To use it, install a build that has, from pytorch.org."
    )


@cache
def _warn_once(message: str) -> None:
    _log.warning(message)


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
