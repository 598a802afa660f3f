"""Weights on disk. The format is safetensors, so that loading a model runs no code from it."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor


def read_tensors(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file  # Not needed to import the inference path.

    return load_file(path)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], dtype: torch.dtype) -> None:
    from safetensors.torch import save

    cast = {name: t.detach().to("cpu", dtype if t.is_floating_point() else t.dtype) for name, t in tensors.items()}
    draft = path.with_suffix(".draft")
    draft.write_bytes(save({name: tensor.contiguous() for name, tensor in cast.items()}))
    draft.replace(path)
