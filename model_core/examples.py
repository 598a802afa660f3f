"""Labelled ground, as training and evaluation take it, and its split by place."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import ceil
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.card import Scale
from model_core.errors import BadLabels

_VALIDATION_SHARE = 0.1
_LARGEST_CELL_PX = 1024
_CELLS_WANTED = {1024: 16, 512: 16, 256: 3, 128: 3, 64: 0}  # With labels, or else a smaller side is tried.
_RIM_PX = 48
_MOST_VALIDATION_PIXELS = 3e6  # It is predicted several times, and has to fit into the budget.
_LEAST_COST_PIXELS = 400**2  # A smaller tile takes as long.


@dataclass(frozen=True, eq=False)
class Labelled:
    """A scan at the model's scale, and the id of the building on each pixel (0 for none)."""

    image: NDArray[np.uint8]
    labels: NDArray[np.int32]


@dataclass(frozen=True, kw_only=True, eq=False)
class Example:
    """One tile in one or more editions, oldest first. A label names one building in all of them, or is 1 for a layer.

    Examples of the same `place` show the same ground, pixel for pixel.
    """

    name: str
    place: str
    images: NDArray[np.uint8]  # (editions, h, w, 3)
    labels: NDArray[np.integer[Any]]  # (editions, h, w)
    known: NDArray[np.bool_]  # (editions, h, w). Elsewhere nobody has looked, so 0 does not mean background.
    scales: tuple[Scale, ...]  # Of each edition's pixels.

    def zooms(self, scale: Scale) -> list[float]:
        return [scale.zoom_from(own) for own in self.scales]

    def cut(self, cell: tuple[slice, slice]) -> "Example":
        """The cell alone is labelled, with a rim of map around it."""
        if self.labels[0][cell].shape == self.labels[0].shape:
            return self
        near = np.s_[:, *(slice(max(span.start - _RIM_PX, 0), span.stop + _RIM_PX) for span in cell)]
        known = np.zeros(self.known[near].shape, bool)
        within = (
            slice(span.start - rim.start, span.stop - rim.start) for span, rim in zip(cell, near[1:], strict=True)
        )
        known[:, *within] = self.known[:, *cell]
        name = f"{self.name} at {cell[1].start}, {cell[0].start}"
        return replace(self, name=name, images=self.images[near], labels=self.labels[near] * known, known=known)

    def without(self, cell: tuple[slice, slice]) -> "Example":
        known = self.known.copy()
        known[:, cell[0], cell[1]] = False
        return replace(self, labels=self.labels * known, known=known)


def renumbered(ids: NDArray[Any]) -> NDArray[np.int32]:
    """The same identities as 1, 2, 3 and so on."""
    numbers, built = np.zeros(ids.shape, np.int32), ids != 0
    numbers[built] = np.unique(ids[built], return_inverse=True)[1] + 1
    return numbers


def split_by_place(examples: Sequence[Example], rng: Generator) -> tuple[list[Example], list[Example]]:
    """Training and validation. Ground is held out in every year, and validation gets typical ground.

    Of many tiles, whole ones are held out. Few are cut into cells first, because one tile in ten is
    often the only one to show a river or a town.
    """
    places: dict[str, list[Example]] = {}
    for example in examples:
        places.setdefault(example.place, []).append(example)
    for side, wanted in _CELLS_WANTED.items():
        cells = [(place, cell) for place, own in places.items() for cell in _cells(own, side)]
        content = np.array([sum(np.count_nonzero(e.labels[:, *cell]) for e in places[at]) for at, cell in cells])
        if np.count_nonzero(content) >= wanted:
            break
    if np.count_nonzero(content) < 2:
        raise BadLabels("all labels are in one spot, so none can be held out for validation. Label some more ground.")
    # The richest cell always trains, and the poorest would say little.
    drawn = rng.permutation(np.setdiff1d(np.flatnonzero(content), content.argmax()))
    order = sorted(drawn, key=lambda index: not 0.4 < content[index] / content[drawn].mean() < 1.8)
    validation: list[Example] = []
    held: Counter[int] = Counter()
    for index in order:
        if held and held.total() + content[index] > 2.5 * _VALIDATION_SHARE * content.sum():
            continue
        place, cell = cells[index]
        held[index] = content[index]
        validation += [part for example in places[place] if (part := example.cut(cell)).known.any()]
        places[place] = [example.without(cell) for example in places[place]]
        pixels = sum(max(example.labels.size, _LEAST_COST_PIXELS) for example in validation)
        if held.total() >= _VALIDATION_SHARE * content.sum() or pixels >= _MOST_VALIDATION_PIXELS:
            break
    return [example for own in places.values() for example in own if example.known.any()], validation


def thinned(validation: Sequence[Example], rng: Generator) -> list[Example]:
    """As much of a user's own validation tiles as training can afford, starting with those that have labels."""
    cells = [example.cut(cell) for example in validation for cell in _cells([example], _LARGEST_CELL_PX)]
    drawn = sorted((cells[index] for index in rng.permutation(len(cells))), key=lambda cell: not cell.labels.any())
    costs = np.cumsum([max(cell.labels.size, _LEAST_COST_PIXELS) for cell in drawn])
    return drawn[: max(int(np.searchsorted(costs, _MOST_VALIDATION_PIXELS)), 1)]


def _cells(examples: Sequence[Example], side: int) -> Iterator[tuple[slice, slice]]:
    shape = np.max([example.labels.shape[1:] for example in examples], axis=0)
    edges = (np.linspace(0, extent, ceil(extent / side) + 1).astype(int).tolist() for extent in shape)
    for rows, columns in product(*map(pairwise, edges)):
        yield slice(*rows), slice(*columns)
