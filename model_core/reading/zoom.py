"""Measure, on a sample of a map, how far it must be enlarged for the reader."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle
from math import log2

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from model_core.card import STARTER
from model_core.examples import Example
from model_core.frame import Frame
from model_core.reading.maps import load_reader, run_reader
from model_core.reading.network import STRIDE, Maps, Reader
from model_core.scale import READER_DPI, ZOOM_RANGE, Scale, rounded_zoom

SAMPLE_PX = 192
_ROUNDS, _SETTLED_OCTAVES = 4, 0.15
_SHORTFALL_OCTAVES = 0.13  # Real maps are read best a little larger than the reader would have them.
_LEAST_CONTRAST = 8  # The spread of a cell's pixels, if there is any ink on it.
_LARGE_HOUSE_PX, _ENOUGH_HOUSES = 19, 6
Sampler = Callable[[float], NDArray[np.uint8]]  # Given a zoom: some squares of the map, on standard paper.


@cache
def _starter() -> Reader:
    """Whichever model will read the map, so that a sheet is measured once and a trained model sees what it learnt."""
    return load_reader(STARTER, torch.device("cpu"))


def measure_zoom(sample: Sampler) -> float | None:
    """None if there is no ink. The reader judges best near the right zoom, so it looks again after each step."""
    zoom, maps = 1.0, None
    for _ in range(_ROUNDS):
        if not (has_ink := _inked_cells(squares := sample(zoom))).any():
            break
        maps, looked_at = run_reader(_starter(), squares), zoom
        zoom = float(np.clip(zoom * 2 ** _octaves_needed(maps, has_ink), *ZOOM_RANGE))
        if abs(log2(zoom / looked_at)) < _SETTLED_OCTAVES:
            break
    if maps is None:
        return None
    # A plan's fine lines and tiny figures ask for more pixels than its large buildings need.
    enough = looked_at * _LARGE_HOUSE_PX / _house_px(maps)
    return float(np.clip(enough, zoom / 2, zoom))


def _inked_cells(squares: NDArray[np.uint8]) -> NDArray[np.bool_]:
    cells = squares[..., 1].reshape(len(squares), SAMPLE_PX // STRIDE, STRIDE, SAMPLE_PX // STRIDE, STRIDE)
    return np.asarray(cells.std(axis=(2, 4)) > _LEAST_CONTRAST)


def _octaves_needed(maps: Maps, has_ink: NDArray[np.bool_]) -> float:
    """The median over the cells, each weighted by how sure the reader is there."""
    guesses, doubts = (own.numpy()[has_ink] for own in maps.zoom.unbind(1))
    return float(np.quantile(guesses, 0.5, weights=4.0**-doubts, method="inverted_cdf")) + _SHORTFALL_OCTAVES


def _house_px(maps: Maps) -> float:
    """The side of a building: a quarter of the built area is in smaller ones. It is 1 if there are too few to tell."""
    built = ((maps.building[:, ::2, ::2] > 0) & (maps.score > 0)).flatten(0, 1).numpy()
    areas = 4 * cv2.connectedComponentsWithStats(built.view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    if len(areas) < _ENOUGH_HOUSES:
        return 1
    return float(np.sqrt(np.quantile(areas, 0.25, weights=areas, method="inverted_cdf")))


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
