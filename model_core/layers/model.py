"""A layer model, loaded for inference: one edition in, a logit for each pixel out."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from model_core.batches import batch_size
from model_core.card import CARD_FILE, LAYER_FILE, ModelCard
from model_core.device import device_of, fastest_precision, freeze
from model_core.errors import BadModel
from model_core.examples import cells
from model_core.footprint import OUTSIDE
from model_core.frame import Frame
from model_core.layers.segmenters import STRIDE_PX, new_segmenter
from model_core.tensors import read_tensors

Bounds = tuple[int, int, int, int]
_CONTEXT_PX = 64
_PIECE_PX = {"cpu": 768, "cuda": 4096}


class Canvas(NamedTuple):
    """Logits whose top left corner is at `x, y`, in model pixels."""

    logits: NDArray[np.float32]
    x: int
    y: int


class LayerModel(ABC):
    card: ModelCard
    device: torch.device

    @abstractmethod
    def canvas(self, frame: Frame, bounds: Bounds) -> Canvas:
        """At the model's scale, over these of the frame's pixels and a little more."""

    def logits(self, frame: Frame, bounds: Bounds) -> NDArray[np.float32]:
        """For the frame's pixels within `bounds`."""
        x0, y0, x1, y1 = bounds
        logits = np.full((y1 - y0, x1 - x0), OUTSIDE, np.float32)
        for part in frame.parts or [frame]:
            if (covered := part.coverage(bounds)).any():
                np.copyto(logits, self._of_part(part, bounds), where=covered)
        return logits

    def _of_part(self, frame: Frame, bounds: Bounds) -> NDArray[np.float32]:
        (x0, y0, x1, y1), zoom, width = bounds, frame.symbol_zoom, self.card.cleaning_px
        pad = round(2 * width / zoom)
        logits, x, y = self.canvas(frame, (x0 - pad, y0 - pad, x1 + pad, y1 + pad))
        for step in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE) if width else ():
            cv2.morphologyEx(logits, step, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)), logits)
        matrix = np.array([[zoom, 0, (x0 + 0.5) * zoom - 0.5 - x], [0, zoom, (y0 + 0.5) * zoom - 0.5 - y]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(logits, matrix, (x1 - x0, y1 - y0), flags=flags), np.float32)


class PlainLayerModel(LayerModel):
    """A convolutional network alone, which takes ground of any size in large pieces."""

    def __init__(self, card: ModelCard, network: nn.Module) -> None:
        self.card, self.network, self.device = card, network, device_of(network)

    @classmethod
    def read(cls, folder: Path, device: torch.device) -> "PlainLayerModel":
        network = new_segmenter(card := ModelCard.read(folder))
        try:
            network.load_state_dict(read_tensors(folder / LAYER_FILE))
        except RuntimeError as error:
            raise BadModel(f"{folder / LAYER_FILE}: does not fit its {CARD_FILE}. Restore both.") from error
        freeze(network, device)
        return cls(card, network)

    @torch.inference_mode()
    def canvas(self, frame: Frame, bounds: Bounds) -> Canvas:
        """Pieces start at multiples of the network's stride, and leave out the blank beyond the frame."""
        zoom, context = frame.symbol_zoom, _CONTEXT_PX // STRIDE_PX
        low, high = _strides(np.array(bounds) * zoom + [-1, -1, 1, 1])
        first, last = _strides(np.r_[frame.origin_xy, np.add(frame.origin_xy, frame.pixels.shape[1::-1])] * zoom)
        logits = np.full((high - low)[::-1] * STRIDE_PX, OUTSIDE, np.float32)
        begin, end = np.maximum(low, first), np.minimum(high, last)
        side = max(batch_size(_PIECE_PX[self.device.type]) // STRIDE_PX, 2 * context)
        for rows, columns in cells((end - begin).clip(0)[::-1].tolist(), side):
            start, stop = begin + [columns.start, rows.start], begin + [columns.stop, rows.stop]
            near, far = np.maximum(start - context, first), np.minimum(stop + context, last)
            x, y, width, height = (np.r_[near, far - near] * STRIDE_PX).tolist()
            pixels = frame.sample(x, y, (width, height), zoom)
            if pixels.min() < pixels.max():
                with fastest_precision(self.device):
                    seen = self.network(torch.from_numpy(pixels[None]).to(self.device))[0][0, 0]
                own = seen[_between(start - near, stop - near)].clamp(OUTSIDE, -OUTSIDE)
                logits[_between(start - low, stop - low)] = own.cpu().numpy()
        return Canvas(logits, *(low * STRIDE_PX).tolist())


def _strides(box: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    return np.floor(box[:2] / STRIDE_PX).astype(int), np.ceil(box[2:] / STRIDE_PX).astype(int)


def _between(start_xy: NDArray[np.int64], stop_xy: NDArray[np.int64]) -> tuple[slice, ...]:
    return tuple(map(slice, (start_xy[::-1] * STRIDE_PX).tolist(), (stop_xy[::-1] * STRIDE_PX).tolist()))
