"""A small network that finds where an edition could not show a building: under tint, lettering or damage."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product
from math import ceil, floor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from model_core.batches import batch_size
from model_core.device import device_of, fastest_precision, freeze
from model_core.footprint import Box
from model_core.frame import Frame
from model_core.layers.ink import InkNetwork
from model_core.paper import VEILS, Colour, on_standard_paper
from model_core.tensors import read_tensors

REDUCTION = 2  # It sees maps at half the size that the detector does.
_TILE_PX, _CONTEXT_PX = 48, 16
_BATCH_TILES = {"cpu": 48, "cuda": 512}


def new_veil_network() -> InkNetwork:
    network = InkNetwork(outputs=len(VEILS))
    network.to(memory_format=torch.channels_last)
    return network


def load_veil_network(weights: Path, device: torch.device) -> InkNetwork:
    network = new_veil_network()
    network.load_state_dict(read_tensors(weights))
    freeze(network, device)
    return network


class _Tile(NamedTuple):
    part: Frame
    paper: Colour
    left: int
    top: int


@dataclass(frozen=True, eq=False)
class Veils:
    """Of one edition. Tiles hang on the global grid, and are worked out when they are first asked for."""

    network: InkNetwork
    frame: Frame
    _seen: dict[_Tile, NDArray[np.float32]] = field(default_factory=dict)

    def over(self, box: Box) -> dict[str, float]:
        """The share of a box, in the frame's pixels, that each kind of veil covers."""
        (x0, y0, x1, y1), tiles = self._under(box)
        self._work_out(tiles)
        parts = (self._seen[t][:, max(y0 - t.top, 0) : y1 - t.top, max(x0 - t.left, 0) : x1 - t.left] for t in tiles)
        total = np.asarray(sum(part.sum(axis=(1, 2)) for part in parts))
        return dict(zip(VEILS, (total / ((x1 - x0) * (y1 - y0))).tolist(), strict=True))

    def expect(self, boxes: Iterable[Box]) -> None:
        """Work out at once what these need, which is several times as fast."""
        self._work_out(tile for box in boxes for tile in self._under(box)[1])

    def _under(self, box: Box) -> tuple[tuple[int, ...], list[_Tile]]:
        part, paper = self.frame.part_at(box), self.frame.print_at(box).paper
        zoom = part.symbol_zoom / REDUCTION
        x0, y0, x1, y1 = *(floor(edge * zoom) for edge in box[:2]), *(ceil(edge * zoom) for edge in box[2:])
        corners = product(range(x0 - x0 % _TILE_PX, x1, _TILE_PX), range(y0 - y0 % _TILE_PX, y1, _TILE_PX))
        return (x0, y0, x1, y1), [_Tile(part, paper, *corner) for corner in corners]

    def _work_out(self, tiles: Iterable[_Tile]) -> None:
        left = [tile for tile in dict.fromkeys(tiles) if tile not in self._seen]
        while left:
            device = device_of(self.network)
            batch, left = left[: (size := batch_size(_BATCH_TILES[device.type]))], left[size:]
            with torch.inference_mode(), fastest_precision(device):
                logits = self.network(torch.from_numpy(np.stack([_pixels(tile) for tile in batch])).to(device))[0]
            shares = logits[..., _CONTEXT_PX:-_CONTEXT_PX, _CONTEXT_PX:-_CONTEXT_PX].sigmoid().contiguous()
            self._seen.update(zip(batch, shares.cpu().numpy(), strict=True))


def _pixels(tile: _Tile) -> NDArray[np.uint8]:
    side, (x, y) = _TILE_PX + 2 * _CONTEXT_PX, ((edge - _CONTEXT_PX) * REDUCTION for edge in (tile.left, tile.top))
    pixels = tile.part.sample(x, y, side * REDUCTION, tile.part.symbol_zoom)
    return on_standard_paper(cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA), tile.paper)
