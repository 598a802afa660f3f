"""A town as blocks between streets, and what stands on each. No ink yet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Polygon

from model_core.synthetic.curves import Curve, heading
from model_core.synthetic.footprints import house, moved, slab
from model_core.synthetic.world.legend import Legend, chance, spread


@dataclass(eq=False)
class District:
    """Each of `buildings` is inked as one piece. Pieces that touch are one building."""

    street_px: float = 0
    blocks: list[Polygon] = field(default_factory=list)
    fields: list[Polygon] = field(default_factory=list)  # Blocks that are mostly or wholly unbuilt.
    buildings: list[Polygon] = field(default_factory=list)
    plots: list[Curve] = field(default_factory=list)  # The lines between them.
    walls: list[Curve] = field(default_factory=list)
    rows: list[Polygon] = field(default_factory=list)  # Strips that each hold a row of houses.


def lay_out(rng: Generator, ground: Polygon, legend: Legend) -> District:
    """A town has a few kinds of block, and repeats them."""
    size = legend.house_px
    usual = np.array(_USUAL[legend.genre] if not legend.overprinted else (1, 2, 9, 1, 0, 1), float)
    chances = rng.dirichlet(usual / usual.sum() * 1.6 + 1e-3)
    street_px = max(min(size, 36) * spread(rng, 0.2, 1.1), 2.5)
    district = District(street_px)
    side_px = min(spread(rng, 4, 13) * size, rng.uniform(220, 420))
    for cell in _cells(rng, ground, side_px, rng.choice([0, 0.04, 0.15]), rng.uniform(0, np.pi)):
        for block in polygons(cell.buffer(-street_px / 2 * spread(rng, 0.6, 1.6), join_style="mitre")):
            district.blocks.append(block)
            _USES[rng.choice(len(_USES), p=chances)](rng, district, block, size)
    return district


def polygons(shape: shapely.Geometry, least_area: float = 20) -> list[Polygon]:
    return [part for part in shapely.get_parts(shape) if isinstance(part, Polygon) and part.area > least_area]


def _cells(rng: Generator, ground: Polygon, side: float, crookedness: float, angle: float) -> Iterator[Polygon]:
    """Cut across the longer extent, again and again."""
    corners = shapely.get_coordinates(ground)
    extents = [np.ptp(corners @ heading(angle + turn)) for turn in (0, np.pi / 2)]
    if max(extents) < side * rng.uniform(0.8, 1.7):
        yield ground
        return
    along = angle + np.argmax(extents) * np.pi / 2 + rng.normal(0, crookedness)
    through = np.array(ground.centroid.coords[0]) + heading(along) * max(extents) * rng.uniform(-0.15, 0.15)
    for way in (-1, 1):
        for part in polygons(ground & moved(slab(4000, 4000, way * 2000), along, through)):
            yield from _cells(rng, part, side, crookedness, along)


def _fronts(block: Polygon, least_px: float) -> Iterator[tuple[Curve, float, float]]:
    """The start, direction and length of each side. The block lies towards positive y from it."""
    for start, end in pairwise(shapely.get_coordinates(shapely.orient_polygons(block).exterior)):
        if (length := float(np.linalg.norm(end - start))) > least_px:
            yield start, float(np.arctan2(*(end - start)[::-1])), length


def _angle(block: Polygon) -> float:
    return max(_fronts(block, 0), key=lambda front: front[2])[1]


def _within(rng: Generator, block: Polygon, count: int) -> Curve:
    points = rng.uniform(block.bounds[:2], block.bounds[2:], (2 * count, 2))
    return np.asarray(points[shapely.contains_xy(block, *points.T)][:count])


def compound(rng: Generator, size: float, parts: int) -> Polygon:
    """Wings added one to another, as farms, factories and hospitals grow."""
    at, wings = np.zeros(2), []
    for _ in range(parts):
        sides = size * rng.uniform(0.45, 1.3, 2) * rng.permutation([1, rng.choice([1, 1, 2.2])])
        wings.append(slab(*sides, *at))
        at = at + sides * rng.uniform(-0.5, 0.5, 2) + sides * rng.permutation([0, rng.choice([-0.2, 0.2])])
    return max(polygons(shapely.union_all(wings), 0), key=lambda part: part.area)


def pavilions(rng: Generator, size: float) -> Polygon:
    """Wards in a row, on a corridor."""
    count, width, reach = rng.integers(2, 8), size * rng.uniform(0.45, 0.8), size * rng.uniform(1.5, 4)
    pitch, middle = width + max(width * spread(rng, 0.25, 1.4), 2), rng.choice([0, reach / 2.2])
    wards = [slab(width, reach, pitch * (n - (count - 1) / 2), middle) for n in range(count)]
    return shapely.union_all([*wards, slab(pitch * (count - 1), width * rng.uniform(0.5, 1))])


def _place(district: District, taken: list[Polygon], shape: shapely.Geometry, gap: float) -> None:
    if not shape.is_empty and not (taken and shapely.dwithin(shape, taken, gap).any()):
        taken.append(shape)
        district.buildings += polygons(shape)


def _solid(rng: Generator, district: District, block: Polygon, size: float) -> None:
    """An old town: built over but for yards and alleys."""
    angle, count = _angle(block), rng.poisson(block.area / size**2 * rng.uniform(0, 0.14))
    cuts = [moved(compound(rng, size * 0.8, int(rng.integers(1, 4))), angle, at) for at in _within(rng, block, count)]
    for at in _within(rng, block, rng.poisson(0.7)):
        alley = slab(size * rng.uniform(3, 14), rng.uniform(1.8, 4))
        cuts.append(moved(alley, angle + rng.integers(2) * np.pi / 2 + rng.normal(0, 0.15), at))
    district.buildings += polygons(block - shapely.union_all(cuts))


def _perimeter(rng: Generator, district: District, block: Polygon, size: float) -> None:
    """Houses wall to wall round a courtyard, with wings into it and a gap here and there."""
    depth, gaps, ragged = size * rng.uniform(0.55, 1.3), rng.choice([0, 0.08, 0.3]), rng.choice([0, 0.3, 0.7])
    passages = rng.choice([0, 0.4, 0.7]) if size > 25 else 0  # A foot or two wide, between the walls of neighbours.
    for start, angle, length in _fronts(block, size / 2):
        edges = np.linspace(0, length, max(int(length / size / rng.uniform(0.6, 1.6)), 1) + 1)
        for near, far in pairwise(edges):
            if not chance(rng, gaps):
                far -= spread(rng, 2, 6) * chance(rng, passages)
                reach = depth * (spread(rng, 0.75, 2) if chance(rng, ragged) else 1)
                district.buildings += polygons(
                    moved(shapely.box(near - 0.3, 0, far + 0.3, reach), angle, start) & block
                )
    taken = [block.exterior.buffer(depth * 1.4, quad_segs=1)]
    for at in _within(rng, block, rng.poisson(block.area / size**2 / 14)):
        _place(district, taken, moved(house(rng, size * rng.uniform(0.6, 1.6)), _angle(block), at), 2)


def _plots(rng: Generator, district: District, block: Polygon, size: float) -> None:
    """A house at the front of each plot, and perhaps a shed at the back."""
    taken: list[Polygon] = []
    width, setback = size * rng.uniform(0.6, 1.1), size * rng.choice([0, rng.uniform(0.1, 0.9)])
    pitch = width + max(size * spread(rng, 0.12 if size < 30 else 0.06, 1.1), 2)
    vacant, sheds, unlike = rng.choice([0.03, 0.2, 0.6]), rng.choice([0, 0.5]), rng.choice([0.04, 0.2])
    terraced = rng.choice([0, 0, 0.7]) if size < 30 else 0
    deepest = min(2.4 * block.area / block.length, size * 4.5) * 1.3
    for start, angle, length in sorted(_fronts(block, 2 * pitch), key=lambda front: -front[2])[: rng.choice([2, 4])]:
        depth, built = size * rng.uniform(0.65, 1.15), len(taken)
        if chance(rng, terraced):
            terrace = shapely.box(pitch * rng.random(), setback, length - pitch * rng.random(), setback + depth)
            _place(district, taken, moved(terrace, angle, start) & block, 1.5)
        for near in np.arange(0, length - pitch, pitch):
            district.plots.append(start + np.outer([0, deepest], heading(angle + np.pi / 2)) + near * heading(angle))
            if chance(rng, vacant):
                continue
            wide, deep = np.array([width, depth]) * np.exp(rng.normal(0, unlike, 2))
            shape = slab(wide + pitch * rng.choice([0, 1, 3], p=[0.9, 0.07, 0.03]), deep)
            for _ in range(rng.poisson(size / 28)):  # Porches and bays.
                shape |= slab(*size * rng.uniform(0.2, 0.6, 2), *rng.uniform(-0.5, 0.5, 2) * [wide, deep])
            shape = moved(shape, 0, np.array([near + pitch / 2, setback + deep / 2]))
            _place(district, taken, moved(shape, angle, start) & block, 1.5)
            if size > 18 and chance(rng, sheds):
                wide, deep = size * rng.uniform(0.25, 0.6, 2)
                shed = slab(wide, deep, near + pitch * rng.random(), deepest * rng.uniform(0.6, 1))
                _place(district, taken, moved(shed, angle, start) & block, 2)
        district.plots.append(start + deepest * heading(angle + np.pi / 2) + np.outer([0, length], heading(angle)))
        if len(taken) > built:
            district.rows += polygons(moved(shapely.box(0, setback, length, setback + depth), angle, start) & block)


def _compounds(rng: Generator, district: District, block: Polygon, size: float) -> None:
    taken: list[Polygon] = []
    angle, crooked, walled = _angle(block), rng.choice([0, 0.1, 0.5]), rng.choice([0, 0.4])
    for at in _within(rng, block, 1 + rng.poisson(block.area / size**2 * spread(rng, 0.04, 0.35))):
        kind = rng.random()
        if kind < 0.05:
            shape = pavilions(rng, size)
        else:
            shape = compound(
                rng, size * (spread(rng, 1.5, 5) if kind < 0.15 else spread(rng, 0.5, 1.3)), rng.geometric(0.4)
            )
        turn = angle + rng.normal(0, crooked)
        _place(district, taken, moved(shape, turn, at) & block, spread(rng, 1.6, 4))
        if size > 16 and chance(rng, walled):
            yard = moved(slab(*size * rng.uniform(1.5, 3.5, 2)), turn, at)
            district.walls.append(shapely.get_coordinates(yard)[rng.integers(2) : rng.integers(3, 6)])
    district.fields.append(block)


def _huts(rng: Generator, district: District, block: Polygon, size: float) -> None:
    district.buildings += [hut for hut in hamlet(rng, _within(rng, block, 1).reshape(-1), size) if block.contains(hut)]
    district.fields.append(block)


def hamlet(rng: Generator, centre: Curve, size: float) -> list[Polygon]:
    """Bars and squares packed as tightly as they can be printed, which is how small scales generalise a village."""
    district, angle = District(), rng.uniform(0, np.pi)
    taken: list[Polygon] = []
    width, gap, crooked = size * rng.uniform(0.45, 0.8), spread(rng, 1.5, 5), rng.choice([0.02, 0.12, 0.5])
    columns, rows, longest = rng.integers(2, 10), rng.integers(1, 8), rng.choice([1.4, 2, 4])
    for row in range(rows if len(centre) else 0):
        x = -columns * (width + gap) / 2 + rng.uniform(0, width)
        while x < columns * (width + gap) / 2:
            long, short = width * spread(rng, 1, longest), width * rng.uniform(0.85, 1.1)
            shape, step = (slab(short, long), short) if chance(rng, 0.3) else (slab(long, short), long)
            if longest > 2 and chance(rng, 0.15):
                shape |= slab(short, 2 * short + gap, (step - short) / 2, (short + gap) / 2)
            at = np.array([x + step / 2, (row - rows / 2) * (width * 1.05 + gap)]) + rng.normal(0, 3 * crooked, 2)
            if chance(rng, 0.85):
                _place(district, taken, moved(moved(shape, rng.normal(0, crooked), at), angle, centre), 1.4)
            x += step + gap * rng.uniform(0.9, 1.5)
    return district.buildings


def _open(rng: Generator, district: District, block: Polygon, size: float) -> None:
    district.fields.append(block)


_USES: tuple[Callable[[Generator, District, Polygon, float], None], ...] = (
    _solid,
    _perimeter,
    _plots,
    _compounds,
    _huts,
    _open,
)
_USUAL = {
    "topographic": (2, 2, 3, 2, 1.5, 2.5),
    "town plan": (2, 2.5, 2, 4, 0, 2),
    "cadastre": (1, 3.5, 7, 2.5, 0, 0.6),
}
