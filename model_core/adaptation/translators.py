"""CUT, CycleGAN and Pix2Pix. They differ only in what holds a translation to its source."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, l1_loss, max_pool2d, normalize, smooth_l1_loss

from model_core.adaptation.gan import Discriminator, Generator
from model_core.device import fastest_precision
from model_core.training.loop import Learner


class Size(NamedTuple):
    width: int
    blocks: int
    tile_px: int
    tiles: int  # In a batch.
    rate: float


SIZES = {"cpu": Size(16, 2, 48, 4, 8e-4), "cuda": Size(64, 9, 256, 4, 2e-4)}
_PATCHES, _TEMPERATURE = 128, 0.07
_CYCLE_WEIGHT, _PAIRED_WEIGHT, _KEEP_WEIGHT = 10, 100, 2


class Batch(NamedTuple):
    today: Tensor
    features: Tensor  # The vectors' mask on `today`.
    old: Tensor
    editions: Tensor  # Of `old`, and those that `today` is translated to.


class Translator(ABC):
    """With `keep`, the ink of the labelled features must come through."""

    PAIRED = False

    def __init__(self, draw: Callable[[], Batch], editions: int, keep: bool, device: torch.device) -> None:
        self._draw, self._keep, self._device, self._size = draw, keep, device, SIZES[device.type]
        self.generator = Generator(self._size.width, self._size.blocks, editions)
        self._makers = nn.ModuleList([self.generator])
        self._judges = nn.ModuleList([Discriminator(6 if self.PAIRED else 3, self._size.width, editions)])
        self._add_parts(editions)
        self._judged: list[tuple[nn.Module, Tensor, Tensor, Tensor]] = []
        self.learners = {
            "generators": self._learner(self._makers, self._maker_loss),
            "discriminators": self._learner(self._judges, self._judge_loss),
        }

    def step(self, pace: float) -> float:
        return sum(learner.step(pace) for learner in self.learners.values())

    @abstractmethod
    def _add_parts(self, editions: int) -> None: ...

    @abstractmethod
    def _loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """With the translation."""

    def _fooling(self, judge: nn.Module, made: Tensor, real: Tensor, editions: Tensor) -> Tensor:
        self._judged.append((judge, made.detach(), real, editions))
        return torch.as_tensor((judge(made, editions) - 1).square().mean())

    def _learner(self, networks: nn.Module, loss: Callable[[], Tensor]) -> Learner:
        networks.to(self._device).to(memory_format=torch.channels_last)
        optimiser = torch.optim.Adam(networks.parameters(), self._size.rate, betas=(0.5, 0.999), fused=True)
        return Learner(networks, loss, [optimiser])

    def _maker_loss(self) -> Tensor:
        batch, self._judged = self._draw(), []
        with fastest_precision(self._device):
            loss, made = self._loss(batch)
        return loss + _KEEP_WEIGHT * lost_ink(batch.today, made, batch.features) if self._keep else loss

    def _judge_loss(self) -> Tensor:
        self._judges.zero_grad()  # Of the generators' step.
        with fastest_precision(self._device):
            verdicts = [judge(torch.cat([made, real]), e.repeat(2)).chunk(2) for judge, made, real, e in self._judged]
        return torch.stack([made.square().mean() + (real - 1).square().mean() for made, real in verdicts]).sum() / 2


def lost_ink(source: Tensor, made: Tensor, features: Tensor) -> Tensor:
    """How far the pattern of light and dark on and around the features is lost or faded. Its colour is free."""
    near = max_pool2d(features, 5, 1, 2)
    area = near.sum(dim=(1, 2, 3), keepdim=True).clamp(min=1)
    greys = (image.mean(dim=1, keepdim=True) for image in (source, made))
    before, after = (near * (grey - (grey * near).sum(dim=(1, 2, 3), keepdim=True) / area) for grey in greys)
    power = before.square().sum() + 1e-3
    return 1 - (before * after).sum() / (power * torch.maximum(after.square().sum(), power)).sqrt()


class Cut(Translator):
    """PatchNCE, also on the translation of an old tile, which is its identity loss."""

    def _add_parts(self, editions: int) -> None:
        wide = 4 * self._size.width
        self._heads = nn.ModuleList(
            nn.Sequential(nn.Linear(width, wide), nn.ReLU(), nn.Linear(wide, wide)) for width in self.generator.widths
        )
        self._makers.append(self._heads)

    def _loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        both, levels = self.generator(torch.cat([batch.today, batch.old]), batch.editions.repeat(2))
        made, contrasts = both[: len(batch.today)], []
        for head, before, after in zip(self._heads, levels, self.generator.levels(both), strict=True):
            places = torch.randperm(before[0, 0].numel(), device=both.device)[:_PATCHES]
            keys, queries = (normalize(head(m.flatten(2)[..., places].mT).float(), dim=2) for m in (before, after))
            own = torch.arange(len(places), device=both.device).repeat(len(both))
            contrasts.append(cross_entropy((queries @ keys.detach().mT).float().flatten(0, 1) / _TEMPERATURE, own))
        return self._fooling(self._judges[0], made, batch.old, batch.editions) + torch.stack(contrasts).mean(), made


class CycleGan(Translator):
    def _add_parts(self, editions: int) -> None:
        self._makers.append(Generator(self._size.width, self._size.blocks, editions))
        self._judges.append(Discriminator(3, self._size.width, editions))

    def _loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        losses, made = [], []
        for way, (source, target) in enumerate([(batch.today, batch.old), (batch.old, batch.today)]):
            there = self._makers[way](source, batch.editions)[0]
            # Plain L1 has a kink at a perfect cycle, which would pin both generators to the copy that they start as.
            lost = smooth_l1_loss(self._makers[1 - way](there, batch.editions)[0], source, beta=0.2)
            losses.append(self._fooling(self._judges[way], there, target, batch.editions) + _CYCLE_WEIGHT * lost)
            made.append(there)
        return torch.stack(losses).sum(), made[0]


class Pix2Pix(Translator):
    PAIRED = True

    def _add_parts(self, editions: int) -> None:
        """It has no others."""

    def _loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        made = self.generator(batch.today, batch.editions)[0]
        fake, real = (torch.cat([batch.today, image], dim=1) for image in (made, batch.old))
        return self._fooling(self._judges[0], fake, real, batch.editions) + _PAIRED_WEIGHT * l1_loss(
            made, batch.old
        ), made


KINDS: dict[str, type[Translator]] = {"cut": Cut, "cyclegan": CycleGan, "pix2pix": Pix2Pix}
