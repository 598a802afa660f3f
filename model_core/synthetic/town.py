"""What is on the ground, and when: roads, water, land cover and buildings. No ink yet."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

import contourpy
import numpy as np
import shapely
from numpy.random import Generator
from shapely import LineString, Polygon
from shapely.geometry.base import BaseGeometry

from model_core.synthetic.changes import changed_plot
from model_core.synthetic.curves import Curve, blob, heading, noise, offset, resample, tangents, wander
from model_core.synthetic.footprints import Building, history, house, house_size, moved

# Kind of line: how many cross a 400 px square, their length, their bend, the half width kept clear.
_LINES = {
    "highway": (0.3, 900, 0.025, 5.5),
    "road": (1.0, 700, 0.05, 4.2),
    "track": (0.9, 450, 0.07, 3.4),
    "path": (1.6, 300, 0.06, 0.5),
    "trail": (0.7, 300, 0.08, 0.0),
    "railway": (0.28, 1100, 0.01, 6.0),
    "stream": (0.8, 500, 0.16, 0.0),
    "river": (0.15, 900, 0.05, 11.0),
    "boundary": (0.9, 550, 0.07, 3.0),
    "bank": (0.7, 160, 0.1, 0.0),
}
_AREAS = {"wood": 1.0, "vineyard": 0.2, "marsh": 0.12, "lake": 0.15, "tint": 0.3, "sand": 0.15}
_STREETS = ("highway", "road", "track", "path")
_BUCKET_PX = 64


@dataclass(frozen=True, eq=False)
class Feature:
    kind: str
    curve: Curve
    since: int = 0
    half_width: float = 0.0


@dataclass(eq=False)
class Town:
    width: int
    height: int
    editions: int
    large_share: float
    changes: float | None = None
    lines: list[Feature] = field(default_factory=list)
    areas: list[Feature] = field(default_factory=list)
    contours: list[Feature] = field(default_factory=list)
    buildings: list[Building] = field(default_factory=list)
    _taken: dict[tuple[int, int], list[BaseGeometry]] = field(default_factory=lambda: defaultdict(list))

    def count(self, rng: Generator, per_square: float) -> int:
        """How many things to draw, given how many a 400 px square holds on average."""
        return int(rng.poisson(per_square * self.width * self.height / 400**2))

    def anywhere(self, rng: Generator) -> Curve:
        return rng.uniform(0, [self.width, self.height])

    def is_free(self, shape: BaseGeometry, gap: float) -> bool:
        near = [other for key in _buckets(shape, gap) for other in self._taken.get(key, ())]
        return not near or not shapely.dwithin(shape, near, gap).any()

    def take(self, shape: BaseGeometry) -> None:
        for key in _buckets(shape, 0):
            self._taken[key].append(shape)

    def add_line(self, line: Feature) -> None:
        self.lines.append(line)
        if line.half_width > 2:
            # Houses may touch a road's casing, so the strip kept clear is narrower than the road.
            for start in range(0, len(line.curve) - 1, 8):
                self.take(LineString(line.curve[start : start + 9]).buffer(line.half_width - 2.1, quad_segs=1))

    def add_plot(self, rng: Generator, shape: Polygon, angle: float, at: Curve) -> None:
        """Give a plot its history, unless something else is in the way."""
        is_changed = self.changes and self.editions > 1 and rng.random() < self.changes
        changed = changed_plot(rng, shape, self.editions, self.large_share) if is_changed else []
        plot = moved(shapely.union_all([o for b in changed for o in b.outlines]) if changed else shape, angle, at)
        if self.is_free(plot, gap=1.6):
            self.take(plot)
            for building in changed or history(rng, shape, self.editions, may_change=self.changes is None):
                outlines = tuple(o and moved(o, angle, at) for o in building.outlines)
                self.buildings.append(replace(building, outlines=outlines))


def _buckets(shape: BaseGeometry, pad: float) -> Iterator[tuple[int, int]]:
    x0, y0, x1, y1 = ((np.array(shape.bounds) + [-pad, -pad, pad, pad]) // _BUCKET_PX).astype(int)
    return product(range(x0, x1 + 1), range(y0, y1 + 1))


def make_town(
    rng: Generator,
    width: int,
    height: int,
    *,
    editions: int,
    buildings: int,
    village: float = 8,
    large_share: float = 0.05,
    landmarks: tuple[Building, ...] = (),
    changes: float | None = None,
) -> Town:
    """A landscape with about `buildings` buildings, in settlements of `village` on average."""
    town = Town(width, height, editions, large_share, changes)
    _add_land(rng, town)
    town.buildings += landmarks
    for landmark in landmarks:
        town.take(shapely.union_all([o for o in landmark.outlines if o]).buffer(4))
    streets = [line for line in town.lines if line.kind in _STREETS]
    for _ in range(20 * buildings):
        left = buildings - len(town.buildings)
        if left <= 0:
            break
        size, kind = min(int(rng.geometric(1 / village)), left), rng.random()
        if kind < 0.18 and size > 5:
            _add_estate(rng, town, size)
        elif kind < 0.75 and streets:
            _add_village(rng, town, streets[rng.integers(len(streets))], size)
        else:
            centre, angle = town.anywhere(rng), rng.uniform(0, np.pi)
            for _ in range(size):
                at = centre + rng.normal(0, 9 * size**0.5, 2)
                town.add_plot(rng, house(rng, house_size(rng, town.large_share)), angle + _skew(rng), at)
    return town


def _skew(rng: Generator) -> float:
    return float(rng.choice([0, 0, np.pi / 2]) + rng.normal(0, rng.choice([0.03, 0.3])))


def _add_land(rng: Generator, town: Town) -> None:
    for kind, (per_square, length, bend, half_width) in _LINES.items():
        for _ in range(town.count(rng, per_square)):
            straight = rng.random() < 0.2
            angle = rng.choice([0, np.pi / 2]) if straight and rng.random() < 0.4 else rng.uniform(0, 6.3)
            curve = wander(rng, town.anywhere(rng), angle, length * rng.uniform(0.5, 1.3), 0 if straight else bend)
            since = int(rng.integers(town.editions)) if rng.random() < 0.2 else 0
            town.add_line(Feature(kind, curve, since, half_width * rng.uniform(0.9, 1.25)))
    for _ in range(town.count(rng, 0.3)):
        _add_streets(rng, town)
    for kind, per_square in _AREAS.items():
        for _ in range(town.count(rng, per_square)):
            since = int(rng.integers(town.editions)) if kind == "tint" else 0
            town.areas.append(Feature(kind, blob(rng, town.anywhere(rng), rng.uniform(35, 150)), since))
            if kind == "lake" or (kind == "wood" and rng.random() < 0.5):
                town.take(Polygon(town.areas[-1].curve).buffer(0))
    ground = noise(rng, (town.height // 6 + 2, town.width // 6 + 2), rng.uniform(25, 60))
    ground += 0.08 * noise(rng, ground.shape, 7)
    tracer = contourpy.contour_generator(z=ground, line_type="Separate")
    for number, level in enumerate(np.arange(-3, 3, rng.choice([0.2, 0.4, 0.7, 1.0, 1.6]))):
        kind = "index" if number % 5 == 0 else "contour"
        town.contours += [Feature(kind, 6 * np.asarray(c)) for c in tracer.lines(level) if len(c) > 3]


def _add_streets(rng: Generator, town: Town) -> None:
    """A grid or a loop of streets. The blocks between them look like outlined buildings."""
    centre, angle, half_width = town.anywhere(rng), rng.uniform(0, np.pi), rng.uniform(3.6, 5.5)
    since = int(rng.integers(town.editions)) if rng.random() < 0.3 else 0
    if rng.random() < 0.25:
        town.add_line(Feature("road", resample(blob(rng, centre, rng.uniform(11, 40)), 3), since, half_width))
        return
    for way in (angle, angle + np.pi / 2):
        for distance in np.cumsum(rng.uniform(20, 85, rng.integers(2, 5))) - 110:
            street = wander(rng, centre + distance * heading(way + np.pi / 2), way, rng.uniform(130, 280), 0.004)
            town.add_line(Feature("road", street, since, half_width))


def _add_village(rng: Generator, town: Town, street: Feature, size: int) -> None:
    """Houses along a street: against its edge, set back from it, and in the yards behind."""
    points = resample(street.curve, 2.0)
    along, centre = tangents(points), rng.integers(len(points))
    goal = len(town.buildings) + size
    for _ in range(4 * size):
        index = int(centre + rng.normal(0, 4 + 1.3 * size))
        if not 0 <= index < len(points) or len(town.buildings) >= goal:
            continue
        angle = float(np.arctan2(along[index, 1], along[index, 0]))
        shape = house(rng, house_size(rng, town.large_share))
        skew = _skew(rng)
        side = rng.choice([-1, 1])
        _, below, _, above = moved(shape, skew, np.zeros(2)).bounds
        setback = rng.choice([0, 0, rng.uniform(1, 5), rng.uniform(3, 30)])
        distance = street.half_width + setback + (-below if side > 0 else above)
        at = points[index] + side * distance * heading(angle + np.pi / 2)
        if (at > 0).all() and (at < [town.width, town.height]).all():
            town.add_plot(rng, shape, angle + skew, at)


def _add_estate(rng: Generator, town: Town, size: int) -> None:
    """Close rows of like houses along a lane, as barracks and planned housing are drawn."""
    length, width = rng.uniform(6, rng.choice([22, 22, 45])), rng.uniform(6, 13)
    turn = rng.choice([0, np.pi / 2])
    pitch, depth = (width, length) if turn else (length, width)
    gap, rows = rng.uniform(2, 8), int(rng.integers(1, 4))
    reach = max(size / rows / 1.3, 3) * (pitch + gap)
    lane = wander(rng, town.anywhere(rng), rng.uniform(0, 6.3), reach + 16, rng.choice([0, 0.08]))
    if town.is_free(LineString(lane), gap=4):
        town.add_line(Feature("road", lane, 0, 4.2))
    goal = len(town.buildings) + size
    for row, side in product(range(rows), (-1, 1)):
        points = resample(offset(lane, side * (4.2 + gap / 2 + depth / 2 + row * (depth + gap))), pitch + gap)
        for at, (dx, dy) in zip(points, tangents(points), strict=True):
            shape = moved(shapely.box(-0.5, -0.5, 0.5, 0.5), 0, np.zeros(2), rng.normal(1, 0.06, 2) * [length, width])
            if len(town.buildings) < goal:
                town.add_plot(rng, shape, np.arctan2(dy, dx) + turn, at)
