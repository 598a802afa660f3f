"""What the reader trains on: crops of labelled maps, each with a target for every one of its outputs."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.paper import GROUNDS, VEILS
from model_core.reading.ground import GROUND_STRIDE
from model_core.synthetic.curves import noise
from model_core.training.augment import random_view, reprinted

UNKNOWN = -1  # In labels and in the target for the ground.
_SPREAD_OCTAVES = 0.3
# Some crops are far too small or large, to teach the zoom alone.
_FAR_SHARE, _REAL_FAR_SHARE, _FAR_OCTAVES = 0.11, 0.45, (-1.8, 2.3)
_FAINT_TINT_SHARE = 0.13  # Urban tint fades until the paper is barely pink.
_NEAR = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_HOUSE_PX = 600  # A smaller building counts for more than its area.
# Where veils overlap, the later of `VEILS` counts. Indexed by an edition's bits.
_GROUND_OF_VEILS = np.array([bits.bit_length() for bits in range(2 ** len(VEILS))], np.int8)


@dataclass(frozen=True, eq=False)
class Lesson:
    """A labelled map on standard paper. Only a synthetic one has `veils`."""

    image: NDArray[np.uint8]
    labels: NDArray[np.integer[Any]]
    zoom: float = 1.0  # Brings it to the reader's size.
    veils: NDArray[np.uint8] | None = None
    sized: bool = False  # Whether `zoom` is known for true, so that the reader can learn to measure it.


class Crop(NamedTuple):
    image: NDArray[np.uint8]
    building: NDArray[np.float32]  # The share of each pixel.
    gap: NDArray[np.bool_]
    weight: NDArray[np.float32]  # Of each pixel in the loss.
    ground: NDArray[np.int64]
    octaves: np.float32  # The log2 of the zoom that it still needs.
    zoom_weight: np.float32


def crop_of(rng: Generator, lesson: Lesson, side: int) -> Crop:
    far_share = lesson.sized * (_FAR_SHARE if lesson.veils is not None else _REAL_FAR_SHARE)
    is_far = rng.random() < far_share
    octaves = rng.uniform(*_FAR_OCTAVES) if is_far else np.clip(rng.normal(0, _SPREAD_OCTAVES), -0.8, 0.8)
    zoom, size = lesson.zoom * 2**octaves, np.array(lesson.labels.shape[::-1])
    margin = np.minimum(0.55 * side / zoom, size / 2)
    view = random_view(rng, rng.uniform(margin, size - margin), side, zoom, stretch=0.04)

    def seen(source: NDArray[Any], interpolation: int) -> NDArray[Any]:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, view, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)

    smooth = cv2.GaussianBlur(lesson.image, (0, 0), 0.35 / zoom) if zoom < 0.7 else lesson.image
    image = _recoloured(
        rng, reprinted(rng, seen(smooth, cv2.INTER_CUBIC), strength=rng.choice([0.2, 0.5, 1], p=[0.5, 0.35, 0.15]))
    )
    ids = seen(lesson.labels.astype(np.int16, copy=False), cv2.INTER_NEAREST)
    building = seen((lesson.labels > 0).view(np.uint8) * np.uint8(255), cv2.INTER_LINEAR) / np.float32(255)
    ground = np.full(ids.shape, UNKNOWN, np.int8)
    if lesson.veils is not None:
        ground = _GROUND_OF_VEILS[seen(lesson.veils, cv2.INTER_NEAREST)]
        if rng.random() < _FAINT_TINT_SHARE:
            under = _beyond_an_edge(rng, side, least=-0.7) & _beyond_an_edge(rng, side, least=-0.7)
            image[under], ground[under & (ground == 0)] = _faintly_pink(rng, image)[under], GROUNDS.index("tint")
    if rng.random() < 0.05:
        beyond = _beyond_an_edge(rng, side)
        image[beyond], ids[beyond], building[beyond] = rng.choice([255, 255, 255, 0]), 0, 0
        ground[beyond] = GROUNDS.index("unmapped")
    gap, weight = _gaps_and_weights(ids)
    if abs(octaves) > 0.9:
        weight[:], ground[:] = 0, UNKNOWN
    cells = ground[GROUND_STRIDE // 2 :: GROUND_STRIDE, GROUND_STRIDE // 2 :: GROUND_STRIDE].astype(np.int64)
    zoom_weight = np.float32(_rarity(octaves, far_share) if lesson.sized else 0)
    return Crop(image, ((building - 0.5) * 1.5 + 0.5).clip(0, 1), gap, weight, cells, np.float32(-octaves), zoom_weight)


def _rarity(octaves: float, far_share: float) -> float:
    """Makes every size count alike. Else the reader would learn that a map is nearly always at the right zoom."""
    far = far_share / np.ptp(_FAR_OCTAVES)
    near = (1 - far_share) * NormalDist(0, _SPREAD_OCTAVES).pdf(octaves)
    return float(far / (far + near) / _FAR_SHARE) ** 0.85


def _gaps_and_weights(ids: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
    """A gap is within two pixels of two buildings."""
    built = np.maximum(ids, 0)
    highest = np.asarray(cv2.dilate(built, _NEAR), np.int16)
    lowest = cv2.erode(np.where(built > 0, built, np.iinfo(np.int16).max), _NEAR)
    gap = lowest < highest
    worth = np.sqrt(_HOUSE_PX / np.maximum(np.bincount(built.ravel()), 1)).clip(1, 4.5).astype(np.float32)
    worth[0] = 1
    return gap, (worth[highest] + 2 * gap.astype(np.float32)) * (ids != UNKNOWN)


def _recoloured(rng: Generator, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Faded or more vivid, and a little off in hue."""
    saturation = 0 if rng.random() < 0.03 else rng.uniform(0.6, 1.25)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + (drift := rng.normal(0, 0.05, (3, 3)))
    return np.asarray(cv2.transform(image, mixing - drift.mean(axis=1, keepdims=True)), np.uint8)


def _faintly_pink(rng: Generator, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """As under a screen that the scanner blurs or barely resolves."""
    absorbed = rng.uniform(0.03, 0.13) * np.array([rng.uniform(0, 0.35), 1, rng.uniform(0.1, 0.8)], np.float32)
    screen = 1 + rng.uniform(0, 0.5) * noise(rng, image.shape[:2], rng.uniform(1.5, 4))
    return np.asarray((image * (1 - screen[..., None] * absorbed)).clip(0, 255), np.uint8)


def _beyond_an_edge(rng: Generator, side: int, least: float = -0.1) -> NDArray[np.bool_]:
    angle = rng.integers(4) * np.pi / 2 + rng.choice([0, rng.normal(0, 0.3)])
    y, x = np.indices((side, side), np.float32) - side / 2
    return np.asarray(x * np.cos(angle) + y * np.sin(angle) > rng.uniform(least, least + 0.55) * side)
