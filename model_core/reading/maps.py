"""Run the reader over part of a sheet, in pieces that hang on the global grid. Lengths are model pixels."""

from dataclasses import dataclass
from itertools import product
from math import ceil, floor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from model_core.batches import batch_size
from model_core.card import CARD_FILE, READER_FILE
from model_core.device import device_of, fastest_precision, freeze, keep_freed_memory
from model_core.errors import BadModel
from model_core.footprint import OUTSIDE, Box
from model_core.frame import Frame
from model_core.paper import GROUNDS
from model_core.reading.ground import GROUND_STRIDE, Ground
from model_core.reading.network import STRIDE, Maps, Reader
from model_core.tensors import read_tensors

CONTEXT_PX = 64
GAP_LOGIT = -1.0  # To part one building is a smaller error than to join two, which loses both.
_PIECE_PX = {"cpu": 1024, "cuda": 4096}
Window = tuple[int, int, int, int]  # x0, y0, x1, y1


@dataclass(frozen=True, eq=False)
class SheetMaps:
    """The reader's `Maps` of one window of a frame, whose top left corner is at `x, y`."""

    x: int
    y: int
    building: NDArray[np.float32]
    gap: NDArray[np.bool_]
    score: NDArray[np.float32]
    ground: Ground


def load_reader(folder: Path, device: torch.device) -> Reader:
    network = Reader()
    try:
        network.load_state_dict(read_tensors(folder / READER_FILE))
    except RuntimeError as error:
        raise BadModel(f"{folder / READER_FILE}: does not fit its {CARD_FILE}. Restore both.") from error
    freeze(network, device)
    keep_freed_memory()
    return network


def run_reader(network: Reader, images: NDArray[np.uint8]) -> Maps:
    device = device_of(network)
    with torch.inference_mode(), fastest_precision(device):
        return Maps(*(own.cpu() for own in network(torch.from_numpy(images).to(device))))


def read_maps(network: Reader, frame: Frame, bounds: Box, zoom: float) -> SheetMaps:
    """`bounds` are in the frame's pixels, and `zoom` takes those to the model's. Far from any map nothing is read."""
    mapped = _snapped(_mapped_box(frame), zoom)
    x0, y0, x1, y1 = window = _common(_snapped(bounds, zoom), mapped)
    height, width = y1 - y0, x1 - x0
    cells = np.zeros((len(GROUNDS), height // GROUND_STRIDE, width // GROUND_STRIDE), np.float32)
    maps = SheetMaps(
        x0,
        y0,
        building=np.full((height, width), OUTSIDE, np.float32),
        gap=np.zeros((height, width), bool),
        score=np.zeros((height // 2, width // 2), np.float32),
        ground=Ground(cells, x0, y0, zoom),
    )
    side = max(batch_size(_PIECE_PX[device_of(network).type]), 2 * CONTEXT_PX)
    for top, left in product(range(y0 - y0 % side, y1, side), range(x0 - x0 % side, x1, side)):
        piece = _common((left, top, left + side, top + side), window)
        seen = _common(_grown(piece, CONTEXT_PX), mapped)
        pixels = frame.on_standard_paper.sample(*seen[:2], (seen[2] - seen[0], seen[3] - seen[1]), zoom)
        if pixels.size and pixels.min() < pixels.max():
            read = run_reader(network, pixels[None])
            for whole, own, stride in (
                (maps.building, read.building[0].numpy(), 1),
                (maps.gap, read.gap[0].numpy() > GAP_LOGIT, 1),
                (maps.score, read.score[0].numpy(), 2),
                (cells, read.ground[0].softmax(0).numpy(), GROUND_STRIDE),
            ):
                whole[_within(piece, window, stride)] = own[_within(piece, seen, stride)]
    return maps


def _mapped_box(frame: Frame) -> Box:
    """With room for a building that runs over the sheet's edge, where the frame has pixels of it."""
    height, width = frame.pixels.shape[:2]
    box = 0, 0, width, height
    if frame.covered is not None:
        x, y, across, down = cv2.boundingRect(frame.covered.view(np.uint8))
        box = _common(_grown((x, y, x + across, y + down), round(CONTEXT_PX / frame.symbol_zoom)), box)
    left, top = frame.origin_xy
    return box[0] + left, box[1] + top, box[2] + left, box[3] + top


def _snapped(box: Box, zoom: float) -> Window:
    x0, y0, x1, y1 = (edge * zoom / STRIDE for edge in box)
    return floor(x0) * STRIDE, floor(y0) * STRIDE, ceil(x1) * STRIDE, ceil(y1) * STRIDE


def _grown(window: Window, px: int) -> Window:
    return window[0] - px, window[1] - px, window[2] + px, window[3] + px


def _common(a: Window, b: Window) -> Window:
    x0, y0 = max(a[0], b[0]), max(a[1], b[1])
    return x0, y0, max(min(a[2], b[2]), x0), max(min(a[3], b[3]), y0)


def _within(part: Window, whole: Window, stride: int) -> Any:
    """The index of the part in maps of the whole."""
    x0, y0, x1, y1 = np.subtract(part, whole[:2] * 2) // stride
    return np.s_[..., y0:y1, x0:x1]
