"""The linker: a small network that looks for a remembered building in another edition."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pixel_shuffle

from model_core.layers.ink import Residual, convolution, doubled, joined
from model_core.linking.windows import BANK_SLOTS, CELLS
from model_core.measurements import FINDINGS

_WIDTH, _HEADS = 48, 4
_NEIGHBOURHOOD_CELLS = 14  # The spread of the weight that a pattern gives to what lies round its building.


class Answers(NamedTuple):
    """All are logits."""

    finding: Tensor  # (n, FINDINGS)
    real: Tensor  # (n,): that the bank's first sighting is a building, whole and alone.
    mask: Tensor  # (n, CELLS, CELLS): where the building is in the edition's window, if it is there.


class Linker(nn.Module):
    """Each memory is laid over the edition's window, and every cell attends to the memories that serve it best."""

    def __init__(self) -> None:
        super().__init__()
        self.compare = nn.Sequential(convolution(4 * (4 + 5), 32, 1), convolution(32, _WIDTH, stride=2))
        self.attention = nn.Conv2d(_WIDTH, _HEADS, 1)
        self.slots = nn.Parameter(torch.zeros(BANK_SLOTS, _WIDTH, 1, 1))
        self.fits = convolution(3, 16, stride=2)
        self.down4 = nn.Sequential(convolution(2 * _WIDTH + 16, _WIDTH, 1), convolution(_WIDTH, _WIDTH))
        self.down8 = nn.Sequential(convolution(_WIDTH, 80, stride=2), Residual(80))
        self.down16 = nn.Sequential(convolution(80, 128, stride=2), Residual(128))
        self.from16, self.up8 = convolution(128, 80, 1), convolution(80, 80)
        self.from8, self.up4 = convolution(80, _WIDTH, 1), convolution(_WIDTH, 32)
        self.mask = nn.Conv2d(32, 16, 1)
        self.verdict = nn.Sequential(
            nn.Linear(128 * (CELLS // 16) ** 2 + 32, 128), nn.ReLU(inplace=True), nn.Linear(128, len(FINDINGS) + 1)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, windows: Tensor, banks: Tensor) -> Answers:
        """From the bytes `(n, CELLS, CELLS, 4)` and `(n, slots, CELLS, CELLS, 5)` of `Question.inputs`."""
        count, slots = banks.shape[:2]
        asker, slot = (banks[:, :, ::8, ::8, :3].flatten(2).amax(2) > 0).T.nonzero().T.flip(0)  # First slots first.
        pairs = _folded(windows[asker], banks[asker, slot])
        memories = self.compare(pairs.to(self.mask.weight.dtype).div_(64).sub_(2).permute(0, 3, 1, 2))
        at4 = joined(*self._recalled(memories, asker, slot, count, slots), self.fits(_pattern_fits(pairs[:count])))
        at4 = self.down4(at4)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        at8 = self.up8(doubled(self.from16(at16)).add_(at8))
        at4 = self.up4(doubled(self.from8(at8)).add_(at4))
        mask = self.mask(at4)
        # The verdict also sees what lies where the building is thought to be.
        there = (at4.flatten(2) * mask.mean(1, keepdim=True).flatten(2).softmax(2)).sum(2)
        verdict = self.verdict(torch.cat([at16.flatten(1), there.to(at16.dtype)], dim=1)).float()
        return Answers(verdict[:, :-1], verdict[:, -1], pixel_shuffle(mask.contiguous(), 4)[:, 0].float())

    def _recalled(self, memories: Tensor, asker: Tensor, slot: Tensor, count: int, slots: int) -> tuple[Tensor, Tensor]:
        """For each question: its first memory, and what its cells draw from all of them."""
        scores = self.attention(memories).permute(0, 2, 3, 1)
        memories = (memories + self.slots[slot].to(memories.dtype)).permute(0, 2, 3, 1)
        first = recalled = memories[:count]
        if len(memories) > count:
            table = scores.new_full((count, slots, *scores.shape[1:]), -1e4).index_put((asker, slot), scores)
            weights = table.softmax(1)[asker, slot].to(memories.dtype)
            drawn = (memories.unflatten(3, (_HEADS, -1)) * weights[..., None]).flatten(3)
            recalled = torch.zeros_like(first).index_add(0, asker, drawn)
        return first.permute(0, 3, 1, 2), recalled.permute(0, 3, 1, 2)


def _folded(windows: Tensor, memories: Tensor) -> Tensor:
    """Each 2 × 2 cells of the two as the 36 channels of one. Moving pairs of bytes is faster than single ones."""
    pairs = torch.cat([windows, memories], dim=-1).view(-1, CELLS // 2, 2, CELLS // 2, 18)
    return pairs.view(torch.int16).transpose(2, 3).flatten(3).view(torch.uint8)


@torch.no_grad()
def _pattern_fits(pairs: Tensor) -> Tensor:
    """For each place that the building may have moved to: how well its neighbours, its roads and itself fit there.

    These are cosines times 4, `(n, 3, CELLS / 2, CELLS / 2)`.
    """
    side, cells = CELLS // 2, pairs.unflatten(3, (4, 9)).permute(3, 4, 0, 1, 2).contiguous().sum(0, dtype=torch.int16)
    ink, remembered_ink = ((0.8 - cells[first : first + 3].sum(0) / (12 * 255)).clamp(0) for first in (0, 4))
    built, remembered, own = cells[[3, 7, 8]] / (4 * 255)
    reach = (torch.arange(side, device=pairs.device) - (side - 1) / 2) * 2 / _NEIGHBOURHOOD_CELLS
    wide = torch.exp(-(reach**2 + reach[:, None] ** 2) / 2)
    weights = torch.stack([wide, wide, wide**4])
    patterns, images = torch.stack([remembered, remembered_ink, own], dim=1), torch.stack([built, ink, built], dim=1)

    def slid(pattern: Tensor, image: Tensor) -> Tensor:
        size = (side * 3 // 2,) * 2
        spectrum = torch.fft.rfft2(image, size) * torch.fft.rfft2(pattern, size).conj()
        return torch.fft.irfft2(spectrum, size).roll((side // 2,) * 2, (-2, -1))[..., :side, :side]

    energy = (weights * patterns**2).sum((2, 3), keepdim=True) * slid(weights, images**2)
    return 4 * slid(weights * patterns, images) / (energy.clamp(0) + 0.1).sqrt()
