"""A small U-Net on the ink itself. It draws edges and thin lines, which attention blurs."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle, pixel_unshuffle

from model_core.frame import PAPER

FEATURE_WIDTH = 64


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs, momentum=0.03), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(convolution(width, width), convolution(width, width))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.as_tensor(maps + super().forward(maps))


def ink_density(images: Tensor) -> Tensor:
    """From RGB bytes `(n, h, w, 3)`: -1 for white and 3 for black."""
    return images.to(torch.float32, copy=True).mul_(-4 / PAPER).add_(3).permute(0, 3, 1, 2)


def doubled(maps: Tensor) -> Tensor:
    return interpolate(maps, scale_factor=2)


def joined(*maps: Tensor) -> Tensor:
    """Along the channels, which stay last in memory."""
    return torch.cat([m.to(maps[0].dtype).permute(0, 2, 3, 1) for m in maps], dim=3).permute(0, 3, 1, 2)


class InkNetwork(nn.Module):
    def __init__(self, outputs: int = 1) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                convolution(12, 32),
                nn.Sequential(convolution(32, 48, stride=2), Residual(48)),
                nn.Sequential(convolution(48, 80, stride=2), Residual(80)),
                nn.Sequential(convolution(80, 96, stride=2), Residual(96), Residual(96)),
            ]
        )
        self.up8 = nn.Sequential(convolution(80 + 96, FEATURE_WIDTH, 1), Residual(FEATURE_WIDTH))
        self.up4 = nn.Sequential(convolution(48 + FEATURE_WIDTH, 48, 1), convolution(48, 32))
        self.up2 = nn.Sequential(convolution(32 + 32, 16, 1), nn.Conv2d(16, 4 * outputs, 3, padding=1))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From RGB bytes `(n, h, w, 3)`: a logit for each output and pixel, and features at stride 8."""
        levels = [joined(pixel_unshuffle(ink_density(images), 2))]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        features = self.up8(joined(levels[3], doubled(levels[4])))
        maps = self.up4(joined(levels[2], doubled(features)))
        return pixel_shuffle(self.up2(joined(levels[1], doubled(maps))).float(), 2), features
