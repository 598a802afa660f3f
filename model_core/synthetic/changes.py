"""Plots on which buildings merge, split, are replaced or are extended."""

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon

from model_core.synthetic.footprints import Building, house, house_size, moved, slab, succession

_ON_SITE = 0.3  # The share of the smaller of two buildings that lies on the other.
_DIFFERENT_IOU, _DIFFERENT_INSIDE_IOU = 0.5, 0.4  # The second where one holds the other, as an extension does.


def changed_plot(rng: Generator, shape: Polygon, editions: int, large_share: float) -> list[Building]:
    """One of the four, equally often, and in any edition but the first."""
    kind, when = rng.integers(4), int(rng.integers(1, editions))
    if kind == 0:
        larger = extended(rng, shape)
        return [Building(tuple(shape if e < when else larger for e in range(editions)), extended=True)]
    before, after = ([shape], [different(rng, shape, large_share)]) if kind == 1 else _parts_and_whole(rng, shape)
    if kind == 3 or (kind == 1 and rng.random() < 0.5):
        before, after = after, before
    return succession(before, after, when, editions)


def extended(rng: Generator, shape: Polygon) -> Polygon:
    """A wing on any side, which adds a quarter to as much again."""
    while True:
        (west, south, east, north), area = shape.bounds, shape.area * rng.uniform(0.25, 1.3)
        length, width, side = east - west, north - south, rng.choice([-1, 1])
        share, along = min(rng.uniform(0.4, 1.3), 1), rng.choice([-1, 1, rng.uniform(-1, 1)])
        if rng.random() < 0.5:
            depth = area / (share * width)
            wing = slab(depth + 2, share * width, side * (length + depth - 2) / 2, along * (1 - share) * width / 2)
        else:
            depth = area / (share * length)
            wing = slab(share * length, depth + 2, along * (1 - share) * length / 2, side * (width + depth - 2) / 2)
        whole = shape | moved(wing, 0, np.array([west + east, south + north]) / 2)
        if isinstance(whole, Polygon) and 1.25 <= whole.area / shape.area <= 2:
            return whole


def different(rng: Generator, shape: Polygon, large_share: float) -> Polygon:
    """Any other house, turned and moved at random, that is on the same site and clearly not the same."""
    while True:
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        other = moved(house(rng, house_size(rng, large_share)), angle, rng.normal(0, 0.25 * shape.area**0.5, 2))
        shared = (shape & other).area
        inside, iou = shared / min(shape.area, other.area), shared / (shape | other).area
        if inside >= _ON_SITE and iou < (_DIFFERENT_INSIDE_IOU if inside > 0.8 else _DIFFERENT_IOU):
            return other


def _parts_and_whole(rng: Generator, shape: Polygon) -> tuple[list[Polygon], list[Polygon]]:
    """Two or three houses in a row, 2 to 8 px apart. The whole is they with links between, or one new block."""
    parts, links = [shape], []
    for _ in range(1 + (rng.random() < 0.2)):
        other, last = moved(house(rng, house_size(rng, 0)), rng.choice([0, np.pi / 2]), np.zeros(2)), parts[-1]
        x = last.bounds[2] + rng.uniform(2, 8) - other.bounds[0]
        parts.append(other := moved(other, 0, np.array([x, rng.normal(0, 1.5)])))
        width = max(min(own.bounds[3] - own.bounds[1] for own in (last, other)) * rng.uniform(0.5, 1), 3.8)
        links.append(shapely.box(last.centroid.x, -width / 2, other.centroid.x, width / 2))
    whole = shapely.union_all([*parts, *links])
    if rng.random() < 0.4 or not isinstance(whole, Polygon):
        whole = shapely.box(*whole.bounds)
    return parts, [whole]
