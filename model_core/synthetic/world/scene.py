"""One scene: a legend, a landscape, perhaps a town on it, and the sheet that is printed of them."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import NDArray
from shapely import Polygon

from model_core.synthetic.curves import Curve, blob, noise, offset, resample, tangents, wander
from model_core.synthetic.footprints import moved, slab
from model_core.synthetic.lettering import draw_lettering, word_area
from model_core.synthetic.press import FINE, Plate, coarsen, print_and_scan, rings
from model_core.synthetic.series import Edition
from model_core.synthetic.symbols import Plates, draw_ground
from model_core.synthetic.town import Town, make_town
from model_core.synthetic.world import clutter
from model_core.synthetic.world.blocks import District, compound, hamlet, lay_out, pavilions, polygons
from model_core.synthetic.world.inking import ink_buildings, overprint, screen, stencil_of
from model_core.synthetic.world.legend import Genre, Legend, chance, random_legend, spread
from model_core.synthetic.world.names import draw_names, number_plots

_LEAST_CONTRAST = 28  # Between a building and the ground around it, in the colour in which they differ most.


@dataclass(frozen=True, eq=False)
class Landscape:
    """All that a sheet shows but its names. The buildings are not on the plates yet."""

    plates: Plates
    town: Town
    buildings: list[Polygon]


def make_scene(rng: Generator, side: int, genre: Genre | None = None) -> Edition:
    """Nobody prints a map on which the buildings cannot be seen, so such a scene is drawn again."""
    while True:
        legend = random_legend(rng, genre)
        if is_legible(scene := printed(rng, make_landscape(rng, side, legend), legend)):
            return scene


def is_legible(scene: Edition) -> bool:
    built = (scene.labels > 0).view(np.uint8)
    around = cv2.dilate(built, np.ones((9, 9), np.uint8)) - cv2.dilate(built, np.ones((3, 3), np.uint8))
    inside, outside = (np.array(cv2.mean(scene.image, mask)) for mask in (built, around))
    return not built.any() or bool((outside - inside).max() > _LEAST_CONTRAST)


def make_landscape(rng: Generator, side: int, legend: Legend) -> Landscape:
    style, is_rural = legend.style, legend.genre == "topographic"
    plates = {ink: Plate(side, side) for ink in style.inks}
    houses = int(rng.choice([0, 10, 30, 70]) * side**2 / 400**2) if is_rural else 0
    town = make_town(rng, side, side, editions=1, buildings=houses, village=int(rng.choice([2, 8, 20])))
    if chance(rng, 0.4 if is_rural else 0.8):
        town.contours.clear()
    if not is_rural:
        town.areas[:] = [area for area in town.areas if area.kind != "tint"]
    draw_ground(rng, plates, town, style, 0)
    buildings = [outline for building in town.buildings if (outline := building.outlines[0])]
    if is_rural and buildings and chance(rng, 0.35):
        buildings = _standard_squares(rng, buildings, legend)
    if is_rural:
        buildings = _countryside(rng, plates, town, legend, buildings)
    if chance(rng, 0.5 if is_rural else 1):
        ground = Polygon(blob(rng, town.anywhere(rng), side * spread(rng, 0.25, 0.9 if is_rural else 2))).convex_hull
        if not is_rural and chance(rng, 0.8 if legend.genre == "cadastre" else 0.55):
            ground = moved(slab(1.5 * side, 1.5 * side), 0, np.full(2, side / 2))
        ground = ground.simplify(12) & slab(1.5 * side, 1.5 * side, side / 2, side / 2)
        buildings = _clear_of(buildings, [ground]) + _town(rng, plates, ground, legend)
    for _ in range(town.count(rng, 0.6 if is_rural else 0.12)):
        roads = clutter.draw_highway(rng, plates, town, legend)
        touching = _beside(rng, legend, roads[0], side) if is_rural else []
        buildings = _clear_of(buildings, [*roads, *touching]) + touching
    clutter.draw_symbols(rng, plates, town, legend)
    return Landscape(plates, town, buildings)


def printed(rng: Generator, landscape: Landscape, legend: Legend) -> Edition:
    """With its buildings and names. Each connected footprint has an id."""
    plates, town, style = deepcopy(landscape.plates), landscape.town, legend.style
    tinted = coarsen(plates["tint"].pixels) > 60
    built = ink_buildings(rng, plates, landscape.buildings, legend)
    names = draw_names(rng, plates, legend, built)
    if chance(rng, 0.4 * (legend.genre == "topographic")):
        names.stamp(draw_lettering(rng, plates, town, style, built | names.pixels).pixels, (0, 0))
    if chance(rng, 0.3):  # The grid runs across everything.
        y = rng.uniform(0, town.height)
        plates["black"].stroke([np.array([[0, y], [town.width, y]])], style.pen)
    veils = (tinted | word_area(coarsen(names.pixels)) << 1).astype(np.uint8)
    return Edition(_aged(rng, print_and_scan(rng, plates, style)), _numbered(built), style, veils)


def _clear_of(buildings: list[Polygon], taken: list[Polygon]) -> list[Polygon]:
    """Small ones on that ground go, and large ones are cut."""
    ground = shapely.union_all(taken)
    shapely.prepare(ground)
    hit = shapely.intersects(ground, np.array(buildings, object))
    cut = [b - ground.buffer(2) for b, is_hit in zip(buildings, hit, strict=True) if is_hit and b.area > 900]
    return [b for b, is_hit in zip(buildings, hit, strict=True) if not is_hit] + [
        p for c in cut for p in polygons(c, 90)
    ]


def _countryside(rng: Generator, plates: Plates, town: Town, legend: Legend, houses: list[Polygon]) -> list[Polygon]:
    """Relief, fields, ponds and hamlets. Returns all the buildings."""
    if chance(rng, 0.13):
        clutter.draw_relief(rng, plates, town)
    fields = [Polygon(blob(rng, town.anywhere(rng), spread(rng, 12, 130))) for _ in range(town.count(rng, 2))]
    clutter.draw_fields(rng, plates, [p for field in fields for p in polygons(field.buffer(0))], legend)
    for _ in range(town.count(rng, rng.choice([0.5, 2, 4]))):
        centre = town.anywhere(rng)
        is_compact = chance(rng, 0.45)
        if huts := hamlet(rng, centre, legend.house_px) if is_compact else _ribbon(rng, plates, centre, legend):
            hull = shapely.MultiPolygon(huts).convex_hull.buffer(3)
            houses = _clear_of(houses, [hull]) + huts
            if is_compact:
                plates["black"].fill(rings(hull), ink=0)
            clutter.draw_fields(rng, plates, [hull.buffer(rng.uniform(0, 15))] * chance(rng, 0.3), legend)
    for _ in range(town.count(rng, 1.2)):  # Hospitals, forts and works.
        shape = _landmark(rng, legend, town.anywhere(rng))
        houses = _clear_of(houses, [shape.buffer(2)]) + polygons(shape)
    if chance(rng, 0.45):
        spots = [np.array(h.centroid.coords[0]) + rng.normal(0, 25, 2) for h in houses[:: rng.integers(2, 10)]]
        ponds: list[Polygon] = []
        for at in [*spots[:25], *(town.anywhere(rng) for _ in range(town.count(rng, 4)))]:
            if not shapely.dwithin(pond := clutter.random_pond(rng, at), ponds or [None], 2).any():
                ponds.append(pond)
        clutter.draw_ponds(rng, plates, ponds, legend)
        houses = _clear_of(houses, ponds)
    return houses


def _landmark(rng: Generator, legend: Legend, at: Curve) -> Polygon:
    """A hospital, a works, a long shed, or a fort with slanting walls round a narrow yard."""
    size, kind = legend.house_px * rng.uniform(0.9, 1.6), rng.random()
    if kind > 0.87:
        shape = slab(spread(rng, 120, 700), size * rng.uniform(0.9, 2.2))
    elif kind < 0.2:
        length, width = size * rng.uniform([2, 0.9], [4.5, 1.8])
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [length, width] / 2 + rng.normal(0, size / 6, (4, 2))
        outer = shapely.MultiPoint([*corners, (length * rng.uniform(0.5, 0.7), 0)]).convex_hull
        bastions = [moved(slab(size / 2, size / 2), rng.uniform(0, 3), c) for c in corners if chance(rng, 0.3)]
        shape = shapely.union_all([outer, *bastions]) - outer.buffer(-width * rng.uniform(0.22, 0.4))
    elif kind < 0.35:
        wall = size * rng.uniform(0.35, 0.7)
        outer = moved(
            Polygon(blob(rng, np.zeros(2), 1)).convex_hull, 0, np.zeros(2), size * rng.uniform([1.2, 0.6], [2.6, 1.1])
        )
        shape = outer - outer.buffer(-wall, join_style="mitre")
    else:
        shape = pavilions(rng, size) if kind < 0.65 else compound(rng, 1.7 * size, rng.geometric(0.4))
        if chance(rng, 0.4):
            shape -= slab(size * rng.uniform(0.7, 2), rng.uniform(2, 5), *rng.normal(0, size / 3, 2))
    return moved(shape, rng.uniform(0, np.pi), at)


def _beside(rng: Generator, legend: Legend, road: Polygon, side: int) -> list[Polygon]:
    """A landmark that a highway touches or cuts."""
    points = shapely.get_coordinates(road)
    points = points[((points > 0) & (points < side)).all(axis=1)]
    return (
        polygons(_landmark(rng, legend, rng.choice(points) + rng.normal(0, 12, 2)) - road, 120) if len(points) else []
    )


def _standard_squares(rng: Generator, houses: list[Polygon], legend: Legend) -> list[Polygon]:
    """Some series draw every small house as one symbol, whose corners print round."""
    side = legend.house_px * rng.uniform(0.6, 0.8)
    square = slab(side - 3, side - 3).buffer(1.5, quad_segs=2)
    centres = shapely.get_coordinates(shapely.centroid(houses))
    return [
        moved(square, rng.uniform(0, 3), at) if own.area < 220 else own for own, at in zip(houses, centres, strict=True)
    ]


def _ribbon(rng: Generator, plates: Plates, centre: Curve, legend: Legend) -> list[Polygon]:
    """Like houses strung evenly along a lane, which may be in their own ink and touch them. Dots in a row are none."""
    lane = wander(rng, centre, rng.uniform(0, 6.3), rng.uniform(90, 300), rng.choice([0.01, 0.06, 0.12]))
    depth, pen, half = legend.house_px * rng.uniform(0.58, 0.85), legend.style.pen, rng.choice([0, rng.uniform(2.5, 4)])
    plates["black"].stroke([lane], 2 * (half + depth + 3), ink=0)
    ink = legend.fills[0].ink if chance(rng, 0.5) else "black"
    plates[ink].stroke(
        [offset(lane, half), offset(lane, -half)], pen * rng.uniform(0.7, 1.4), int(rng.integers(150, 256))
    )
    built, huts = lane[len(lane) // 5 : -len(lane) // 5], list[Polygon]()
    for side in (-1, 1)[: rng.integers(1, 3)]:
        length, gap, setback = depth * rng.choice([1, rng.uniform(1, 2)]), spread(rng, 2, 10), rng.choice([0, 2, 4])
        points = resample(offset(built, side * (half + pen / 2 + depth / 2 + setback)), length + gap)
        for at, (dx, dy) in zip(points, tangents(points), strict=True):
            shape = slab(*rng.uniform(0.9, 1.1, 2) * [length, depth])
            hut = moved(shape, np.arctan2(dy, dx) + rng.normal(0, 0.06), at + rng.normal(0, 0.4, 2))
            if chance(rng, 0.92) and not shapely.dwithin(hut, huts or [None], 1.4).any():
                huts.append(hut)
    return huts


def _town(rng: Generator, plates: Plates, ground: Polygon, legend: Legend) -> list[Polygon]:
    """Streets and blocks in the place of whatever was drawn there. Returns their buildings."""
    district, pen = lay_out(rng, ground, legend), legend.style.pen
    is_urban_tint = legend.genre == "topographic" and chance(rng, 0.25)
    spared = district.fields if legend.genre == "town plan" and chance(rng, 0.7) else []
    erased = stencil_of([ground], plates["black"]) & ~stencil_of(spared, plates["black"])
    for ink, plate in plates.items():
        if ink != "brown" or not is_urban_tint:
            plate.pixels &= ~erased
    if is_urban_tint:
        return _urban_tint(rng, plates, ground, district, pen)
    if legend.genre != "topographic" and chance(rng, 0.15):  # Streets have a colour of their own.
        plates["road"].stamp(
            (erased & ~stencil_of(district.blocks, plates["black"])) // int(rng.integers(3, 8)), (0, 0)
        )
    if chance(rng, 0.8) and district.street_px > 3 * pen:
        plates["black"].stroke([rings(block)[0] for block in district.blocks], pen)
    if chance(rng, 0.45 if legend.genre == "topographic" else 0.85):
        lines = Plate(*(side // FINE for side in erased.shape[::-1]))
        lines.stroke(district.plots, pen * rng.uniform(0.6, 1))
        plates["black"].stamp(lines.pixels & stencil_of(district.blocks, lines), (0, 0))
    if legend.genre != "topographic" and chance(rng, 0.7 if legend.genre == "cadastre" else 0.2):
        number_plots(rng, plates["black"], district.plots)
        fronts = [resample(rings(block)[0], legend.house_px) for block in district.blocks]
        number_plots(rng, plates["black"], [np.array(pair) for front in fronts for pair in pairwise(front)])
    plates["black"].stroke(district.walls, pen * rng.uniform(1, 2.6))
    clutter.draw_fields(rng, plates, [field for field in district.fields if chance(rng, 0.6)], legend)
    if legend.overprinted:
        overprint(rng, plates, district.rows, district.buildings)
    return district.buildings


def _urban_tint(rng: Generator, plates: Plates, ground: Polygon, district: District, pen: float) -> list[Polygon]:
    """One tint over blocks and streets alike, on which only landmarks are drawn."""
    stencil = stencil_of([ground], plates["black"])
    if chance(rng, 0.5):
        dots = screen(rng, stencil.shape, spread(rng, 3.5, 8), dotted=chance(rng, 0.7), angle=rng.uniform(0, 3))
        plates[rng.choice(["red", "purple", "black"], p=[0.7, 0.15, 0.15])].stamp((dots & stencil) // 2, (0, 0))
        stencil = stencil // 3
    plates["tint"].stamp(stencil, (0, 0))
    if chance(rng, 0.5):
        plates["black"].stroke([rings(block)[0] for block in district.blocks], pen)
    else:
        streets = stencil_of([ground], plates["black"]) & ~stencil_of(district.blocks, plates["black"])
        if streets.mean() < 0.25 * 255 * stencil.astype(bool).mean():
            plates["black"].stamp(cv2.erode(streets, np.ones((3, 3), np.uint8)), (0, 0))
        else:
            plates["black"].stroke([rings(block)[0] for block in district.blocks], 1.5 * pen)
    return [building for building in district.buildings if building.area < 900 and chance(rng, 0.04)]


def _numbered(built: NDArray[Any]) -> NDArray[np.int32]:
    """One id for each connected footprint. A crack of half a pixel does not print, so it parts nothing."""
    closed = cv2.morphologyEx(built, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    ids = cv2.connectedComponents(closed, connectivity=4)[1]
    largest = np.max([ids[row::FINE, column::FINE] for row, column in np.ndindex(FINE, FINE)], axis=0)
    return np.asarray(largest * (coarsen(closed) > 100), np.int32)


def _aged(rng: Generator, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Stains, folds and a scanner's streaks."""
    if chance(rng, 0.6):
        return image
    height, width = image.shape[:2]
    stain = (noise(rng, (height, width), spread(rng, 30, 200)) - 0.5).clip(0) * rng.uniform(0, 0.12)
    streaks = rng.normal(0, float(rng.choice([0, 0.02])), size=(width,)).astype(np.float32)
    fold = np.exp(-(((np.arange(width, dtype=np.float32) - rng.uniform(-width, width)) / spread(rng, 1, 8)) ** 2))
    loss = (stain + fold * rng.uniform(0, 0.3))[..., None] * np.array([0.6, 1, 1.6], np.float32) + streaks[:, None]
    return np.asarray((image * (1 - loss)).clip(0, 255), np.uint8)
