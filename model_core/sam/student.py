"""The distilled tracker: a small convolutional encoder in the place of Hiera, under SAM2's memory and decoder."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_unshuffle

from model_core.card import ModelCard
from model_core.layers.ink import Residual, convolution, doubled, ink_density, joined
from model_core.sam.base_weights import fetch_base_weights
from model_core.sam.network import Features, Sam2, SamHeads, SlimHeads


class _Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down2 = nn.Sequential(convolution(12, 32), convolution(32, 32))
        self.down4 = nn.Sequential(convolution(32, 64, stride=2), convolution(64, 64))
        self.down8 = nn.Sequential(convolution(64, 96, stride=2), Residual(96))
        self.up4 = convolution(64 + 96, 64, 1)
        self.fine, self.middle, self.coarse = nn.Conv2d(32 + 64, 32, 1), nn.Conv2d(64, 64, 1), nn.Conv2d(96, 256, 1)

    def forward(self, images: Tensor) -> Features:
        fine = self.down2(joined(pixel_unshuffle(ink_density(images), 2)))
        coarse = self.down8(middle := self.down4(fine))
        middle = self.up4(joined(middle, doubled(coarse)))
        return Features(self.fine(joined(fine, doubled(middle))), self.middle(middle), self.coarse(coarse))


class Student(SlimHeads):
    """It sees the map's own pixels, and gives features as fine as Hiera's of a map that is enlarged twice."""

    ENLARGEMENT, LEAD_PX = 1, 0

    def __init__(self, memory_layers: int) -> None:
        super().__init__(memory_layers)
        self.encoder = _Encoder()
        self.encoder.to(memory_format=torch.channels_last)
        self.eval()

    def encode(self, images: Tensor) -> Features:
        return Features(*self.encoder(images))


def new_tracker(card: ModelCard, base_weights: Path | None = None) -> SamHeads:
    if card.distilled:
        return Student(card.memory_layers)
    return Sam2(base_weights or fetch_base_weights(), card.memory_layers)
