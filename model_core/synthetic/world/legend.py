"""The conventions of one sheet: how large its buildings are, how they are inked, and in what colours."""

import colorsys
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from model_core.paper import Colour
from model_core.synthetic.style import Style, random_style

Genre = Literal["topographic", "town plan", "cadastre"]
Pattern = Literal["solid", "hatched", "stippled", "washed", "open"]
_WASHES = (245, 232, 120), (245, 175, 190), (165, 205, 228), (250, 205, 215), (190, 190, 185), (240, 190, 150)
_REDS = (215, 50, 45), (185, 45, 40), (240, 110, 85), (200, 75, 40), (225, 90, 100), (150, 45, 40)
_GREENS = (
    (185, 200, 100),
    (150, 200, 110),
    (205, 225, 170),
    (120, 170, 90),
    (200, 215, 70),
    (170, 195, 160),
    (170, 175, 115),
)


@dataclass(frozen=True, kw_only=True)
class Fill:
    """One way to ink a building. `ink` and `wash` name plates."""

    pattern: Pattern
    ink: str
    share: float
    wall_px: float = 0  # The width of its outline.
    wash: str | None = None  # A colour that is laid over the pattern.


@dataclass(frozen=True, kw_only=True)
class Legend:
    genre: Genre
    style: Style
    house_px: float  # The length of an ordinary house.
    fills: tuple[Fill, ...]
    overprinted: bool  # Bands of colour run along the rows of houses, as on a thematic map.


def chance(rng: Generator, share: float) -> bool:
    return bool(rng.random() < share)


def spread(rng: Generator, least: float, most: float) -> float:
    """Evenly on a log scale."""
    return float(least * (most / least) ** rng.random())


def any_colour(rng: Generator, saturation: tuple[float, float], value: tuple[float, float]) -> Colour:
    """Seldom green, which is kept for vegetation."""
    hue = rng.random() if chance(rng, 0.25) else rng.uniform(0.55, 1.15) % 1
    red, green, blue = colorsys.hsv_to_rgb(hue, rng.uniform(*saturation), rng.uniform(*value))
    return 255 * red, 255 * green, 255 * blue


def _near(rng: Generator, colours: tuple[Colour, ...], by: float = 10) -> Colour:
    red, green, blue = np.clip(colours[rng.integers(len(colours))] + rng.normal(0, by, 3), 0, 255)
    return red, green, blue


def random_legend(rng: Generator, genre: Genre | None = None) -> Legend:
    genres: tuple[Genre, ...] = ("topographic", "town plan", "cadastre")
    genre = genre or genres[rng.choice(3, p=[0.5, 0.29, 0.21])]
    overprinted = genre == "town plan" and chance(rng, 0.3)
    house_px = {"topographic": (8.5, 15), "town plan": (12, 34), "cadastre": (30, 70)}[genre]
    return Legend(
        genre=genre,
        style=_style(rng, genre, overprinted),
        house_px=spread(rng, *((11, 20) if overprinted else house_px)),
        fills=_fills(rng, genre, overprinted),
        overprinted=overprinted,
    )


def _style(rng: Generator, genre: Genre, overprinted: bool) -> Style:
    style = random_style(rng, "lithographed" if chance(rng, 0.55) else "engraved")
    dark = rng.uniform(0, 75) if chance(rng, 0.85) and not overprinted else rng.uniform(60, 150)
    dark += 35 * overprinted  # The base of a thematic map is printed pale.
    black = _near(rng, ((dark, dark, dark), (dark + 15, dark + 3, dark), (dark, dark + 8, dark + 12)), 3)
    inks = style.inks | {"black": black, "red": _near(rng, _REDS), "field": _near(rng, _GREENS)}
    house = [black, inks["red"], any_colour(rng, (0.5, 0.95), (0.35, 0.85)), _near(rng, ((125, 125, 125),), 8)]
    inks["house"] = house[rng.choice(4, p=[0.5, 0.28, 0.16, 0.06])]
    inks["other"] = house[rng.integers(4)] if chance(rng, 0.7) else inks["purple"]
    inks["trees"] = (black, _near(rng, ((70, 140, 70), (130, 175, 110), (35, 85, 40))))[chance(rng, 0.4)]
    fading = 1 if chance(rng, 0.6) else rng.uniform(0.2, 0.8)
    red, green, blue = 255 - np.subtract(255, inks["tint"]) * fading
    inks["tint"] = red, green, blue
    inks["pond"] = _near(rng, ((120, 160, 200), (140, 165, 190), (90, 130, 175), (150, 200, 225), (110, 170, 190)), 7)
    inks["road"] = _near(rng, (*_REDS, (245, 215, 70), (240, 150, 50), (170, 100, 50)))
    for number in range(3):
        pale = _near(rng, _WASHES) if chance(rng, 0.7) else any_colour(rng, (0.12, 0.6), (0.8, 1))
        strong = _near(
            rng, ((245, 205, 50), (250, 215, 70), (235, 85, 85), (240, 140, 130), (130, 160, 220), (185, 140, 200))
        )
        inks[f"wash {number}"] = strong if overprinted else pale
    papers = (255, 255, 255), (232, 232, 228), (245, 222, 175), (210, 178, 145), (228, 215, 200), (195, 190, 165)
    coarsest = {"topographic": 3.5, "town plan": 2.8, "cadastre": 1.5}[genre]
    scan_pixel = 1 if chance(rng, 0.2) and not overprinted else rng.uniform(1.7 if overprinted else 1, coarsest)
    return replace(
        style,
        inks=inks,
        paper=_near(rng, papers, 4) if chance(rng, 0.6) else style.paper,
        pen=rng.uniform(1.2, 2.9) if genre == "topographic" else rng.uniform(0.8, 1.8),
        symbol_size=rng.uniform(0.75, 1.25) * (1 if genre == "topographic" else 0.75),
        wear=0 if chance(rng, 0.25) else rng.uniform(0, 1),
        scan_pixel=scan_pixel,
        blur=rng.uniform(0.1, 0.45) * scan_pixel,
        jpeg_quality=int(rng.integers(50, 95)) if chance(rng, 0.65) else None,
        grey=chance(rng, 0.07) and not overprinted,
    )


def _fills(rng: Generator, genre: Genre, overprinted: bool) -> tuple[Fill, ...]:
    wall_px = rng.uniform(0.8, 1.9)
    if overprinted:
        return (Fill(pattern="hatched" if chance(rng, 0.8) else "solid", ink="black", share=1, wall_px=wall_px),)
    patterns: tuple[Pattern, ...] = ("solid", "hatched", "stippled", "washed", "open")
    chances = {
        "topographic": (0.92, 0.05, 0, 0.03, 0),
        "town plan": (0.32, 0.44, 0.04, 0.2, 0),
        "cadastre": (0.05, 0.2, 0.03, 0.71, 0.01),
    }[genre]
    pattern = patterns[rng.choice(5, p=chances)]
    if pattern == "washed":
        shares = np.array([1, *rng.uniform(0, 0.6, 2) * chance(rng, 0.6)])
        return tuple(Fill(pattern=pattern, ink=f"wash {n}", share=s, wall_px=wall_px) for n, s in enumerate(shares))
    has_wall = chance(rng, 0.25 if pattern == "solid" else 0.93) or pattern == "open"
    ink = "black" if pattern != "solid" and chance(rng, 0.5) else "house"
    wash = "wash 0" if pattern != "solid" and chance(rng, 0.15) else None
    main = Fill(pattern=pattern, ink=ink, share=1, wall_px=wall_px * has_wall, wash=wash)
    if chance(rng, 0.6):
        return (main,)
    second = patterns[chance(rng, 0.4)]
    wall_px *= second == "hatched" or has_wall
    return main, Fill(
        pattern=second, ink="other" if chance(rng, 0.6) else ink, share=spread(rng, 0.05, 0.6), wall_px=wall_px
    )
