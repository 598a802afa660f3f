"""Ultralytics' Muon optimiser, made quick on processors that lack bf16."""

import torch
from torch import Tensor

from model_core.detector import muon
from model_core.device import has_bf16

MuSGD = muon.MuSGD
_in_bf16 = muon.zeropower_via_newtonschulz5


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps on each of a batch. In emulated bf16 they take longer than the network does."""
    if has_bf16(matrices.device):
        return torch.as_tensor(_in_bf16(matrices))
    if matrices.size(-2) > matrices.size(-1):
        return _orthogonalised(matrices.mT).mT
    scaled = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = scaled @ scaled.mT
        scaled = 3.4445 * scaled + (2.0315 * gram @ gram - 4.775 * gram) @ scaled
    return torch.as_tensor(scaled)


muon.zeropower_via_newtonschulz5 = _orthogonalised  # type: ignore[assignment]
