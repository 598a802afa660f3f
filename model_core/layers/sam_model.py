"""MapSAM2's image mode, loaded for inference: overlapping tiles, each with memories of others."""

from math import ceil, floor
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.batches import batch_size
from model_core.card import LAYER_FILE, SEEDS_FILE, ModelCard
from model_core.device import fastest_precision, freeze
from model_core.footprint import OUTSIDE
from model_core.frame import Frame
from model_core.layers.bank import MemoryBank, keys_of
from model_core.layers.model import Bounds, Canvas, LayerModel
from model_core.layers.network import TILE_LEAD_PX, TILE_PX, LayerNetwork
from model_core.tensors import merge_lora, read_tensors

_STRIDE_PX = 368
_RIM_PX = 16  # Of a tile, where it sees too little to be asked.
_PHASE_PX = TILE_PX - _STRIDE_PX  # Tiles start this far before the origin, so that a small image needs just one.
_BATCH_TILES = {"cpu": 2, "cuda": 16}


class SamLayerModel(LayerModel):
    def __init__(self, folder: Path, base_weights: Path, device: torch.device) -> None:
        self.device, self.card = device, ModelCard.read(folder)
        self.network = LayerNetwork(base_weights, self.card.memory_layers, self.card.encoder_blocks)
        self.network.load_state_dict(merge_lora(self.network.state_dict(), read_tensors(folder / LAYER_FILE)))
        freeze(self.network, device)
        self.seeds = read_tensors(folder / SEEDS_FILE)

    def new_bank(self) -> MemoryBank:
        return MemoryBank(self.seeds["keys"].float(), list(self.seeds["memories"].to(self.device).float()))

    def canvas(self, frame: Frame, bounds: Bounds) -> Canvas:
        """Tiles hang on the global grid and fade into one another. Each call has a bank, seeded by its bounds."""
        bank, rng = self.new_bank(), np.random.default_rng([edge % 2**32 for edge in bounds])
        zoom = frame.symbol_zoom
        xs, ys = (_tile_edges(low * zoom, high * zoom) for low, high in (bounds[::2], bounds[1::2]))
        from_edge = np.minimum(np.arange(TILE_PX), np.arange(TILE_PX)[::-1]) + 0.5
        ramp = np.clip((from_edge - _RIM_PX) / (TILE_PX - _STRIDE_PX - 2 * _RIM_PX), 0, 1)
        fade = np.outer(ramp, ramp).astype(np.float32)
        blend = np.zeros([(len(steps) - 1) * _STRIDE_PX + TILE_PX for steps in (ys, xs)], np.float32)
        for row, y in enumerate(ys):
            corners = [(x - TILE_LEAD_PX, y - TILE_LEAD_PX) for x in xs]
            tiles = np.stack([frame.sample(*corner, TILE_PX + TILE_LEAD_PX, zoom) for corner in corners])
            for column, logits in enumerate(self._row(tiles, bank, rng)):
                blend[row * _STRIDE_PX :, column * _STRIDE_PX :][:TILE_PX, :TILE_PX] += fade * logits
        return Canvas(blend, xs[0], ys[0])

    @torch.inference_mode()
    def _row(self, tiles: NDArray[np.uint8], bank: MemoryBank, rng: Generator) -> NDArray[np.float32]:
        """The bank takes in a row of tiles once all are done, so that the batch size changes nothing."""
        logits = np.full((len(tiles), TILE_PX, TILE_PX), OUTSIDE, np.float32)
        printed, size = np.flatnonzero(np.ptp(tiles, axis=(1, 2, 3))), batch_size(_BATCH_TILES[self.device.type])
        offers: list[tuple[torch.Tensor, torch.Tensor, float]] = []
        for start in range(0, len(printed), size):
            images = torch.from_numpy(tiles[batch := printed[start : start + size]]).to(self.device)
            with fastest_precision(self.device):
                features = self.network.overview(images)
                keys = keys_of(features.coarse)
                seen = self.network.segment(images, features, bank.recall(keys, rng) if self.card.memory_layers else [])
                if self.card.memory_layers:
                    memories = self.network.memory_of(features.coarse, seen.logits.sigmoid()).float()
                    offers += zip(keys, memories, seen.quality.tolist(), strict=True)
            logits[batch] = seen.logits[:, 0].clamp(OUTSIDE, -OUTSIDE).cpu().numpy()
        for offer in offers:
            bank.offer(*offer)
        return logits


def _tile_edges(low: float, high: float) -> range:
    """Where the tiles start that have a say on model pixels from `low` to `high`, and on one more at each end."""
    first = (floor(low) - 1 + _PHASE_PX - (TILE_PX - _RIM_PX)) // _STRIDE_PX + 1
    return range(first * _STRIDE_PX - _PHASE_PX, ceil(high) + 1 - _RIM_PX, _STRIDE_PX)
