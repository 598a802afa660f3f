"""Lessons from real sheets that have no labels: the reader learns from what it reads alike in several views."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.device import device_of, freeze
from model_core.frame import Frame
from model_core.paper import STANDARD_PAPER, Colour
from model_core.reading.ground import Ground
from model_core.reading.instances import FAINT, instances
from model_core.reading.maps import SheetMaps, run_reader
from model_core.reading.network import Reader
from model_core.reading.zoom import zoom_of_images
from model_core.training.crops import UNKNOWN, Lesson
from model_core.training.pseudo import grown

_SIDE_PX = 384
_VIEWS = ((384, 0), (320, 1), (448, 2))  # The side that a square is resized to, and its quarter turns.
_SURE, _POSSIBLE = 0.75, 0.3  # Scores.
_SAME_HUE, _LEAST_CHROMA, _INKED_SHARE = 0.85, 16, 0.3  # The first is a cosine.
_BLANK_SPREAD = 6
_KEPT_UNBUILT = 0.15  # Most squares have no building, and teach less.


@dataclass(frozen=True, eq=False)
class RealSheet:
    name: str
    image: NDArray[np.uint8]
    credit: str
    zoom: float | None = None  # If it is stated, the reader also learns to measure it.
    inks: tuple[Colour, ...] = ()  # If all its buildings are coloured. What is read elsewhere is then a hard negative.


def teacher_of(network: Reader) -> Reader:
    freeze(teacher := deepcopy(network), device_of(network))
    return teacher


def real_lessons(teacher: Reader, sheet: RealSheet, count: int, rng: Generator) -> Iterator[Lesson]:
    """Up to `count` squares of the sheet, at the reader's size."""
    zoom = sheet.zoom or zoom_of_images([sheet.image]) or 1
    frame = Frame(sheet.image, symbol_zoom=zoom).on_standard_paper
    room = np.maximum(np.multiply(sheet.image.shape[1::-1], zoom) - _SIDE_PX, 0)
    count = min(count, round(1.5 * np.prod(room / _SIDE_PX + 1)))
    for x, y in rng.uniform(0, room, (5 * count, 2)).astype(int).tolist():
        if count and (image := frame.sample(x, y, _SIDE_PX, zoom)).std(axis=(0, 1)).max() > _BLANK_SPREAD:
            plain = _read(teacher, image, *_VIEWS[0])
            if not (plain[0] > 2).any() and rng.random() > _KEPT_UNBUILT:
                continue
            count -= 1
            logits = np.mean([plain, *(_read(teacher, image, *view) for view in _VIEWS[1:])], axis=0)
            yield Lesson(image, _labels(logits, image, sheet.inks), sized=bool(sheet.zoom))


def _read(teacher: Reader, image: NDArray[np.uint8], side: int, turns: int) -> NDArray[Any]:
    """The logits of building, gap and score, on the image's own pixels."""
    view = np.rot90(cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC), turns)
    maps = run_reader(teacher, np.ascontiguousarray(view[None], np.uint8))
    logits = (np.rot90(own[0].numpy(), -turns).clip(-6, 6) for own in (maps.building, maps.gap, maps.score))
    return np.stack([cv2.resize(own, image.shape[1::-1]) for own in logits])


def _labels(logits: NDArray[Any], image: NDArray[np.uint8], inks: Sequence[Colour]) -> NDArray[np.int16]:
    """What is doubtful is left unknown."""
    building, gap, score = logits
    maps = SheetMaps(0, 0, building, gap > 0, score[::2, ::2], Ground(np.zeros((0, 0, 0), np.float32), 0, 0, 1))
    labels, doubtful = np.zeros(building.shape, np.int16), np.zeros(building.shape, bool)
    inked = _inked(image, inks) if inks else np.ones(building.shape, bool)
    for number, (footprint, belief, _) in enumerate(instances(maps), 1):
        if belief >= _POSSIBLE and inked[footprint.pixels].mean() > _INKED_SHARE:
            labels[footprint.pixels], doubtful[footprint.pixels] = number, belief < _SURE
    missed = (building > -2) & ~grown(building > FAINT, 2) & inked
    missed |= _solid(image, inked) & ~grown(labels, 2)
    return np.where(grown(doubtful | missed, 2), np.int16(UNKNOWN), labels)


def _solid(image: NDArray[np.uint8], inked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Patches of ink that may be buildings which the teacher cannot see. It must not pass that on."""
    is_dark = (image.min(axis=2) < STANDARD_PAPER - 45) & inked
    return np.asarray(cv2.morphologyEx(is_dark.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7))) > 0)


def _inked(image: NDArray[np.uint8], inks: Sequence[Colour]) -> NDArray[np.bool_]:
    """Which pixels have the hue of one of these, however faded."""
    ours, theirs = (own - own.mean(axis=-1, keepdims=True) for own in (image.astype(float), np.array(inks, float)))
    along = (ours @ (theirs / np.linalg.norm(theirs, axis=1, keepdims=True).clip(1)).T).max(axis=2)
    return np.asarray((along > _LEAST_CHROMA) & (along > _SAME_HUE * np.linalg.norm(ours, axis=2)))
