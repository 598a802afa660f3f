"""Editions of one town, each printed in its own style, with exact labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from shapely import Polygon

from model_core.examples import Labelled
from model_core.synthetic.curves import heading
from model_core.synthetic.footprints import Building, moved
from model_core.synthetic.lettering import draw_lettering, word_area
from model_core.synthetic.press import FINE, Plate, coarsen, print_and_scan, rings
from model_core.synthetic.style import Family, Style, random_style
from model_core.synthetic.symbols import draw_bands, draw_garden, draw_ground
from model_core.synthetic.town import Town, make_town


@dataclass(frozen=True, eq=False)
class Edition(Labelled):
    """Its ids hold across editions.

    The image lies `shift_xy` pixels right of and below the labels, which are in the true frame.
    """

    style: Style
    veils: NDArray[np.uint8]  # Bit n is set under the veil `model_core.paper.VEILS[n]`.
    shift_xy: tuple[float, float] = (0.0, 0.0)
    descents: tuple[tuple[int, int], ...] = ()  # The ids of each parent and child, for the children that are new here.
    extended: tuple[int, ...] = ()  # The ids of those that are larger than in the edition before.
    left_out: tuple[int, ...] = ()  # The ids of those that stand and are not drawn.


def make_series(
    seed: int,
    width: int,
    height: int,
    *,
    buildings: int,
    editions: int = 4,
    village: float = 8,
    large_share: float = 0.05,
    max_shift_px: float = 0,
    redraw_px: float = 0.3,
    family: Family | None = None,
    restyle: Callable[[Style], Style] = lambda style: style,
    landmarks: tuple[Building, ...] = (),
    changes: float | None = None,
) -> list[Edition]:
    """Draw a series, oldest edition first.

    All but the newest edition are displaced by up to `max_shift_px` along each axis, and every
    building is redrawn about `redraw_px` from its place. `landmarks` get the first ids, and
    `restyle` may change the style that was drawn for each edition. `changes` is the share of plots
    that are meant for a merge, a split, a replacement or an extension; without it there are a few plain ones.
    """
    rng = np.random.default_rng(seed)
    town = make_town(
        rng,
        width,
        height,
        editions=editions,
        buildings=buildings,
        village=village,
        large_share=large_share,
        landmarks=landmarks,
        changes=changes,
    )
    style = random_style(rng, family)
    # Reprints keep most of their plates, so their clutter repeats as exactly as their buildings.
    engraving = int(rng.integers(2**32))
    series = []
    for number in range(editions):
        if number and rng.random() < 0.6:
            style = random_style(rng, family or (style.family if rng.random() < 0.7 else None))
            engraving += rng.random() < 0.6
        edition = _draw(rng, engraving, town, restyle(style), number, redraw_px)
        if max_shift_px and number < editions - 1:
            dx, dy = rng.uniform(-max_shift_px, max_shift_px, 2)
            matrix = np.array([[1, 0, dx], [0, 1, dy]])
            image = cv2.warpAffine(
                edition.image, matrix, (width, height), flags=cv2.INTER_CUBIC, borderValue=style.paper
            )
            edition = replace(edition, image=np.asarray(image, np.uint8), shift_xy=(float(dx), float(dy)))
        series.append(edition)
    return series


def _draw(rng: Generator, engraving: int, town: Town, style: Style, number: int, redraw_px: float) -> Edition:
    plates = {ink: Plate(town.width, town.height) for ink in style.inks}
    draw_ground(np.random.default_rng([engraving, 0]), plates, town, style, number)
    draw_bands(np.random.default_rng([engraving, 2]), plates, town, style)
    tinted = coarsen(plates["tint"].pixels) > 100
    labels = np.zeros((town.height, town.width), np.int32)
    built = Plate(town.width, town.height)
    gardens = rng.choice([0, 0.35]) if style.family == "engraved" else 0
    for identity, building in enumerate(town.buildings, start=1):
        if (outline := building.outlines[number]) is None:
            continue
        outline = _redrawn(rng, outline, redraw_px)
        if rng.random() < gardens:
            (x0, y0), (x1, y1) = outline.exterior.coords[:2]
            angle = float(np.arctan2(y1 - y0, x1 - x0))
            draw_garden(rng, plates["black"], np.array([x0, y0]) + 5 * heading(rng.uniform(0, 6.3)), angle)
        corner = np.maximum(np.floor(outline.bounds[:2]).astype(int) - 2, 0)
        size = np.minimum(np.ceil(outline.bounds[2:]).astype(int) + 2, [town.width, town.height]) - corner
        if size.min() <= 0:
            continue
        stencil = Plate(size[0], size[1], corner.tolist())
        stencil.fill(rings(outline.buffer(-0.25 / FINE, join_style="mitre")))
        _ink_building(rng, plates, outline, stencil.pixels, corner, style)
        built.stamp(stencil.pixels, corner)
        labels[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]][coarsen(stencil.pixels) > 100] = (
            identity
        )
    names = draw_lettering(np.random.default_rng([engraving, 1]), plates, town, style, built.pixels)
    veils = (tinted | word_area(coarsen(names.pixels)) << 1).astype(np.uint8)
    return Edition(print_and_scan(rng, plates, style), labels, style, veils, **events_of(town.buildings, number))


def events_of(buildings: list[Building], edition: int) -> dict[str, Any]:
    """An edition's `descents` and `extended`."""
    changed = [(n, b) for n, b in enumerate(buildings, 1) if edition and b.outlines[edition - 1] != b.outlines[edition]]
    return {
        "descents": tuple((n - back, n) for n, building in changed for back in building.parents),
        "extended": tuple(n for n, building in changed if building.extended),
    }


def _redrawn(rng: Generator, outline: Polygon, amount_px: float) -> Polygon:
    centre = np.array(outline.centroid.coords[0])
    share = amount_px / outline.length * 6
    local = moved(outline, 0, -centre)
    return moved(local, rng.normal(0, share * 0.7), centre + rng.normal(0, amount_px, 2), np.exp(rng.normal(0, share)))


def _ink_building(
    rng: Generator,
    plates: dict[str, Plate],
    outline: Polygon,
    stencil: NDArray[Any],
    corner: NDArray[Any],
    style: Style,
) -> None:
    ink, fill = style.building_ink, style.building_fill
    if rng.random() < style.odd_share:
        if style.family == "lithographed" and rng.random() < 0.75:
            ink = "purple"
        else:
            fill = str(rng.choice(["solid", "hatched", "outlined"]))
    if fill == "solid" or outline.area < 60:
        # Heavily inked or worn plates round the corners.
        plates[ink].stamp(cv2.medianBlur(stencil, 5) if style.wear > 0.6 else stencil, corner)
        return
    wall = 2 * round(style.pen * FINE * 0.8) + 1
    inside = cv2.erode(stencil, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (wall, wall)))
    pattern = stencil - inside
    if fill == "hatched":
        y, x = np.indices(stencil.shape)
        pitch = round(8 * style.symbol_size) + 1
        lines = (x + y) % pitch < pitch * 0.4
        if style.pen > 2.2:
            lines |= (x - y) % pitch < pitch * 0.25
        pattern[lines & (inside > 0)] = 255
    elif style.tinted and style.symbol_size > 1:
        plates["tint"].stamp(inside, corner)
    plates[ink].stamp(pattern, corner)
