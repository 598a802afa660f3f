"""The shapes of buildings, and the histories that change them from edition to edition."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon, box


@dataclass(frozen=True)
class Building:
    """One identity: its footprint in each edition, oldest first, or None where it does not stand."""

    outlines: tuple[Polygon | None, ...]
    parents: tuple[int, ...] = ()  # Those whose place it took, by how far before it they are listed.
    extended: bool = False


def slab(length: float, width: float, x: float = 0, y: float = 0) -> Polygon:
    return box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)


def house(rng: Generator, size: float) -> Polygon:
    """A footprint about `size` long, centred on the origin and lying along x."""
    width = max(size * rng.uniform(0.45, 1.0), 3.8)
    if size > 26:
        width = rng.uniform(8, min(0.7 * size, 90) if rng.random() < 0.4 else 19)
    shape = slab(size, width)
    if 45 < size < 150 and rng.random() < 0.25:
        depth, wall = rng.uniform(0.5, 1) * size, rng.uniform(6, 0.2 * size)
        opening = rng.choice([0, 0, wall + 1])
        return slab(size, depth) - slab(size - 2 * wall, depth - 2 * wall, 0, opening)
    if size > 24 and rng.random() < 0.25:  # The U, E and H of barracks and schools.
        wall = max(size * rng.uniform(0.14, 0.3), 5)
        reach, shape = wall * rng.uniform(1.4, 3), slab(size, wall)
        middle = rng.choice([0, (reach - wall) / 2])
        for end in (-1, 1, 0)[: 2 + (wall < 0.2 * size and rng.random() < 0.5)]:
            shape = shape | slab(wall, reach, end * (size - wall) / 2, middle)
        return shape
    for _ in range(int(rng.choice([0, 1, 2, 3], p=[0.62, 0.26, 0.09, 0.03])) if size > 10 else 0):
        wing = max(size * rng.uniform(0.15, 0.45), 3.5)
        at = rng.choice([-1, 1, rng.uniform(-1, 1)]) * (size - wing) / 2
        reach = rng.uniform(0.25, 1.0) * min(width, 30)
        shape = shape | slab(wing, width + reach, at, rng.choice([-1, 1]) * reach / 2)
    return shape


def house_size(rng: Generator, large_share: float) -> float:
    """Lengths as national series have them: mostly 7 to 25 px, with a long tail."""
    if rng.random() < large_share:
        return float(min(24 + rng.exponential(28), 170))
    return float(np.clip(rng.lognormal(np.log(13), 0.4), 4.5, 45))


def succession(before: list[Polygon], after: list[Polygon], when: int, editions: int) -> list[Building]:
    """The buildings `after` take the place of those `before` in the edition `when`."""
    old = [Building((shape,) * when + (None,) * (editions - when)) for shape in before]
    return old + [
        Building((None,) * when + (shape,) * (editions - when), tuple(range(n + 1, n + 1 + len(old))))
        for n, shape in enumerate(after)
    ]


def history(rng: Generator, shape: Polygon, editions: int, *, may_change: bool = True) -> list[Building]:
    """What happens on one plot: standing, built, demolished, and if it may change, extended, replaced or merged."""

    def during(outline: Polygon, first: int, stop: int) -> Building:
        return Building(tuple(outline if first <= e < stop else None for e in range(editions)))

    if editions == 1:
        return [during(shape, 0, 1)]
    event, when = rng.random(), int(rng.integers(1, editions))
    west, south, east, north = shape.bounds
    length, width = east - west, north - south
    if event < 0.27:
        stop = int(rng.integers(when + 1, editions + 1)) if rng.random() < 0.2 else editions
        return [during(shape, when, stop)]
    if event < 0.41:
        return [during(shape, 0, when)]
    plain = may_change and shape.area > 0.99 * length * width
    if event < 0.50 and plain and length > 10:
        before = slab(length * 0.78, width, rng.choice([-1, 1]) * length * 0.11)
        return [Building(tuple(before if e < when else shape for e in range(editions)), extended=True)]
    if event < 0.56 and plain and length > 19:
        part = length * rng.uniform(0.3, 0.38)
        ends = [slab(part, width * rng.uniform(0.7, 1), s * (length - part) / 2) for s in (-1, 1)]
        earlier = ends[: rng.integers(1, 3)]  # One is replaced; two are merged.
        return succession(earlier, [shape], when, editions)
    return [during(shape, 0, editions)]


def moved(shape: Polygon, angle: float, to: np.ndarray, scale: float | np.ndarray = 1.0) -> Polygon:
    """Scale and turn a shape about the origin, then put the origin at `to`."""
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return shapely.transform(shape, lambda points: (points * scale) @ turn + to)
