"""A past and a future for the buildings of a scene, whatever their shapes."""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon

from model_core.synthetic.changes import different
from model_core.synthetic.footprints import Building, moved, slab, succession
from model_core.synthetic.world.blocks import polygons
from model_core.synthetic.world.legend import chance, spread

_LEAST_CHANGED_PX = 130  # Of a smaller building, a map shows only whether it stands.


class Quarter(NamedTuple):
    """Its buildings come or go together, in the edition `when`."""

    ground: Polygon
    when: int
    is_new: bool
    bare: range  # The editions that have no streets or plots on it.


def random_quarters(rng: Generator, shapes: list[Polygon], editions: int) -> list[Quarter]:
    """Streets mostly come with the houses, and mostly outlast them."""
    quarters = []
    for centre in rng.choice(shapely.centroid(shapes), rng.poisson(1.1)):
        reach, when, is_new = spread(rng, 25, 110), int(rng.integers(1, editions)), chance(rng, 0.5)
        near = [shape for shape in shapes if centre.distance(shape.centroid) < reach]
        unbuilt = range(when) if is_new else range(when, editions)
        bare = (range(editions), unbuilt, range(0))[rng.choice(3, p=[0.3, 0.45, 0.25] if is_new else [0.4, 0.2, 0.4])]
        quarters.append(Quarter(shapely.MultiPolygon(near).convex_hull.buffer(3), when, is_new, bare))
    return quarters


def histories(rng: Generator, shapes: list[Polygon], editions: int, quarters: list[Quarter]) -> list[Building]:
    """Buildings come and go one by one, and also a quarter at a time."""
    built, razed, altered = spread(rng, 0.05, 0.4), spread(rng, 0.03, 0.25), rng.choice([0.05, 0.2, 0.4])
    index, buildings = shapely.STRtree(shapes), list[Building]()
    for shape in shapes:
        when, event = int(rng.integers(1, editions)), rng.random()
        is_built, is_razed = event < built, event > 1 - razed
        for quarter in quarters:
            if quarter.ground.contains(shape.centroid) and chance(rng, 0.93):
                when, is_built, is_razed = quarter.when, quarter.is_new, not quarter.is_new
        if is_built or is_razed:
            first, stop = (when, editions - chance(rng, 0.1 * (when < editions - 1))) if is_built else (0, when)
            buildings.append(Building(tuple(shape if first <= e < stop else None for e in range(editions))))
        elif shape.area > _LEAST_CHANGED_PX and chance(rng, altered):
            buildings += _altered(rng, shape, when, editions, index)
        else:
            buildings.append(Building((shape,) * editions))
    return buildings


def _altered(rng: Generator, shape: Polygon, when: int, editions: int, others: shapely.STRtree) -> list[Building]:
    """Extended, merged, split or replaced, if there is room for that."""
    (angle, length), centre, kind = long_axis(shape), np.array(shape.centroid.coords[0]), rng.random()
    if kind < 0.35:
        wing = moved(slab(length, 2 * length, length * rng.uniform(0.52, 0.8)), angle + rng.integers(2) * np.pi, centre)
        if len(rest := polygons(shape - wing)) == 1 and 0.45 < rest[0].area / shape.area < 0.8:
            return [Building(tuple(rest[0] if e < when else shape for e in range(editions)), extended=True)]
    elif kind < 0.7:
        gap = moved(slab(rng.uniform(3, 3 + length / 5), 3 * length, rng.normal(0, length / 10)), angle, centre)
        if len(parts := polygons(shape - gap, 30)) > 1:
            return succession(*((parts, [shape]) if chance(rng, 0.5) else ([shape], parts)), when, editions)
    elif shape.area < 3000 and shape.contains(shape.centroid):
        unit = max(shape.area**0.5 / 14, 1)
        upright = moved(moved(shape, 0, -centre), -angle, np.zeros(2), 1 / unit)
        other = moved(different(rng, upright, 0.1), angle, centre, unit)
        if len(others.query(other, "dwithin", 1.5)) == 1:
            return succession(*(([other], [shape]) if chance(rng, 0.5) else ([shape], [other])), when, editions)
    return [Building((shape,) * editions)]


def long_axis(shape: Polygon) -> tuple[float, float]:
    """The direction and the length of the rectangle round it."""
    sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(shape))[:3], axis=0)
    x, y = max(sides.tolist(), key=lambda own: np.hypot(*own))
    return float(np.arctan2(y, x)), float(np.hypot(x, y))
