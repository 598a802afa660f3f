"""A chunk of the cube as the model sees it: a frame for each year."""

from collections import defaultdict
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.frame import Frame, Print
from model_core.paper import WHITE_PAPER, Colour
from pipeline.cube.store import NO_SHEET, WHITE, Cube, Layer
from pipeline.grid import Region

_BORROWED_MODEL_PX = 80


@dataclass(frozen=True)
class Source:
    """What the work on a chunk needs to know of a sheet."""

    zoom: float  # Brings its symbols to the model's size.
    scan_px: float  # The size of its own pixel, in the cube's.
    paper: Colour | None  # None if it is blank.
    frame: str  # Sheets can be compared only if this is the same.
    scale: float | None = None  # The map's, if the catalogue states it.


@dataclass(frozen=True, eq=False, slots=True)
class Chunk:
    core: Region
    halo_px: int
    years: list[int]
    sources: dict[str, Source]  # By sheet id.

    @property
    def region(self) -> Region:
        return self.core.padded(self.halo_px)

    def numbered(self, cube: Cube) -> dict[int, Source]:
        return {cube.numbers[sheet_id]: source for sheet_id, source in self.sources.items()}


def frame_of(layer: Layer, region: Region, sources: dict[int, Source]) -> Frame:
    """One year, in parts if its sheets here differ in scale."""
    numbers: dict[float, list[int]] = defaultdict(list)
    for number in layer.numbers():
        numbers[sources[number].zoom].append(number)
    prints = {number: Print(own.paper or WHITE_PAPER, own.scan_px, own.scale) for number, own in sources.items()}
    whole = Frame(
        layer.pixels, region.edges[:2], max(numbers), layer.sheets != NO_SHEET, sheets=layer.sheets, prints=prints
    )
    if len(numbers) == 1:
        return whole
    parts = (replace(whole, symbol_zoom=zoom, covered=np.isin(layer.sheets, own)) for zoom, own in numbers.items())
    return replace(whole, parts=tuple(parts))


def comparable(layers: dict[int, Layer], sources: dict[int, Source]) -> dict[int, Layer]:
    """Where sheets did not lock on to one another, only the group with the most editions there is kept."""
    frames = sorted({source.frame for source in sources.values()})
    if len(frames) == 1:
        return layers

    def on(layer: Layer, frame: str) -> NDArray[np.uint16]:
        """A blank sheet has half a vote."""
        weights = np.zeros(max(sources) + 1, np.uint16)
        for number, source in sources.items():
            weights[number] = (source.frame == frame) * (2 if source.paper else 1)
        return np.asarray(weights[layer.sheets])

    votes = [sum(on(layer, frame) for layer in layers.values()) for frame in frames]
    winner, kept = np.array(votes).argmax(axis=0), {}
    for year, layer in layers.items():
        if (
            wins := np.any([(on(layer, frame) > 0) & (winner == index) for index, frame in enumerate(frames)], axis=0)
        ).any():
            kept[year] = Layer(np.where(wins[..., None], layer.pixels, np.uint8(WHITE)), layer.sheets * wins)
    return kept


def borrow_edges(layers: dict[int, Layer], zoom: float) -> None:
    """Beyond the edge of a year's sheets, go on with the pixels of the nearest year that has any.

    A building across the border of two sheets of different years is then whole in both.
    """
    reach = np.ones((2 * round(_BORROWED_MODEL_PX / zoom) + 1,) * 2, np.uint8)
    ever = np.any([layer.sheets != NO_SHEET for layer in layers.values()], axis=0)
    for year, layer in layers.items():
        if ((mapped := layer.sheets != NO_SHEET) != ever).any():
            wanted = cv2.dilate(mapped.view(np.uint8), reach).view(bool) & ~mapped
            for other in sorted(layers, key=lambda other: abs(other - year))[1:]:
                if (lent := wanted & (layers[other].sheets != NO_SHEET)).any():
                    cv2.copyTo(layers[other].pixels, lent.view(np.uint8), layer.pixels)
                    wanted &= ~lent
