"""The layer network: SAM2 with a memory of other tiles sees the context, and a small U-Net the detail."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from model_core.layers.ink import FEATURE_WIDTH, InkNetwork, Residual, convolution, doubled, joined
from model_core.sam.network import LEAD_PX, Features, Sam2

REDUCTION = 2  # SAM2 sees a tile at half size, where it is one attention window of Hiera's third stage.
TILE_PX = 224 * REDUCTION
TILE_LEAD_PX = LEAD_PX * REDUCTION


class Segmentation(NamedTuple):
    logits: Tensor  # (n, 1, h, w), a value for each pixel.
    draft: Tensor  # SAM2's own logits, at stride 8.
    quality: Tensor  # (n,): the decoder's estimate of the IoU.


class Arbiter(nn.Module):
    """Raises and lowers the U-Net's logits, from what both networks see."""

    def __init__(self) -> None:
        super().__init__()
        self.context = convolution(256, 48, 1)
        self.blend = nn.Sequential(convolution(48 + 32 + FEATURE_WIDTH + 2, 48, 1), Residual(48))
        self.out = nn.Conv2d(48, 1, 1)
        nn.init.zeros_(self.out.weight)

    def forward(self, logits: Tensor, ink: Tensor, features: Features, draft: Tensor) -> Tensor:
        opinions = avg_pool2d(logits.sigmoid(), 4 * REDUCTION), draft.detach().sigmoid()
        maps = joined(doubled(doubled(self.context(features.coarse))), features.fine, ink, *opinions)
        return logits + interpolate(self.out(self.blend(maps)).float(), logits.shape[2:], mode="bilinear")


class LayerNetwork(Sam2):
    TUNED = (*Sam2.TUNED, "ink", "arbiter")

    def __init__(self, base_weights: Path, memory_layers: int, blocks: int) -> None:
        super().__init__(base_weights, memory_layers, blocks)
        self.ink, self.arbiter = (part.to(memory_format=torch.channels_last) for part in (InkNetwork(), Arbiter()))

    def overview(self, tiles: Tensor) -> Features:
        """SAM2's features of RGB tiles `(n, h, w, 3)`, whose sides are `TILE_LEAD_PX + TILE_PX`."""
        return self.encode(avg_pool2d(tiles.permute(0, 3, 1, 2).float(), REDUCTION).permute(0, 2, 3, 1))

    def memory_of(self, coarse: Tensor, masks: Tensor) -> Tensor:
        return self.memorise(coarse, avg_pool2d(masks, REDUCTION))

    def segment(self, tiles: Tensor, features: Features, memories: list[Tensor]) -> Segmentation:
        """`memories` holds, for each recall, one entry for each tile."""
        with torch.no_grad():  # It learns apart, in many more and much cheaper steps.
            logits, ink = self.ink(tiles[:, TILE_LEAD_PX:, TILE_LEAD_PX:])
        embedding = self.attend(features.coarse, memories) if memories else self.unaided(features.coarse)
        seen = self.decode(features, embedding)
        logits = self.arbiter(logits, ink, features._replace(coarse=embedding), seen.masks)
        return Segmentation(logits, seen.masks, seen.quality)
