"""Weights on disk. The format is safetensors, so that loading a model runs no code from it."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor


def read_tensors(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file  # Not needed to import the inference path.

    return load_file(path)


def read_note(path: Path) -> str:
    from safetensors import safe_open

    return str(safe_open(path, "numpy").metadata()["note"])


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], dtype: torch.dtype = torch.float32, note: str = ""
) -> None:
    from safetensors.torch import save

    cast = {name: t.detach().to("cpu", dtype if t.is_floating_point() else t.dtype) for name, t in tensors.items()}
    draft = path.with_suffix(".draft")
    draft.write_bytes(save({name: tensor.contiguous().clone() for name, tensor in cast.items()}, {"note": note}))
    draft.replace(path)


def merge_lora(base: dict[str, Tensor], tuned: dict[str, Tensor]) -> dict[str, Tensor]:
    """SAM2's weights with the tuned ones laid over them, and each LoRA pair added as B·A."""
    merged = dict(base)
    for name, tensor in tuned.items():
        layer, is_lora, _ = name.partition(".lora_A")
        if is_lora:
            up = tuned[name.replace("lora_A", "lora_B")]
            merged[f"{layer}.weight"] = base[f"{layer}.weight"] + up.float() @ tensor.float()
        elif "lora_B" not in name:
            merged[name] = tensor
    return merged
