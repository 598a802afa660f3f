"""Teach SAM2 one class of feature, with other labelled crops as its memory."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import avg_pool2d, mse_loss

from model_core.card import LAYER_FILE, SEEDS_FILE, ModelCard
from model_core.device import fastest_precision
from model_core.examples import Example
from model_core.layers.bank import MemoryBank, keys_of
from model_core.layers.network import REDUCTION, TILE_LEAD_PX, TILE_PX, LayerNetwork
from model_core.sam.base_weights import fetch_base_weights
from model_core.tensors import read_tensors, write_tensors
from model_core.training.adapt_sam import make_trainable, sam_optimiser, training_kernels
from model_core.training.layer import mask_loss, segmenter_learner, stacked
from model_core.training.layer_crops import UNKNOWN, LayerCrops
from model_core.training.loop import Learner, muon_and_adam

_BATCH_TILES = {"cpu": 2, "cuda": 4}
_INK_STEPS = 12  # For each of SAM2's, which costs five times as much.
_SEEDS = 12


class SamLayerTrainee:
    def __init__(
        self,
        card: ModelCard,
        examples: Sequence[Example],
        *,
        start: Path | None,
        rng: Generator,
        device: torch.device,
    ) -> None:
        self._rng, self._device, self._remembers = rng, device, bool(card.memory_layers)
        self._crops = LayerCrops(examples, card, rng)
        self._seeds = [self._crops.plain(TILE_LEAD_PX + TILE_PX) for _ in range(_SEEDS)]
        self._network = network = LayerNetwork(fetch_base_weights(), card.memory_layers, card.encoder_blocks)
        make_trainable(network, card.lora_rank)
        if start:
            network.load_state_dict(read_tensors(start / LAYER_FILE), strict=False)
        network.to(device).arbiter.train()
        sam_optimisers = [
            sam_optimiser(network, lora_rate=3e-3, rate=3e-4),
            *muon_and_adam(list(network.arbiter.parameters()), muon_rate=0.006, adam_rate=4e-3),
        ]
        self.learners = {
            "ink": segmenter_learner(network.ink, self._crops, mask_loss),
            "sam": Learner(network, self._sam_loss, sam_optimisers),
        }
        # The latest tiles, with their features as they were encoded then, so a memory costs no second pass.
        self._latest = deque(zip(*self._encoded_seeds(), strict=True), maxlen=_SEEDS)

    def step(self, pace: float) -> float:
        self._network.ink.train()
        losses = [self.learners["ink"].step(pace) for _ in range(_INK_STEPS)]
        self._network.ink.eval()
        self.learners["sam"].step(pace)
        return sum(losses) / len(losses)

    def export(self, folder: Path) -> None:
        write_tensors(folder / LAYER_FILE, self.learners["sam"].weights(), torch.float16)
        coarse, masks = self._encoded_seeds()
        with torch.no_grad(), fastest_precision(self._device):
            memories = self._network.memory_of(coarse, masks)
        write_tensors(folder / SEEDS_FILE, {"keys": keys_of(coarse), "memories": memories}, torch.float16)

    def _encoded_seeds(self) -> tuple[Tensor, Tensor]:
        images, truth = stacked(self._seeds, self._device, TILE_LEAD_PX)
        with torch.no_grad(), fastest_precision(self._device):
            return torch.cat([self._network.overview(part).coarse for part in images.split(4)]), _beliefs(truth)

    def _memories(self, keys: Tensor) -> list[Tensor]:
        coarse, masks = (torch.stack(part) for part in zip(*self._latest, strict=True))
        drawn = torch.stack(MemoryBank(keys_of(coarse), list(torch.arange(len(coarse)))).recall(keys, self._rng))
        chosen = coarse[drawn.flatten()].contiguous(memory_format=torch.channels_last)
        return list(self._network.memory_of(chosen, masks[drawn.flatten()]).split(len(keys)))

    def _sam_loss(self) -> Tensor:
        tiles = [self._crops.draw(TILE_LEAD_PX + TILE_PX) for _ in range(_BATCH_TILES[self._device.type])]
        images, truth = stacked(tiles, self._device, TILE_LEAD_PX)
        with training_kernels(self._device):
            features = self._network.overview(images)
            memories = self._memories(keys_of(features.coarse)) if self._remembers else []
            seen = self._network.segment(images, features, memories)
        masks, known = (truth == 1).float(), (truth != UNKNOWN).float()
        self._latest.extend(zip(features.coarse.detach(), _beliefs(truth), strict=True))
        found = (seen.logits.detach() > 0) * known
        iou = ((found * masks).sum(dim=(1, 2, 3)) + 1) / (torch.maximum(found, masks).sum(dim=(1, 2, 3)) + 1)
        return (
            mask_loss(seen.logits, masks, known)
            + 0.4 * mask_loss(seen.draft, avg_pool2d(masks, 4 * REDUCTION), avg_pool2d(known, 4 * REDUCTION).floor())
            + 0.1 * mse_loss(seen.quality, iou)
        )


def _beliefs(truth: Tensor) -> Tensor:
    """A mask to remember, which takes no side on ground that was not labelled."""
    return torch.where(truth == UNKNOWN, 0.5, truth.float())
