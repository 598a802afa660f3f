"""What other maps print that is as compact, as dark or as square as a building, and is none."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import NDArray
from shapely import Polygon

from model_core.synthetic.curves import Curve, blob, dashes, heading, noise, offset, resample, wander
from model_core.synthetic.footprints import moved, slab
from model_core.synthetic.press import FINE, Plate, rings
from model_core.synthetic.symbols import Plates, scatter
from model_core.synthetic.town import Town
from model_core.synthetic.world.inking import screen, stencil_of
from model_core.synthetic.world.legend import Legend, chance, spread
from model_core.synthetic.world.names import glyph

_DINGBATS = "♣♠♧♤✱✲✳✶✹✺❀✿❉❋☘⚘▲△◬⊙⊕⊗◉●◐◕✪❂☢✤✣❖⊛✝✚☨⚑⚐★☆⚓⊥⋎⋏Ψ♀∴☼✕"


def random_symbol(rng: Generator, size_px: float, pen_px: float) -> NDArray[Any]:
    """A tree, a crop or a landmark, as plate pixels."""
    kind = rng.random()
    if kind < 0.3:
        page = glyph("DejaVuSans", ord(_DINGBATS[rng.integers(len(_DINGBATS))]))
        x, y, width, height = cv2.boundingRect(page)
        scale = size_px * FINE / max(width, height)
        return cv2.resize(page[y : y + height, x : x + width], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    side = int(size_px * 1.6) + 4
    plate, middle, radius = Plate(side, side), np.full(2, side / 2), size_px / 2
    foot = middle + [0, radius * 1.35]
    if kind < 0.7:  # A crown, shaded on one side or filled.
        angles = np.linspace(0, 2 * np.pi, 40)
        reach = radius * (1 + rng.choice([0, 0.15]) * np.sin(rng.integers(5, 9) * angles))
        crown = middle + reach[:, None] * np.c_[np.cos(angles) * rng.uniform(0.5, 1), np.sin(angles)]
        plate.stroke([crown], pen_px)
        plate.stroke([crown[:14]], pen_px * rng.uniform(1, 2.2))
        if chance(rng, 0.4):
            plate.dots(middle + rng.normal(0, radius / 2.5, (8, 2)), radius * rng.uniform(0.15, 0.4))
        if chance(rng, 0.7):
            plate.stroke([np.array([middle + [0, radius], foot, foot + [radius * rng.random(), 0]])], pen_px)
    elif kind < 0.85:  # A conifer.
        plate.stroke([np.array([middle - [0, radius], foot])], pen_px)
        for drop in np.linspace(0.3, 1, rng.integers(1, 5)):
            bough = middle + radius * (np.array([[-0.6, 0.5], [0, 0], [0.6, 0.5]]) * drop + [0, 1.5 * drop - 1.2])
            plate.stroke([bough], pen_px * 1.2)
    else:  # A tuft or a palm.
        for angle in np.linspace(-2.7, -0.45, rng.integers(2, 7)):
            plate.stroke([np.array([middle, middle + radius * heading(angle)])], pen_px)
        plate.stroke([np.array([middle, foot]) if chance(rng, 0.5) else middle + [[-radius, 0], [radius, 0]]], pen_px)
    return plate.pixels


def _repeat(plate: Plate, symbol: NDArray[Any], points: Curve) -> None:
    for point in points - np.array(symbol.shape[::-1]) / FINE / 2:
        plate.stamp(symbol, point)


def _edge(rng: Generator, plate: Plate, shape: Polygon, pen_px: float) -> None:
    kind, ring = rng.random(), rings(shape)[0]
    if kind < 0.3:
        plate.stroke([ring], pen_px)
    elif kind < 0.55:
        plate.bars(dashes(ring, (rng.uniform(3, 9), rng.uniform(3, 6))), pen_px * rng.uniform(1, 1.5))
    elif kind < 0.75:
        plate.dots(resample(ring, rng.uniform(4, 9)), pen_px * rng.uniform(0.45, 0.9))


def draw_fields(rng: Generator, plates: Plates, fields: Sequence[Polygon], legend: Legend) -> None:
    """Orchards, woods and tinted plots."""
    style, tinted = legend.style, rng.choice([0, 0.4, 0.8])
    symbols = [random_symbol(rng, spread(rng, 6, 24) * style.symbol_size, style.pen * 0.85) for _ in range(3)]
    # A plot may have any pale colour where the buildings on it are dark.
    is_dark = all(fill.pattern == "solid" for fill in legend.fills) and sum(style.inks["house"]) < 330
    tints = ["field", "green", f"wash {rng.integers(3)}" if is_dark and chance(rng, 0.25) else "field"]
    for field in fields:
        if chance(rng, tinted):
            plates[tints[rng.integers(3)]].fill(rings(field), ink=int(rng.integers(120, 256)))
        _edge(rng, plates["black"], field, style.pen)
        if chance(rng, 0.5):
            symbol, (low, high) = symbols[rng.integers(3)], np.reshape(field.bounds, (2, 2))
            spacing = max(symbol.shape) / FINE * spread(rng, 0.8, 3)
            points = scatter(rng, low, high - low, spacing, rng.choice([0.02, 0.45]))
            _repeat(plates["trees"], symbol, points[shapely.contains_xy(field, *points.T)][:250])


def draw_symbols(rng: Generator, plates: Plates, town: Town, legend: Legend) -> None:
    """Avenues, lone trees, wells, round tanks and landmarks."""
    style = legend.style
    for _ in range(town.count(rng, 2)):
        symbol = random_symbol(rng, spread(rng, 7, 24) * style.symbol_size, style.pen * 0.9)
        points = np.array([town.anywhere(rng) for _ in range(rng.geometric(0.2))])
        if town.lines and chance(rng, 0.4):
            line = town.lines[rng.integers(len(town.lines))]
            points = resample(offset(line.curve, line.half_width + rng.uniform(3, 14)), rng.uniform(16, 50))
        _repeat(plates["trees" if chance(rng, 0.6) else "black"], symbol, points)
    for _ in range(town.count(rng, 0.7)):
        plates[rng.choice(["black", "blue", "red"], p=[0.6, 0.3, 0.1])].dots(
            town.anywhere(rng)[None], rng.uniform(4.5, 8)
        )


def draw_ponds(rng: Generator, plates: Plates, ponds: Sequence[Polygon], legend: Legend) -> None:
    stencil, kind = stencil_of(ponds, plates["black"]), rng.random()
    for plate in plates.values():
        plate.pixels &= ~stencil
    if kind < 0.5:
        is_dotted = kind < 0.35
        lines = screen(rng, stencil.shape, spread(rng, 3, 6), dotted=is_dotted, angle=np.pi / (4 if is_dotted else 2))
        plates["blue" if chance(rng, 0.7) else "pond"].stamp(lines & stencil, rng.normal(0, 0.7, 2))
    if kind < 0.88 or legend.fills[0].pattern != "solid":
        plates[rng.choice(["water", "pond", "pond"])].stamp(stencil // int(rng.integers(1, 4)), rng.normal(0, 0.7, 2))
    ink = "black" if chance(rng, 0.7) and legend.fills[0].pattern != "washed" else "blue"
    plates[ink].stroke([rings(pond)[0] for pond in ponds], legend.style.pen * rng.uniform(0.8, 1.4))


def random_pond(rng: Generator, at: Curve) -> Polygon:
    """Dug tanks are square, and a backwater is long."""
    size = spread(rng, 10, 45)
    if chance(rng, 0.07):
        return shapely.LineString(wander(rng, at, rng.uniform(0, 6.3), 6 * size, 0.1)).buffer(size / 4, quad_segs=2)
    if chance(rng, 0.6):
        return moved(slab(size, size * rng.uniform(0.55, 1)), rng.choice([rng.normal(0, 0.1), rng.uniform(0, 3)]), at)
    return Polygon(blob(rng, at, size / 1.6)).convex_hull


def draw_highway(rng: Generator, plates: Plates, town: Town, legend: Legend) -> list[Polygon]:
    """A coloured road with its slip roads, or a heavy boundary. Returns the ground that it takes."""
    main = wander(rng, town.anywhere(rng), rng.uniform(0, 6.3), 1200, rng.choice([0.003, 0.02, 0.06]))
    kind, width, pen = rng.random(), spread(rng, 2.5, 26), legend.style.pen
    curves = [main]
    for at in rng.integers(len(main) // 3, 2 * len(main) // 3, rng.choice([0, 0, 1, 4])):
        angle = np.arctan2(*(main[at + 1] - main[at])[::-1]) + rng.normal(0, 0.4)
        curves.append(wander(rng, main[at], angle, rng.uniform(100, 400), 0.1))
    widths = [width] + [width * rng.uniform(0.4, 0.8)] * (len(curves) - 1)
    if kind < 0.2:
        width, dash = spread(rng, 2.5, 8), rng.uniform(14, 45)
        pattern = (dash, dash / 3) if chance(rng, 0.5) else (dash, dash / 4, width, dash / 4)
        plates[rng.choice(["black", "red", "purple"], p=[0.6, 0.3, 0.1])].bars(dashes(main, pattern), width)
        return [shapely.LineString(main).buffer(width / 2 + 2, quad_segs=1)]
    if kind < 0.7 and width > 6:
        for cover, less in ((255, 0), (0, 2 * pen)):
            for curve, own in zip(curves, widths, strict=True):
                plates["black"].stroke([curve], own - less, ink=cover)
    ink = "black" if kind > 0.93 and width < 9 else "road" if chance(rng, 0.5) else "red"
    for curve, own in zip(curves, widths, strict=True):
        plates[ink].stroke([curve], own)
    roads = [shapely.LineString(c).buffer(own / 2 - 1, quad_segs=1) for c, own in zip(curves, widths, strict=True)]
    if ink != "black" and width > 6 and chance(rng, 0.35):
        roads.append(_draw_plaza(rng, plates, main, width, ink))
    return roads


def _draw_plaza(rng: Generator, plates: Plates, road: Curve, width: float, ink: str) -> Polygon:
    """Where a road swells, at a toll or a junction."""
    at = len(road) // 2 + rng.integers(-8, 9)
    long, wide, taper = width * rng.uniform([2, 1.8, 0], [5, 3.5, 3])
    plaza = (slab(long, wide) | slab(long + 2 * taper, width)).convex_hull
    plaza = moved(plaza, np.arctan2(*(road[at + 1] - road[at])[::-1]), road[at])
    plates[ink].fill(rings(plaza))
    if chance(rng, 0.6):
        plates["black"].stroke(rings(plaza), rng.uniform(0.8, 2))
    return plaza


def draw_relief(rng: Generator, plates: Plates, town: Town) -> None:
    """Hachures that darken with the slope, or shading, with crags on the steepest ground."""
    heights = noise(rng, (town.height, town.width), spread(rng, 70, 200))
    down, right = np.gradient(cv2.GaussianBlur(heights, (0, 0), 3))
    slope = np.hypot(right, down) + 1e-6
    steepness = (slope / np.percentile(slope[::4, ::4], 90) - rng.uniform(0, 0.5)).clip(0, 1)
    plate = plates["black" if chance(rng, 0.6) else "brown"]
    if chance(rng, 0.25):
        shade = cv2.resize(steepness * (right + down > 0), None, fx=FINE, fy=FINE)
        plate.stamp(cv2.convertScaleAbs(cv2.GaussianBlur(shade, (0, 0), 6), alpha=rng.uniform(50, 130)), (0, 0))
        return
    spacing, length = spread(rng, 3.2, 7), spread(rng, 7, 20)
    starts = rng.uniform(0, [town.width, town.height], (int(1.1 * town.width * town.height / spacing / length), 2))
    at = tuple(starts.astype(int).T[::-1])
    ways = np.c_[right[at], down[at]] / slope[at][:, None]
    for level in (0.15, 0.4, 0.7):
        own = (steepness[at] > level) & (steepness[at] < level * 1.6 + 0.17)
        plate.stroke(np.stack([starts[own], starts[own] + ways[own] * length], axis=1), spacing * level * 0.55)
    for start in starts[steepness[at] > 0.95][: rng.choice([0, 80])]:
        plates["black"].stroke([start + np.cumsum(rng.normal(0, 4, (5, 2)), axis=0)], rng.uniform(1, 3.2))
