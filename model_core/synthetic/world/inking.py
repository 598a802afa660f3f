"""Buildings on the plates, in any of a legend's fills."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import NDArray
from shapely import Polygon

from model_core.synthetic.curves import dashes, heading
from model_core.synthetic.press import FINE, Plate, rings
from model_core.synthetic.symbols import Plates
from model_core.synthetic.world.legend import Fill, Legend, chance, spread
from model_core.synthetic.world.names import random_word

_DETAILED_PX = 22  # From this size of house on, a plan shows what is inside it.


def stencil_of(shapes: Sequence[Polygon], like: Plate) -> NDArray[np.uint8]:
    stencil = Plate(like.pixels.shape[1] // FINE, like.pixels.shape[0] // FINE)
    for shape in shapely.buffer(np.array(shapes, object), -0.25 / FINE, join_style="mitre"):
        stencil.fill(rings(shape))
    return stencil.pixels


def screen(rng: Generator, shape: tuple[int, ...], pitch_px: float, *, dotted: bool, angle: float) -> NDArray[np.uint8]:
    """Plate pixels of parallel lines, crossed lines or dots."""
    y, x = (np.arange(side, dtype=np.float32) / np.float32(pitch_px * FINE) for side in shape)
    duty, layers = rng.uniform(0.28, 0.6), []
    for way in (heading(angle), heading(angle + np.pi / 2))[: 2 if dotted or chance(rng, 0.2) else 1]:
        phase = x * np.float32(way[0]) + y[:, None] * np.float32(way[1])
        off_line = np.abs(phase - np.rint(phase))
        layers.append(cv2.convertScaleAbs(np.maximum((duty / 2 - off_line) * pitch_px * FINE + 0.5, 0), alpha=255))
    return np.asarray(np.min(layers, axis=0) if dotted else np.max(layers, axis=0), np.uint8)


def ink_buildings(rng: Generator, plates: Plates, buildings: Sequence[Polygon], legend: Legend) -> NDArray[np.uint8]:
    """Returns the plate pixels that they cover."""
    shares = np.array([fill.share for fill in legend.fills])
    chosen = rng.choice(len(shares), len(buildings), p=shares / shares.sum())
    groups = [[b for b, own in zip(buildings, chosen, strict=True) if own == n] for n in range(len(shares))]
    stencils = [stencil_of(group, plates["black"]) for group in groups]
    built = np.asarray(np.max(stencils, axis=0), np.uint8)
    if legend.genre != "topographic" or chance(rng, 0.7):  # Other lines stop at the walls.
        for ink, plate in plates.items():
            if not (legend.overprinted and ink.startswith("wash")):
                plate.pixels &= ~built
    # A draughtsman keeps trees and symbols clear of houses.
    plates["trees"].pixels[cv2.dilate(built, np.ones((4 * FINE + 1,) * 2, np.uint8)) > 0] = 0
    left = built.copy()
    for fill, group, stencil in zip(legend.fills, groups, stencils, strict=True):
        if group:
            _ink(rng, plates, stencil & left, fill, legend.house_px)
            left &= ~stencil
    main = legend.fills[0]
    if main.wall_px and main.pattern != "solid" and legend.house_px > _DETAILED_PX:
        _interiors(rng, plates["black"], buildings, built, legend)
    return built


def _ink(rng: Generator, plates: Plates, stencil: NDArray[Any], fill: Fill, house_px: float) -> None:
    if fill.pattern in ("hatched", "stippled"):
        pitch_px, angle = (
            spread(rng, 2.2, np.clip(house_px / 4.5, 3, 7.5)),
            rng.choice([np.pi / 4, -np.pi / 4, rng.uniform(0, np.pi)]),
        )
        lines = screen(rng, stencil.shape, pitch_px, dotted=fill.pattern == "stippled", angle=angle)
        plates[fill.ink].stamp(lines & stencil, (0, 0))
    elif fill.pattern == "solid":
        rounded = cv2.medianBlur(stencil, int(rng.choice([1, 1, 5, 7])))
        plates[fill.ink].stamp(rounded, (0, 0))
    if wash := fill.ink if fill.pattern == "washed" else fill.wash:
        plates[wash].stamp(stencil, rng.normal(0, 0.6, 2))  # It is laid on by hand, or printed out of register.
    if fill.wall_px:
        width = round(fill.wall_px * FINE)
        inside = cv2.erode(stencil, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2))
        if chance(rng, 0.35):  # The shaded sides are heavier.
            inside = cv2.erode(inside, np.ones((width + 1,) * 2, np.uint8), anchor=(0, 0))
        is_own = fill.pattern in ("hatched", "stippled") and chance(rng, 0.7)
        plates[fill.ink if is_own else "black"].stamp(stencil - inside, (0, 0))


def _interiors(rng: Generator, black: Plate, buildings: Sequence[Polygon], built: NDArray[Any], legend: Legend) -> None:
    """Party walls, partitions, crosses and notes."""
    marks = Plate(built.shape[1] // FINE, built.shape[0] // FINE)
    busy, pen = rng.uniform(0.3, 1.6) * (1 if legend.genre == "cadastre" else 0.25), legend.style.pen
    if chance(rng, 0.7 if legend.genre == "cadastre" else 0.2):
        marks.stroke([ring for building in buildings for ring in rings(building)], pen)
    for building in buildings:
        corners = shapely.get_coordinates(shapely.oriented_envelope(building))[:4]
        if len(corners) < 4:
            continue
        origin, sides = corners[0], corners[[1, 3]] - corners[0]
        if building.area < legend.house_px**2 * 0.6 and chance(rng, busy * 0.5):
            marks.stroke([corners[[0, 2]], corners[[1, 3]]], pen)
            continue
        amount = busy * min(building.area / legend.house_px**2, 12)
        for _ in range(rng.poisson(1.2 * amount)):
            line = origin + np.c_[[rng.random()] * 2, [0, rng.choice([1, rng.random()])]] @ rng.permutation(sides)
            marks.stroke(dashes(line, (4, 3)) if chance(rng, 0.4) and np.ptp(line) > 9 else [line], pen)
        for _ in range(rng.poisson(1.8 * amount)):
            angle = np.arctan2(*sides[rng.integers(2)][::-1])
            word = random_word(rng, rng.uniform(8, 17), angle=angle, letters=int(rng.choice([1, 1, 3, 6])))
            marks.stamp(word, origin + rng.uniform(0.1, 0.9, 2) @ sides - np.array(word.shape[::-1]) / FINE / 2)
    black.stamp(marks.pixels & built, (0, 0))


def overprint(rng: Generator, plates: Plates, rows: Sequence[Polygon], buildings: Sequence[Polygon]) -> None:
    """Colour over whole rows of houses and the gaps between them, or over single ones."""
    alone = rng.uniform(0.1, 0.7)
    tree = shapely.STRtree(buildings)
    left = set(range(len(buildings)))
    for row in rows:
        own = set(tree.query(row, "intersects").tolist()) & left
        plate, left = plates[f"wash {rng.integers(3)}"], left - own
        for shape in [buildings[n] for n in own] if chance(rng, alone) else [row]:
            plate.fill([ring + rng.normal(0, 0.6, 2) for ring in rings(shape)])
    for number in left:
        if chance(rng, 0.7):
            plates[f"wash {rng.integers(3)}"].fill(rings(buildings[number]))
