"""What a user would pick instead: a U-Net on an ImageNet ResNet-18, trained in the usual way."""

import time
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import pad

from model_core.device import fastest_precision
from model_core.examples import Example

_CROP_PX, _BATCH, _RATE = 192, 4, 1e-3
_TIMED_PX = 512
_CPU = torch.device("cpu")


def _input(images: np.ndarray) -> torch.Tensor:
    return (torch.from_numpy(images).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225


def _zoomed(pixels: np.ndarray, zoom: float) -> np.ndarray:
    return cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)


def train_unet(examples: Sequence[Example], zoom: float, minutes: float, seed: int) -> Callable[[Example], np.ndarray]:
    """All tiles train, with flips, turns and a change of brightness. Returns the function that predicts."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = smp.Unet("tu-resnet18.a1_in1k", encoder_weights=True).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, fused=True)
    layers = ((e.images[0], e.labels[0] * 255, e.known[0] * np.uint8(255)) for e in examples)
    tiles = [np.dstack([_zoomed(layer, zoom) for layer in own]) for own in layers]

    def crop() -> np.ndarray:
        tile = tiles[rng.integers(len(tiles))]
        y, x = (rng.integers(extent - _CROP_PX + 1) for extent in tile.shape[:2])
        part = np.rot90(tile[y : y + _CROP_PX, x : x + _CROP_PX][:: rng.choice([-1, 1])], rng.integers(4)).copy()
        part[..., :3] = (part[..., :3] * rng.uniform(0.85, 1.15) + rng.uniform(-15, 15, 3)).clip(0, 255)
        return part

    started = time.monotonic()
    while (progress := (time.monotonic() - started) / (60 * minutes)) < 1:
        optimiser.param_groups[0]["lr"] = _RATE * min(progress / 0.03, (1 + np.cos(np.pi * progress)) / 2)
        batch = np.stack([crop() for _ in range(_BATCH)])
        masks, known = torch.from_numpy(batch[..., 3:] > 127).float().unbind(3)
        with fastest_precision(_CPU):
            logits = network(_input(batch[..., :3]))[:, 0].float()
        soft = logits.sigmoid() * known
        dice = 1 - (2 * (soft * masks).sum() + 1) / (soft.sum() + masks.sum() + 1)
        (cross_entropy(logits, masks, weight=known) + dice).backward()
        optimiser.step()
        optimiser.zero_grad()
    network.eval()

    def predict(example: Example) -> np.ndarray:
        image = _input(_zoomed(example.images[0], zoom)[None])
        height, width = image.shape[2:]
        with torch.inference_mode(), fastest_precision(_CPU):
            logits = network(pad(image, (0, -width % 32, 0, -height % 32), "replicate"))[0, 0, :height, :width]
        return cv2.resize(logits.float().numpy(), example.labels.shape[:0:-1])[None] > 0

    return predict


def forward_seconds(image: np.ndarray) -> float:
    """For the whole image, in tiles that do not overlap, in the faster of bf16 and fp32. A few tiles are timed."""
    network = smp.Unet("resnet18", encoder_weights=None).eval().to(memory_format=torch.channels_last)
    tile, times = _input(image[None, :_TIMED_PX, :_TIMED_PX].copy()), []
    for bf16 in (True, False):
        for _ in range(6):
            started = time.monotonic()
            with torch.inference_mode(), torch.autocast("cpu", enabled=bf16):
                network(tile)
            times.append(time.monotonic() - started)
    return min(times) * image[..., 0].size / _TIMED_PX**2
