"""Everything on a sheet but buildings and lettering: the clutter that a detector must ignore."""

import numpy as np
from numpy.random import Generator

from model_core.synthetic.curves import Curve, dashes, heading, normals, offset, resample, wander
from model_core.synthetic.press import FINE, Plate
from model_core.synthetic.style import Style
from model_core.synthetic.town import Feature, Town

Plates = dict[str, Plate]


def draw_ground(rng: Generator, plates: Plates, town: Town, style: Style, edition: int) -> None:
    for area in town.areas:
        if area.since <= edition:
            _cover(rng, plates, area, style)
    if style.family != "plain" or rng.random() < 0.6:
        relief = plates["black" if rng.random() < 0.05 else "brown"]
        pattern = [None, None, (14, 7), (2, 6)][rng.integers(4)]
        for line in town.contours:
            parts = dashes(line.curve, pattern) if pattern and line.kind == "index" else [line.curve]
            relief.stroke(parts, style.pen * (1.5 if line.kind == "index" else 0.9))
    lines = [line for line in town.lines if line.since <= edition]
    for line in lines:
        if line.kind in _PENS:
            _PENS[line.kind](rng, plates, line, style)
    _roads(rng, plates, [line for line in lines if line.kind in ("highway", "road", "track")], style)
    for _ in range(town.count(rng, 0.8)):  # The grid and folds.
        through, way = town.anywhere(rng), heading(rng.choice([0, np.pi / 2]))
        plates["black"].stroke([through + np.outer([-400, 400], way)], rng.uniform(0.6, 1.6) * style.pen)
    for _ in range(town.count(rng, 3)):
        _point_symbol(rng, plates, town.anywhere(rng), style)
    specks = rng.uniform(0, [town.width, town.height], (town.count(rng, 25 * style.wear), 2))
    plates["black"].dots(specks, rng.uniform(0.2, 1, len(specks)))


def draw_bands(rng: Generator, plates: Plates, town: Town, style: Style) -> None:
    """Freeways and tinted boundaries. They are as wide as a hall, and differ from one by having no end."""
    if style.family != "lithographed" or style.building_ink == "red":
        return
    for _ in range(town.count(rng, 0.6)):
        curve = wander(rng, town.anywhere(rng), rng.uniform(0, 6.3), 1400, rng.choice([0.003, 0.02, 0.05]))
        width = rng.uniform(12, 38)
        if rng.random() < 0.4:
            plates["red"].stroke([curve], width, ink=int(rng.integers(70, 200)))
            if rng.random() < 0.5:
                plates["black"].bars(dashes(offset(curve, width / 2), (40, 8, 6, 8)), style.pen)
        else:
            plates["red"].stroke([curve], width * 0.75)
            casing = [offset(curve, side * width * 0.375) for side in (-1, 1, 0)[: rng.integers(2, 4)]]
            plates["black"].stroke(casing, style.pen * rng.uniform(0.4, 1.2))


def scatter(rng: Generator, low: Curve, size: Curve, spacing: float, jitter: float) -> Curve:
    points = np.mgrid[0 : size[0] : spacing, 0 : size[1] : spacing].reshape(2, -1).T + low
    return np.asarray(points + rng.uniform(-jitter, jitter, points.shape) * spacing)


def _cover(rng: Generator, plates: Plates, area: Feature, style: Style) -> None:
    flat = {"wood": "green", "lake": "water", "tint": "tint"}.get(area.kind)
    if flat and style.tinted:
        plates[flat].fill([area.curve], ink=int(rng.integers(170, 256)))
        if area.kind == "lake":
            plates["blue"].stroke([area.curve], style.pen)
        if style.family != "engraved":
            return
    if area.kind == "tint":
        return
    low = np.floor(area.curve.min(axis=0))
    size = np.ceil(area.curve.max(axis=0) - low).astype(int) + 1
    pattern, stencil = (Plate(size[0], size[1], low.tolist()) for _ in range(2))
    unit, ink = style.symbol_size, "black"
    if area.kind == "wood":
        trees = scatter(rng, low, size, rng.uniform(13, 22) * unit, 0.45)
        pattern.dots(trees, rng.uniform(1.6, 3.8, len(trees)) * unit, ring=True)
    if area.kind in ("wood", "sand"):
        spacing = rng.uniform(6.5, 12) if area.kind == "wood" else rng.uniform(4, 7)
        stipple = scatter(rng, low, size, spacing * unit, 0.5)
        pattern.dots(stipple, rng.uniform(0.3, rng.uniform(0.7, 1.7), len(stipple)))
    elif area.kind == "vineyard":
        vines, way = scatter(rng, low, size, rng.uniform(5, 9) * unit, 0.05), heading(rng.uniform(0, 3))
        pattern.stroke(np.stack([vines, vines + way * rng.uniform(1, 5)], axis=1), style.pen * 0.8)
    else:
        ink = "blue" if rng.random() < 0.8 else "black"
        reeds = scatter(rng, low, size, 4.0 if area.kind == "lake" else 11.0, 0.4 * (area.kind == "marsh"))
        pattern.stroke(np.stack([reeds, reeds + [7, 0]], axis=1), 1.2)
    stencil.fill([area.curve])
    plates[ink].stamp(pattern.pixels & stencil.pixels, low)
    if rng.random() < 0.7:
        plates[ink].stroke([area.curve], style.pen * 0.7)


def _roads(rng: Generator, plates: Plates, roads: list[Feature], style: Style) -> None:
    black = plates["black"]
    if not style.cased_roads:
        for road in roads:
            ink = "red" if road.kind == "highway" and rng.random() < 0.6 else "black"
            plates[ink].stroke([road.curve], road.half_width * rng.uniform(0.7, 1.35))
        return
    for road in roads:
        near, far = offset(road.curve, road.half_width), offset(road.curve, -road.half_width)
        shaded = style.family == "engraved" and road.kind != "track" and rng.random() < 0.5
        plate = plates["purple"] if road.since and style.odd_share > 0.2 else black
        plate.stroke([near], style.pen * (1.9 if shaded else 1))
        broken = road.kind == "track" or rng.random() < 0.1
        plate.stroke(dashes(far, (rng.uniform(6, 13), rng.uniform(4, 7))) if broken else [far], style.pen)
    for road in roads:  # Clearing the carriageways last opens the junctions.
        for plate in (black, plates["purple"]):
            plate.stroke([road.curve], 2 * road.half_width - style.pen - 1, ink=0)
        if road.kind == "highway" and style.tinted:
            parts = dashes(road.curve, (rng.uniform(14, 30), rng.uniform(12, 25)))
            if rng.random() < 0.5:
                plates["red"].bars(parts, 2 * road.half_width)
            else:
                plates["red"].stroke([road.curve], 2 * road.half_width)


def _path(rng: Generator, plates: Plates, line: Feature, style: Style) -> None:
    plates["black"].stroke([line.curve], style.pen * rng.uniform(0.9, 1.9))


def _trail(rng: Generator, plates: Plates, line: Feature, style: Style) -> None:
    ink = "purple" if style.odd_share > 0.2 and rng.random() < 0.5 else "black"
    plates[ink].bars(dashes(line.curve, (rng.uniform(6, 16), rng.uniform(4, 9))), style.pen * rng.uniform(0.7, 1.5))


def _ticks(curve: Curve, spacing: float, start: float, end: float | Curve) -> Curve:
    points = resample(curve, spacing)
    return np.stack([points + start * normals(points), points + end * normals(points)], axis=1)


def _railway(rng: Generator, plates: Plates, line: Feature, style: Style) -> None:
    black, kind, half = plates["black"], rng.random(), rng.uniform(2.2, 4.2)
    if kind < 0.45:
        for rail in (-1, 1, 3)[: rng.integers(2, 4)]:
            black.stroke([offset(line.curve, rail * half)], half * rng.uniform(0.8, 1.5))
    elif kind < 0.53:  # Sidings.
        black.stroke([offset(line.curve, 1.4 * half * rail) for rail in range(-2, 3)], style.pen)
    elif kind < 0.75:
        black.stroke([offset(line.curve, -half), offset(line.curve, half)], style.pen)
        black.bars(dashes(line.curve, (rng.uniform(10, 28),) * 2), 2 * half)
    else:
        black.stroke([line.curve], rng.uniform(1.5, 6))
        black.stroke(_ticks(line.curve, rng.uniform(10, 45), -5, 5), style.pen)
    if rng.random() < 0.4:
        plates["brown"].stroke(_ticks(line.curve, 4.5, 8, 17), 1.5)


def _stream(rng: Generator, plates: Plates, line: Feature, style: Style) -> None:
    plates["blue"].stroke([line.curve], style.pen * rng.uniform(0.9, 2.4))
    if rng.random() < 0.15:
        plates["black"].dots(resample(offset(line.curve, 3), rng.uniform(11, 18)), rng.uniform(2, 3.7))


def _river(rng: Generator, plates: Plates, line: Feature, style: Style) -> None:
    waterlines = np.linspace(-line.half_width, line.half_width, rng.integers(2, 9))
    plates["blue"].stroke([offset(line.curve, distance) for distance in waterlines], style.pen)
    plates["water"].stroke([line.curve], 2 * line.half_width)


def _boundary(rng: Generator, plates: Plates, line: Feature, style: Style) -> None:
    plate, kind = plates["red" if rng.random() < 0.08 else "black"], rng.random()
    if kind < 0.55:
        radius = rng.uniform(1.6, 3.7) * style.symbol_size
        points = resample(line.curve, radius * rng.uniform(3.2, 5.5))
        plate.dots(
            points + rng.normal(0, rng.uniform(0.2, 1.2), points.shape), radius * rng.normal(1, 0.11, len(points))
        )
        return
    width, dash, gap = rng.uniform(2.2, 4.8), rng.uniform(11, 26), rng.uniform(5, 11)
    pattern = (dash, gap) if kind < 0.75 else (dash, gap, width + 1, gap)
    draw = plate.bars if rng.random() < 0.6 else plate.stroke
    draw(dashes(line.curve, pattern), width)
    if kind > 0.93:
        plate.stroke(_ticks(line.curve, sum(pattern), -5, 5), width * 0.7)


def _bank(rng: Generator, plates: Plates, line: Feature, style: Style) -> None:
    """Hachures: wedges that hang from the edge of a slope."""
    plate, spacing = plates["black" if rng.random() < 0.3 else "brown"], rng.uniform(3.5, 6.5)
    for row in range(rng.integers(1, 4)):
        reach = rng.uniform(6, 15)
        edge = offset(line.curve, 14.0 * row)
        plate.stroke(_ticks(edge, spacing, 0, reach), 1.0)
        plate.stroke(_ticks(edge, spacing, 0, reach / 2), spacing * rng.uniform(0.3, 0.55))


def _point_symbol(rng: Generator, plates: Plates, at: Curve, style: Style) -> None:
    black, kind, size = plates["black"], rng.choice(6, p=[0.55, 0.09, 0.09, 0.09, 0.09, 0.09]), rng.uniform(4, 8)
    if kind == 0:  # Spot height.
        black.dots(at[None], rng.uniform(1.6, 4.2))
    elif kind == 1:  # Trigonometric point.
        black.stroke([at + size * np.array([[0, -1.2], [1, 0.7], [-1, 0.7], [0, -1.2]])], style.pen)
        black.dots(at[None], 1.2)
    elif kind == 2:  # Cross.
        way = size * heading(rng.choice([0, np.pi / 4]))
        black.stroke([np.array([at - way, at + way]), at + np.outer([-1, 1], way[::-1] * [-1, 1])], style.pen * 1.2)
    elif kind == 3:  # Well, or the ring of a route number.
        plates[rng.choice(["black", "blue", "red"])].dots(at[None], size * rng.choice([0.6, 3]), ring=True)
    else:  # Orchard.
        trees = scatter(rng, at, rng.uniform(10, 60, 2), rng.uniform(9, 15), 0.1)
        plates["black" if kind == 4 else "green"].dots(trees, rng.uniform(1.2, 2.4), ring=rng.random() < 0.6)


def draw_garden(rng: Generator, plate: Plate, at: Curve, angle: float) -> None:
    """A dotted bed, as engravers put against farmhouses."""
    beds = np.mgrid[: rng.integers(2, 6), : rng.integers(2, 5)].reshape(2, -1).T * rng.uniform(2.6, 3.8)
    turned = (beds - beds.mean(axis=0)) @ np.array([heading(angle), heading(angle + np.pi / 2)])
    plate.dots(at + turned, rng.uniform(1, 2.1) / FINE)


_PENS = {
    "path": _path,
    "trail": _trail,
    "railway": _railway,
    "stream": _stream,
    "river": _river,
    "boundary": _boundary,
    "bank": _bank,
}
