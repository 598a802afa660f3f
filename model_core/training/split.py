"""Holding ground out for validation."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from model_core.errors import BadLabels
from model_core.examples import Example, cells

_VALIDATION_SHARE = 0.1
_LARGEST_CELL_PX = 1024
_CELLS_WANTED = {1024: 16, 512: 16, 256: 3, 128: 3, 64: 0}  # With labels, or else a smaller side is tried.
_MOST_VALIDATION_PIXELS = 3e6  # It is predicted several times, and has to fit into the budget.
_LEAST_COST_PIXELS = 400**2  # A smaller tile takes as long.


def split_by_place(examples: Sequence[Example], rng: Generator) -> tuple[list[Example], list[Example]]:
    """Training and validation. Ground is held out in every year, and validation gets typical ground.

    Of many tiles, whole ones are held out. Few are cut into cells first, because one tile in ten is
    often the only one to show a river or a town.
    """
    places: dict[str, list[Example]] = {}
    for example in examples:
        places.setdefault(example.place, []).append(example)
    for side, wanted in _CELLS_WANTED.items():
        parts = [(place, cell) for place, own in places.items() for cell in _cells(own, side)]
        content = np.array([sum(np.count_nonzero(e.labels[:, *cell]) for e in places[at]) for at, cell in parts])
        if np.count_nonzero(content) >= wanted:
            break
    if np.count_nonzero(content) < 2:
        raise BadLabels("all labels are in one spot, so none can be held out for validation. Label some more ground.")
    # The richest cell always trains, and the poorest would say little.
    drawn = rng.permutation(np.setdiff1d(np.flatnonzero(content), content.argmax()))
    order = sorted(drawn, key=lambda index: not 0.4 < content[index] / content[drawn].mean() < 1.8)
    validation: list[Example] = []
    held: Counter[int] = Counter()
    for index in map(int, order):
        if held and held.total() + content[index] > 2.5 * _VALIDATION_SHARE * content.sum():
            continue
        place, cell = parts[index]
        held[index] = content[index]
        validation += [part for example in places[place] if (part := example.cut(cell)).known.any()]
        places[place] = [example.without(cell) for example in places[place]]
        pixels = sum(max(example.labels.size, _LEAST_COST_PIXELS) for example in validation)
        if held.total() >= _VALIDATION_SHARE * content.sum() or pixels >= _MOST_VALIDATION_PIXELS:
            break
    return [example for own in places.values() for example in own if example.known.any()], validation


def thinned(validation: Sequence[Example], rng: Generator) -> list[Example]:
    """As much of a user's own validation tiles as training can afford, starting with those that have labels."""
    parts = [example.cut(cell) for example in validation for cell in _cells([example], _LARGEST_CELL_PX)]
    drawn = sorted((parts[index] for index in rng.permutation(len(parts))), key=lambda cell: not cell.labels.any())
    costs = np.cumsum([max(cell.labels.size, _LEAST_COST_PIXELS) for cell in drawn])
    return drawn[: max(int(np.searchsorted(costs, _MOST_VALIDATION_PIXELS)), 1)]


def _cells(examples: Sequence[Example], side: int) -> Iterator[tuple[slice, slice]]:
    return cells([max(example.labels.shape[axis] for example in examples) for axis in (1, 2)], side)
