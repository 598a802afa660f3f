"""A small network that finds where an edition could not show a building: under tint, lettering or damage."""

from dataclasses import dataclass, field
from itertools import product
from math import ceil, floor
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from model_core.device import device_of, fastest_precision, freeze
from model_core.footprint import Box
from model_core.frame import Frame
from model_core.layers.ink import InkNetwork
from model_core.paper import VEILS, Colour, on_standard_paper
from model_core.tensors import read_tensors

REDUCTION = 2  # It sees maps at half the size that the detector does.
_TILE_PX, _CONTEXT_PX = 64, 24


def new_veil_network() -> InkNetwork:
    network = InkNetwork(outputs=len(VEILS))
    network.to(memory_format=torch.channels_last)
    return network


def load_veil_network(weights: Path, device: torch.device) -> InkNetwork:
    network = new_veil_network()
    network.load_state_dict(read_tensors(weights))
    freeze(network, device)
    return network


@dataclass(frozen=True, eq=False)
class Veils:
    """Of one edition. Tiles hang on the global grid, and are worked out when they are first asked for."""

    network: InkNetwork
    frame: Frame
    _tiles: dict[tuple[int, int, float, Colour], NDArray[np.float32]] = field(default_factory=dict)

    def over(self, box: Box) -> dict[str, float]:
        """The share of a box, in the frame's pixels, that each kind of veil covers."""
        part, paper = self.frame.part_at(box), self.frame.print_at(box).paper
        zoom = part.symbol_zoom / REDUCTION
        x0, y0, x1, y1 = *(floor(edge * zoom) for edge in box[:2]), *(ceil(edge * zoom) for edge in box[2:])
        total = np.zeros(len(VEILS))
        for top, left in product(range(y0 - y0 % _TILE_PX, y1, _TILE_PX), range(x0 - x0 % _TILE_PX, x1, _TILE_PX)):
            if (key := (left, top, zoom, paper)) not in self._tiles:
                self._tiles[key] = self._tile(part, paper, left, top)
            held = self._tiles[key][:, max(y0 - top, 0) : y1 - top, max(x0 - left, 0) : x1 - left]
            total += held.sum(axis=(1, 2))
        return dict(zip(VEILS, (total / ((x1 - x0) * (y1 - y0))).tolist(), strict=True))

    def _tile(self, part: Frame, paper: Colour, left: int, top: int) -> NDArray[np.float32]:
        side, device = _TILE_PX + 2 * _CONTEXT_PX, device_of(self.network)
        x, y = ((edge - _CONTEXT_PX) * REDUCTION for edge in (left, top))
        pixels = part.sample(x, y, side * REDUCTION, part.symbol_zoom)
        seen = on_standard_paper(cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA), paper)
        with torch.inference_mode(), fastest_precision(device):
            logits = self.network(torch.from_numpy(seen[None]).to(device))[0][0]
        return np.asarray(logits[:, _CONTEXT_PX:-_CONTEXT_PX, _CONTEXT_PX:-_CONTEXT_PX].sigmoid().cpu())
