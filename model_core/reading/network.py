"""The reader: a small U-Net that says what every pixel of a map is."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle

from model_core.layers.ink import Residual, convolution, doubled, ink_density
from model_core.paper import GROUNDS

STRIDE = 32  # An image's sides are a multiple of this.


class Maps(NamedTuple):
    """What the reader makes of a batch of images. All are logits but the last."""

    building: Tensor  # (n, h, w)
    gap: Tensor  # (n, h, w): between two buildings that touch or nearly do.
    score: Tensor  # (n, h / 2, w / 2): that the shape outlined here is a building at all.
    ground: Tensor  # (n, GROUNDS, h / 8, w / 8)
    # (n, 2, h / 32, w / 32): log2 of the zoom that would bring the symbols to their usual size, and of its error.
    zoom: Tensor


class Reader(nn.Module):
    """Most of its weights work on coarse levels, where they cost little and see far."""

    def __init__(self) -> None:
        super().__init__()
        self.down2 = convolution(12, 32)
        self.down4 = nn.Sequential(convolution(32, 48, stride=2), convolution(48, 48))
        self.down8 = nn.Sequential(convolution(48, 96, stride=2), Residual(96))
        self.down16 = nn.Sequential(convolution(96, 128, stride=2), Residual(128))
        self.down32 = nn.Sequential(convolution(128, 160, stride=2), Residual(160))
        self.from32, self.up16 = convolution(160, 128, 1), convolution(128, 128)
        self.from16, self.up8 = convolution(128, 96, 1), convolution(96, 96)
        self.from8, self.up4 = convolution(96, 48, 1), convolution(48, 48)
        self.from4, self.up2 = convolution(48, 32, 1), convolution(32, 16, 1)
        self.pixels = nn.Conv2d(16, 9, 3, padding=1)
        self.ground = nn.Conv2d(96, len(GROUNDS), 1)
        self.zoom = nn.Conv2d(160, 2, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Maps:
        """From RGB bytes `(n, h, w, 3)`."""
        at2 = self.down2(ink_density(_folded(images)))
        at4 = self.down4(at2)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        at32 = self.down32(at16)
        at16 = self.up16(doubled(self.from32(at32)).add_(at16))
        at8 = self.up8(doubled(self.from16(at16)).add_(at8))
        at4 = self.up4(doubled(self.from8(at8)).add_(at4))
        fine = self.pixels(self.up2(doubled(self.from4(at4)).add_(at2)))
        return Maps(
            _unfolded(fine[:, :4]),
            _unfolded(fine[:, 4:8]),
            fine[:, 8].float(),
            self.ground(at8).float(),
            self.zoom(at32).float(),
        )


def _folded(images: Tensor) -> Tensor:
    """Each 2 × 2 pixels as the 12 channels of one. Moving pairs of bytes is far faster than `pixel_unshuffle`."""
    count, height, width, _ = images.shape
    cells = images.reshape(count, height // 2, 2, width // 2, 6).view(torch.int16).transpose(2, 3)
    return cells.reshape(count, height // 2, width // 2, 6).view(torch.uint8)


def _unfolded(maps: Tensor) -> Tensor:
    """From four channels `(n, 4, h, w)` to one of `(n, 2h, 2w)`."""
    return pixel_shuffle(maps.contiguous(), 2)[:, 0].float()
