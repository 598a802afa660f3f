"""Building boxes from YOLO11, on tiles that hang on the global pixel grid."""

import os
import shutil
import tempfile
from dataclasses import dataclass
from itertools import product
from math import floor
from pathlib import Path
from typing import Any, cast

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.functional import conv2d, pad, silu

from model_core.batches import batch_size
from model_core.device import device_of, fastest_precision, freeze
from model_core.frame import PAPER, Frame
from model_core.tensors import read_tensors

# Ultralytics reads these when it is imported. Without them it probes the network, installs
# packages and writes settings in the home folder.
_settings_folder = tempfile.mkdtemp(prefix="mapstrata-yolo-")
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=_settings_folder)
_pillow_open = Image.open
from ultralytics.nn.tasks import DetectionModel  # noqa: E402
from ultralytics.optim import muon as muon  # noqa: E402

Image.open = _pillow_open  # Ultralytics puts in one that answers a damaged image with an ImportError.
shutil.rmtree(_settings_folder)  # Now, since a worker is ended without warning.

TILE_PX = 256
CONTEXT_PX = 16
# Tiles start half a tile off the origin, so that a chunk and its halo need one more row and
# column of tiles, not two.
_PHASE_PX = TILE_PX // 2
_BATCH_TILES = {"cpu": 6, "cuda": 64}
_NMS_IOU = 0.4
MIN_SCORE = 0.08

# YOLO11n, with its heads moved from strides 8, 16, 32 to 4, 8, 16: houses stand 8 px apart.
# Dropping the last stage also drops attention, so a result depends on nearby pixels alone.
_YOLO11_P2: dict[str, Any] = {
    "nc": 1,
    "reg_max": 8,
    "scale": "n",
    "scales": {"n": [0.5, 0.25, 1024]},
    "backbone": [
        [-1, 1, "Conv", [64, 3, 2]],
        [-1, 1, "Conv", [128, 3, 2]],
        [-1, 2, "C3k2", [128, False, 0.5]],
        [-1, 1, "Conv", [256, 3, 2]],
        [-1, 4, "C3k2", [320, False, 0.5]],
        [-1, 1, "Conv", [640, 3, 2]],
        [-1, 4, "C3k2", [640, True]],
        [-1, 1, "SPPF", [512, 5]],
    ],
    "head": [
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 4], 1, "Concat", [1]],
        [-1, 2, "C3k2", [256, False]],
        [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
        [[-1, 2], 1, "Concat", [1]],
        [-1, 2, "C3k2", [128, False]],
        [[13, 10, 7], 1, "Detect", ["nc"]],
    ],
}


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: NDArray[np.float64]  # x0, y0, x1, y1
    scores: NDArray[np.float64]


def new_detector() -> DetectionModel:
    network = DetectionModel(_YOLO11_P2, verbose=False)
    network.to(memory_format=torch.channels_last)
    return network


def as_input(images: NDArray[np.uint8], device: torch.device) -> Tensor:
    """RGB images `(n, h, w, 3)` as ink density, so that a convolution's zero padding is blank paper."""
    return torch.from_numpy(images).to(device).float().div_(-PAPER).add_(1).permute(0, 3, 1, 2)


def load_detector(weights: Path, device: torch.device) -> DetectionModel:
    network = new_detector()
    network.load_state_dict(read_tensors(weights))
    freeze(network.fuse(verbose=False), device)
    return network


def detect(network: DetectionModel, frame: Frame, bounds: tuple[float, float, float, float]) -> Detections:
    """Buildings on every tile that meets `bounds`, best first. Both are in the frame's pixels."""
    zoom, size = frame.symbol_zoom, batch_size(_BATCH_TILES[device_of(network).type])
    x0, y0, x1, y1 = (floor((edge * zoom + _PHASE_PX) / TILE_PX) for edge in bounds)
    corners = np.array(list(product(range(x0, x1 + 1), range(y0, y1 + 1)))) * TILE_PX - _PHASE_PX - CONTEXT_PX
    found = [torch.zeros((0, 5), dtype=torch.float64)]
    for start in range(0, len(corners), size):
        batch = corners[start : start + size].tolist()
        tiles = np.stack([frame.sample(x, y, TILE_PX + 2 * CONTEXT_PX, zoom) for x, y in batch])
        if tiles.min() < tiles.max():
            for (x, y), rows in zip(batch, boxes_on_tiles(network, tiles, CONTEXT_PX), strict=True):
                found.append(rows + torch.tensor([x, y, x, y, 0]))
    kept = suppressed(torch.cat(found)).numpy()
    return Detections(kept[:, :4] / zoom, kept[:, 4])


def suppressed(rows: Tensor) -> Tensor:
    """The best of each cluster of boxes. Unlike Ultralytics' own, this has no limit of number or time."""
    boxes = torch.cat([rows[:, :2], rows[:, 2:4] - rows[:, :2]], dim=1)
    return rows[np.array(cv2.dnn.NMSBoxes(boxes.tolist(), rows[:, 4].tolist(), 0, _NMS_IOU), int).tolist()]


@torch.no_grad()
def boxes_on_tiles(network: DetectionModel, tiles: NDArray[np.uint8], context_px: int) -> list[Tensor]:
    """For each square tile, rows of x0, y0, x1, y1 and score from the anchors inside its rim of context.

    The head is run here, so that boxes are worked out only where there is a score, and in fp32. Its own
    decoding, in bf16, rounds them to whole pixels or worse.
    """
    *body, head = cast("Any", network.model)
    device, found = device_of(network), []
    with fastest_precision(device):
        outputs = [as_input(tiles, device)]
        for layer in body:
            sources = [outputs[n + (n >= 0)] for n in np.atleast_1d(layer.f)]
            outputs.append(layer(sources if len(sources) > 1 else sources[0]))
    for number, stride, scoring, boxing in zip(head.f, head.stride.tolist(), head.cv3, head.cv2, strict=True):
        maps, rim = outputs[number + 1], int(context_px // stride)
        inner = slice(rim, maps.shape[2] - rim)
        with fastest_precision(device):
            scores = scoring(maps)[:, 0, inner, inner].float().sigmoid()
        tile, row, column = (scores >= MIN_SCORE).nonzero().T
        if len(tile):
            centres = torch.stack([column, row], dim=1) + (rim + 0.5)
            sides = _sides(boxing, maps, tile, row + rim, column + rim)
            boxes = torch.cat([centres - sides[:, :2], centres + sides[:, 2:]], dim=1) * stride
            found.append(torch.cat([boxes, scores[tile, row, column, None], tile[:, None]], dim=1))
    rows = torch.cat(found).double().cpu() if found else torch.zeros((0, 6), dtype=torch.float64)
    return [rows[rows[:, 5] == number, :5] for number in range(len(tiles))]


def _sides(branch: Any, maps: Tensor, tile: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """From each of these anchors to its box's edges, in strides. The branch sees 5 × 5 features around one."""
    first, second, last = branch[0].conv, branch[1].conv, branch[2]
    count = len(tile)
    # Each new size of batch costs a kernel.
    tile, row, column = (pad(own, (0, -count % 32))[:, None, None] for own in (tile, row, column))
    steps, edge = torch.arange(-2, 3, device=maps.device), maps.shape[2] - 1
    around = maps.permute(0, 2, 3, 1)[tile, (row + steps[:, None]).clamp(0, edge), (column + steps).clamp(0, edge)]
    hidden = around.permute(0, 3, 1, 2).to(first.weight.dtype)
    for layer in (first, second):
        hidden = silu(conv2d(hidden, layer.weight, layer.bias))
    bins = last(hidden)[:count].float().view(count, 4, -1).softmax(dim=2)
    return torch.as_tensor(bins @ torch.arange(bins.shape[2], dtype=torch.float32, device=maps.device))
