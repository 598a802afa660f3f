"""The small windows in which buildings are tracked, and one batch's pass through the editions.

Lengths are model pixels: those of a scan at the resolution that the model was trained for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from model_core.device import device_of
from model_core.frame import Frame
from model_core.sam.network import Features, Prediction, SamHeads

CELL_PX = 16
WINDOW_CELLS = (3, 4, 6, 8, 12)
_MARGIN_PX = 6  # Room for an extension, and for what alignment leaves.


@dataclass(frozen=True)
class Window:
    """A square of whole cells of the global grid."""

    cells: int
    row: int
    column: int

    @classmethod
    def around(cls, box: NDArray[np.float64]) -> "Window":
        """The smallest window that holds a box and its margin, or else the largest, centred on it."""
        for cells in WINDOW_CELLS:
            corner = np.floor((box[:2] + box[2:]) / 2 / CELL_PX - cells / 2 + 0.5)
            room = np.r_[box[:2] - corner * CELL_PX, (corner + cells) * CELL_PX - box[2:]]
            if room.min() >= _MARGIN_PX:
                break
        return cls(cells, int(corner[1]), int(corner[0]))

    @property
    def side(self) -> int:
        return self.cells * CELL_PX

    @property
    def xy(self) -> tuple[int, int]:
        return self.column * CELL_PX, self.row * CELL_PX

    def fractions(self, box: NDArray[np.float64]) -> NDArray[np.float32]:
        return np.clip((box - np.tile(self.xy, 2)) / self.side, 0, 1).astype(np.float32)


def window_pixels(network: SamHeads, frame: Frame, xy: Sequence[int], side: int, zoom: float) -> NDArray[np.uint8]:
    """The encoder's input for a square; `zoom` takes the frame's pixels to model pixels."""
    x, y = (network.ENLARGEMENT * edge - network.LEAD_PX for edge in xy)
    return frame.sample(x, y, network.ENLARGEMENT * side + network.LEAD_PX, network.ENLARGEMENT * zoom)


def encode_windows(network: SamHeads, frames: Sequence[Frame], windows: Sequence[Window], zoom: float) -> Features:
    """Features of windows of one size, each on its own frame."""
    images = [window_pixels(network, frame, w.xy, w.side, zoom) for frame, w in zip(frames, windows, strict=True)]
    return network.encode(torch.from_numpy(np.stack(images)).to(device_of(network)))


class Follower:
    """Prompts one edition with boxes, and finds the objects in any other by their memory of that one.

    No edition waits for another, so all of them go into one batch. Masks are in model pixels.
    """

    def __init__(self, network: SamHeads, features: Features, boxes: Tensor, presence_bias: float = 0) -> None:
        self._network, self._features, self._presence_bias = network, features, presence_bias
        self._seen = self._biased(network.prompt(features, boxes))

    @property
    def prompted(self) -> Prediction:
        return _enlarged(self._seen)

    def recall(self, features: Features, objects: list[int]) -> Prediction:
        """`objects` says which prompt each window is of."""
        return _enlarged(self._biased(self._network.recall(features, [self._memory[objects]])))

    @cached_property
    def _memory(self) -> Tensor:
        return self._network.remember(self._features, self._seen)

    def _biased(self, seen: Prediction) -> Prediction:
        return seen._replace(presence=seen.presence + self._presence_bias)


def _enlarged(seen: Prediction) -> Prediction:
    return seen._replace(masks=interpolate(seen.masks, scale_factor=2, mode="bilinear")[:, 0])
