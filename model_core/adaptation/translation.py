"""The bridge paper's first stage: the contemporary map in the style of each old edition."""

import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from model_core.adaptation.material import Material, Pair, Sample
from model_core.adaptation.translators import KINDS, SIZES, Batch, Translator
from model_core.device import fastest_precision, pick_device
from model_core.frame import PAPER
from model_core.training.stint import Budget, Stint

log = logging.getLogger(__name__)
ENOUGH_STEPS = 10_000  # For a result to say anything of the method. The paper trains for far longer.
_ON_FEATURES = 0.5  # Of the tiles.
_MOST_PAIRS = 128


def translated(
    material: Material, method: str, keep: bool, layer: bool, rng: Generator, folder: Path, budget: Budget
) -> list[Pair]:
    device, kind = pick_device(), KINDS[method]
    old = [sample for sample in material.historical if sample.twin is not None or not kind.PAIRED]
    (chooser,) = rng.spawn(1)  # The same pairs, however many steps are left after an interruption.
    years, size = sorted({sample.year or 0 for sample in old}), SIZES[device.type]
    spots = {sample: _spots(sample) for sample in (*material.today, *old)}

    def tile(sample: Sample, *layers: Any) -> list[NDArray[Any]]:
        points = spots[sample][rng.random() < _ON_FEATURES]
        corner = points[rng.integers(len(points))] - (size.tile_px * rng.uniform(0.25, 0.75, 2)).astype(int)
        rows, columns = (
            (np.arange(size.tile_px) + np.clip(start, 0, max(extent - size.tile_px, 0))).clip(max=extent - 1)
            for start, extent in zip(corner, sample.mapped.shape, strict=True)
        )
        return [own[np.ix_(rows, columns)] for own in layers]

    def draw() -> Batch:
        tiles, chosen = [], [old[n] for n in rng.integers(len(old), size=size.tiles)]
        for sample in chosen:
            today = material.today[rng.integers(len(material.today))]
            if kind.PAIRED:
                tiles.append(tile(sample, sample.twin, sample.vectors, sample.image))
            else:
                tiles.append(tile(today, today.image, today.vectors) + tile(sample, sample.image))
        sources, vectors, targets = zip(*tiles, strict=True)
        features = torch.from_numpy(np.stack(vectors)[:, None] > 0).float().to(device)
        editions = torch.tensor([years.index(sample.year or 0) for sample in chosen], device=device)
        return Batch(_signed(sources, device), features, _signed(targets, device), editions)

    translator = kind(draw, len(years), keep, device)
    stint = Stint(translator, folder, budget)
    stint.train_until(1)
    stint.save()
    if stint.progress.step < ENOUGH_STEPS:
        log.warning(
            "%s had %d steps, too few to judge it by. It needs a GPU, or more --minutes.", method, stint.progress.step
        )
    wanted = list(product(material.today, range(len(years))))
    pairs = []
    for sample, edition in (wanted[number] for number in chooser.permutation(len(wanted))[:_MOST_PAIRS]):
        image = _in_style(translator, sample.image, edition, device)
        pairs.append(Pair(sample.image, sample.example(material.scale, layer, image=image, year=years[edition])))
    return pairs


def _in_style(translator: Translator, image: NDArray[np.uint8], edition: int, device: torch.device) -> NDArray[Any]:
    height, width = image.shape[:2]
    whole = np.pad(image, [(0, -height % 4), (0, -width % 4), (0, 0)], "edge")
    with torch.no_grad(), fastest_precision(device):
        made = translator.generator(_signed([whole], device), torch.tensor([edition], device=device))[0][0]
    levels = (made.permute(1, 2, 0)[:height, :width] + 1) * (PAPER / 2)
    return np.ascontiguousarray(levels.clamp(0, PAPER).byte().cpu())


def _spots(sample: Sample) -> list[NDArray[Any]]:
    """Rows and columns: anywhere on the map, and on its features if it has any."""
    anywhere, features = (np.argwhere(mask)[::37] for mask in (sample.mapped, sample.mapped & (sample.vectors > 0)))
    return [anywhere, features if len(features) else anywhere]


def _signed(images: Sequence[NDArray[np.uint8]], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(images)).to(device).permute(0, 3, 1, 2) * (2 / PAPER) - 1
