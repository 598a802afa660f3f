"""Series in any legend, whose editions are redrawn as real ones are.

Symbols move, lose their shapes and grow, and those that then have no room are left out.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import NDArray
from shapely import Polygon

from model_core.synthetic.curves import noise
from model_core.synthetic.footprints import moved, slab
from model_core.synthetic.press import FINE, Plate, rings
from model_core.synthetic.series import Edition, events_of
from model_core.synthetic.world import clutter
from model_core.synthetic.world.blocks import polygons
from model_core.synthetic.world.histories import histories, long_axis, random_quarters
from model_core.synthetic.world.legend import Genre, Legend, chance, random_legend, spread
from model_core.synthetic.world.scene import Landscape, is_legible, make_landscape, printed

_MOST_BUILDINGS, _TRIES = 220, 5


@dataclass(frozen=True, kw_only=True, eq=False)
class _Hand:
    """How one drawing departs from the ground."""

    drift: NDArray[np.float32]  # x and y for each pixel: how neighbours have moved together, away from the roads.
    jitter_px: float
    reshaping: float  # The spread of the log of a side.
    enlargement: float = 1  # Of a small house.
    squared_px: float = 0  # The area under which a house is a standard square.
    least_px: float = 0  # The area under which a shed is left out.
    porches: float = 0  # The share of buildings that are drawn with a porch more or less.


def make_redrawn_series(rng: Generator, side: int, editions: int) -> list[Edition]:
    """Each edition's labels lie on its own ink."""
    genres: tuple[Genre, ...] = ("topographic", "town plan", "cadastre")
    while True:
        legend = random_legend(rng, genres[rng.choice(3, p=[0.66, 0.12, 0.22])])
        landscape = make_landscape(rng, side, legend)
        shapes = polygons(shapely.union_all(shapely.buffer(landscape.buildings, 0.01)), 12)
        if 3 < len(shapes) < _MOST_BUILDINGS:
            series = _editions(rng, replace(landscape, buildings=shapes), legend, editions)
            if all(map(is_legible, series)):
                return series


def _editions(rng: Generator, land: Landscape, legend: Legend, count: int) -> list[Edition]:
    buildings = histories(rng, land.buildings, count, quarters := random_quarters(rng, land.buildings, count))
    side, series = land.town.width, list[Edition]()
    drawn: dict[Polygon, Polygon | None] = {}  # A reprint keeps what was drawn before.
    for number in range(count):
        if not number or chance(rng, 0.6):
            hand, warp, drawn = _random_hand(rng, legend, side), _field(rng, side, _slack(rng, legend)), {}
            own_land, engraving = _resurveyed(rng, land, legend), int(rng.integers(2**32))
            other = random_legend(rng, legend.genre)
            fills = other.fills if chance(rng, 0.15) and not other.overprinted else legend.fills
            legend = replace(legend, fills=fills)
        if chance(rng, 0.6):
            legend = replace(legend, style=random_legend(rng, legend.genre).style)
        standing = {n: shape for n, b in enumerate(buildings, 1) if (shape := b.outlines[number])}
        _draw_new(rng, hand, list(standing.values()), drawn, legend.house_px)
        shown = {n: own for n, shape in standing.items() if (own := drawn[shape])}
        plates = own_land.plates | {"black": deepcopy(own_land.plates["black"])}
        for ground in (quarter.ground for quarter in quarters if number in quarter.bare):
            plates["black"].fill(rings(ground), ink=0)
        edition = printed(np.random.default_rng(engraving), Landscape(plates, land.town, list(shown.values())), legend)
        left_out = tuple(standing.keys() - shown.keys())
        edition = replace(edition, labels=_labels(shown, side), left_out=left_out, **events_of(buildings, number))
        series.append(_warped(edition, warp + _field(rng, side, 0.5)))
    return series


def _slack(rng: Generator, legend: Legend) -> float:
    """What alignment leaves between two drawings."""
    return float(rng.choice([0.5, 2, min(legend.house_px * rng.uniform(0.2, 0.6), 13)]))


def _field(rng: Generator, side: int, px: float, grain: float = 250) -> NDArray[np.float32]:
    return np.stack([noise(rng, (side, side), grain) for _ in range(2)], axis=-1) * np.float32(px)


def _random_hand(rng: Generator, legend: Legend, side: int) -> _Hand:
    size, looseness = legend.house_px, rng.choice([0.15, rng.random(), rng.random()])
    if legend.genre != "topographic":
        return _Hand(
            drift=_field(rng, side, looseness * size * 0.12, 120),
            jitter_px=looseness * size * 0.07,
            reshaping=looseness * 0.12,
            least_px=size**2 * rng.uniform(0.08, 0.25) * chance(rng, 0.15),
            porches=rng.uniform(0, 0.7),
        )
    return _Hand(
        drift=_field(rng, side, looseness * size * 0.3, spread(rng, 50, 160)),
        jitter_px=looseness * size * 0.2,
        reshaping=looseness * 0.2,
        enlargement=rng.uniform(0.8, 1.2) if chance(rng, 0.86) else rng.uniform(1.2, 1.8),
        squared_px=size**2 * rng.uniform(1, 2.6) * chance(rng, 0.35),
        least_px=size**2 * rng.uniform(0.25, 0.5) * chance(rng, 0.06),
    )


def _resurveyed(rng: Generator, land: Landscape, legend: Legend) -> Landscape:
    """Without some of its colours, and with other symbols."""
    side, plates = land.town.width, {}
    for ink, plate in land.plates.items():
        plates[ink] = Plate(side, side)
        if ink == "black" or chance(rng, 0.75):
            plates[ink].stamp(plate.pixels, rng.normal(0, 1.5, 2))
    weight = rng.choice([cv2.MORPH_DILATE, cv2.MORPH_ERODE, cv2.MORPH_CLOSE])
    plates["black"].pixels = cv2.morphologyEx(plates["black"].pixels, int(weight), np.ones((2, 2), np.uint8))
    clutter.draw_symbols(rng, plates, land.town, legend)
    if chance(rng, 0.15):
        clutter.draw_highway(rng, plates, land.town, legend)
    return replace(land, plates=plates)


def _draw_new(
    rng: Generator, hand: _Hand, shapes: list[Polygon], drawn: dict[Polygon, Polygon | None], house_px: float
) -> None:
    """Find room for those that are not `drawn` yet, large ones first. Where there is none, a few touch a neighbour."""
    taken = [own for shape in shapes if (own := drawn.get(shape))]
    for shape in sorted((s for s in shapes if s not in drawn), key=lambda s: -s.area * rng.uniform(0.5, 1)):
        drawn[shape] = None
        if shape.area < hand.least_px:
            continue
        centre = np.array(shape.centroid.coords[0])
        symbol = _symbol(rng, hand, moved(shape, 0, -centre), house_px)
        place = centre + hand.drift[tuple(centre[::-1].clip(0, len(hand.drift) - 1).astype(int))]
        for attempt in range(_TRIES):
            own = moved(symbol, 0, place + rng.normal(0, hand.jitter_px + 0.5 * attempt, 2))
            is_last = attempt == _TRIES - 1
            if is_last and (hand.enlargement < 1.2 or shape.area > 4 * house_px**2):
                own = moved(shape, 0, place - centre)
            elif shapely.dwithin(own, taken or [None], 1.3 * chance(rng, 0.9)).any():
                continue
            drawn[shape] = own
            taken.append(own)
            break


def _symbol(rng: Generator, hand: _Hand, shape: Polygon, house_px: float) -> Polygon:
    """The shape lies round the origin. A large building keeps its size better than a small one."""
    (angle, length), origin = long_axis(shape), np.zeros(2)
    smallness = min(1.3 * house_px / length, 1)
    if shape.area < hand.squared_px:
        side = max(house_px * 0.65, 5.5) * hand.enlargement
        return moved(slab(side - 3, side - 3).buffer(1.5, quad_segs=2), angle + rng.normal(0, 0.2), origin)
    shape = moved(shape, -angle, origin)
    if smallness > 0.5 and chance(rng, 2 * hand.reshaping):
        shape = moved(shapely.box(*shape.bounds), 0, origin, (shape.area / shapely.box(*shape.bounds).area) ** 0.5)
    if chance(rng, hand.porches):
        corner = rng.choice(shapely.get_coordinates(shape.exterior))
        porch = slab(*min(length, house_px) * rng.uniform(0.2, 0.6, 2), *corner * rng.uniform(0.8, 1, 2))
        shape = max(polygons(shape | porch if chance(rng, 0.6) else shape - porch, 0) or [shape], key=shapely.area)
    stretch = np.exp(rng.normal(0, hand.reshaping * smallness, 2)) * hand.enlargement**smallness
    return moved(shape, angle + rng.normal(0, 0.6 * hand.reshaping * smallness), origin, stretch)


def _labels(shown: dict[int, Polygon], side: int) -> NDArray[np.int32]:
    plate = Plate(side, side)
    plate.pixels = plate.pixels.astype(np.int32)
    for identity, shape in shown.items():
        plate.fill(rings(shape), ink=identity)
    return np.asarray(plate.pixels[::FINE, ::FINE], np.int32)


def _warped(edition: Edition, field: NDArray[Any]) -> Edition:
    source = np.indices(edition.labels.shape, np.float32)[::-1].transpose(1, 2, 0) - field

    def seen(array: NDArray[Any], interpolation: int) -> NDArray[Any]:
        return cv2.remap(array, source, None, interpolation, borderMode=cv2.BORDER_REPLICATE)

    labels, veils = seen(edition.labels, cv2.INTER_NEAREST), seen(edition.veils, cv2.INTER_NEAREST)
    return replace(edition, image=seen(edition.image, cv2.INTER_CUBIC), labels=labels, veils=veils)
