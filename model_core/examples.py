"""Labelled ground, as training and evaluation take it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model_core.scale import Scale

_RIM_PX = 48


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


def cells(shape: Sequence[int], side: float) -> Iterator[tuple[slice, slice]]:
    """An image cut into equal parts that are no larger than `side`."""
    edges = (np.linspace(0, extent, ceil(extent / side) + 1).astype(int).tolist() for extent in shape)
    for rows, columns in product(*map(pairwise, edges)):
        yield slice(*rows), slice(*columns)
