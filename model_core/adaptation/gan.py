"""The generator and the discriminator that all three translators share. Images run from -1 to 1.

Both are told the edition, so one translator serves them all. Neither normalises, so a whole sample is translated
just as a training tile is.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, relu

from model_core.layers.ink import doubled, joined


class Generator(nn.Module):
    """The ResNet of CycleGAN and CUT. It gives the difference from its input, and so starts as a copy."""

    def __init__(self, width: int, blocks: int, editions: int) -> None:
        super().__init__()
        wide = 4 * width
        self.widths = [3, width, 2 * width, wide, wide]  # Of `levels`.
        self.first = nn.Conv2d(3, width, 5, padding=2, padding_mode="replicate")
        self.down = nn.ModuleList(nn.Conv2d(a, 2 * a, 3, 2, 1) for a in (width, 2 * width))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(wide, wide, 3, padding=1), nn.ReLU(), nn.Conv2d(wide, wide, 3, padding=1))
            for _ in range(blocks)
        )
        self.up = nn.ModuleList(nn.Conv2d(3 * a, a, 3, padding=1) for a in (2 * width, width))
        self.styles = nn.ModuleList(nn.Embedding(editions, size) for size in (wide, width))
        self.grain = nn.Parameter(torch.full((width, 1, 1), 0.02))
        self.last = nn.Conv2d(width, 3, 3, padding=1, padding_mode="replicate")
        for weight in (*self.last.parameters(), *self.styles.parameters()):
            nn.init.zeros_(weight)

    def levels(self, images: Tensor) -> list[Tensor]:
        """The five that PatchNCE compares."""
        levels = [images, relu(self.first(images))]
        for stage in self.down:
            levels.append(relu(stage(levels[-1])))
        return [*levels, self._through(levels[-1], slice(len(self.blocks) // 2))]

    def forward(self, images: Tensor, editions: Tensor) -> tuple[Tensor, list[Tensor]]:
        levels = self.levels(images)
        coarse, fine = (style(editions)[..., None, None] for style in self.styles)
        maps = self._through(levels[-1] + coarse, slice(len(self.blocks) // 2, None))
        maps = relu(self.up[0](joined(levels[2], doubled(maps))))
        maps = self.up[1](joined(levels[1], doubled(maps)))
        maps = relu(maps + fine + self.grain * torch.randn_like(maps[:, :1]))
        return images + self.last(maps).float(), levels

    def _through(self, maps: Tensor, blocks: slice) -> Tensor:
        for block in list(self.blocks)[blocks]:
            maps = maps + block(maps)
        return maps


class Discriminator(nn.Module):
    """A PatchGAN with an output for each edition."""

    def __init__(self, inputs: int, width: int, editions: int) -> None:
        super().__init__()
        widths = [inputs, width, 2 * width, 4 * width]
        self.stages = nn.ModuleList(nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(widths))
        self.last = nn.Conv2d(widths[-1], editions, 3, padding=1)

    def forward(self, images: Tensor, editions: Tensor) -> Tensor:
        for stage in self.stages:
            images = leaky_relu(stage(images), 0.2)
        return torch.as_tensor(self.last(images)[torch.arange(len(images)), editions].float())
