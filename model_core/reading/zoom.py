"""Measure, on a sample of a map, how far it must be enlarged for the reader."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle
from math import log2

import numpy as np
import torch
from numpy.typing import NDArray

from model_core.card import STARTER
from model_core.examples import Example
from model_core.frame import Frame
from model_core.reading.maps import load_reader, run_reader
from model_core.reading.network import STRIDE, Reader
from model_core.scale import READER_DPI, ZOOM_RANGE, Scale, rounded_zoom

SAMPLE_PX = 192
_ROUNDS, _SETTLED_OCTAVES = 4, 0.15
_LEAST_CONTRAST = 8  # The spread of a cell's pixels, if there is any ink on it.
Sampler = Callable[[float], NDArray[np.uint8]]  # Given a zoom: some squares of the map, on standard paper.


@cache
def _starter() -> Reader:
    """Whichever model will read the map, so that a sheet is measured once and a trained model sees what it learnt."""
    return load_reader(STARTER, torch.device("cpu"))


def measure_zoom(sample: Sampler) -> float | None:
    """None if there is no ink. The reader judges best near the right zoom, so it looks again after each step."""
    octaves = 0.0
    for _ in range(_ROUNDS):
        if (step := _octaves_needed(sample(2**octaves))) is None:
            return 2**octaves if octaves else None
        before, octaves = octaves, float(np.clip(octaves + step, *map(log2, ZOOM_RANGE)))
        if abs(octaves - before) < _SETTLED_OCTAVES:
            break
    return float(2**octaves)


def _octaves_needed(squares: NDArray[np.uint8]) -> float | None:
    """The median over the cells with ink, each weighted by how sure the reader is there."""
    cells = squares[..., 1].reshape(len(squares), SAMPLE_PX // STRIDE, STRIDE, SAMPLE_PX // STRIDE, STRIDE)
    if not (has_ink := cells.std(axis=(2, 4)) > _LEAST_CONTRAST).any():
        return None
    guesses, doubts = (own.numpy()[has_ink] for own in run_reader(_starter(), squares).zoom.unbind(1))
    return float(np.quantile(guesses, 0.5, weights=4.0**-doubts, method="inverted_cdf"))


def spread_out(count: int) -> NDArray[np.float64]:
    """Points of the unit square, such that the first few of them, however many, cover it evenly."""
    return np.asarray((0.5 + np.outer(np.arange(count), [0.7548776662, 0.5698402910])) % 1)


def zoom_of_images(images: list[NDArray[np.uint8]], squares: int = 24) -> float | None:
    """Of tiles that are all at one scale."""
    tiles = [Frame(image).on_standard_paper.pixels for image in images[:: len(images) // squares + 1]]
    places = spread_out(squares)

    def sample(zoom: float) -> NDArray[np.uint8]:
        cut = []
        for frame, place in zip(cycle(Frame(tile, symbol_zoom=zoom) for tile in tiles), places):
            x, y = (
                (place * np.maximum(np.multiply(frame.pixels.shape[1::-1], zoom) - SAMPLE_PX, 0)).astype(int).tolist()
            )
            cut.append(frame.sample(x, y, SAMPLE_PX, zoom))
        return np.stack(cut)

    return measure_zoom(sample)


def at_measured_scale(examples: Sequence[Example]) -> list[Example]:
    """With the dpi that their symbols suggest. Tiles that state the same scale are measured together, by edition."""
    groups: dict[tuple[int, Scale], list[NDArray[np.uint8]]] = defaultdict(list)
    for example in examples:
        for key, image in zip(enumerate(example.scales), example.images, strict=True):
            groups[key].append(image)
    measured = {
        (edition, stated): Scale(dpi=READER_DPI / rounded_zoom(zoom_of_images(images) or 1, [stated.dpi]))
        for (edition, stated), images in groups.items()
    }
    return [replace(example, scales=tuple(measured[key] for key in enumerate(example.scales))) for example in examples]
