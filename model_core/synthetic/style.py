"""How one edition is printed and scanned."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from model_core.paper import Colour

Family = Literal["engraved", "lithographed", "plain"]


@dataclass(frozen=True, kw_only=True)
class Style:
    """`engraved` is after 19th-century atlases, `lithographed` after tinted 20th-century quadrangles."""

    family: Family
    paper: Colour
    inks: dict[str, Colour]
    pen: float  # Width of an ordinary line.
    symbol_size: float
    building_ink: str
    building_fill: str
    odd_share: float  # Share of buildings in another ink or fill, as revisions and sheds are.
    tinted: bool
    cased_roads: bool
    wear: float  # Roughness of edges and pitting of solid ink, 0 to 1.
    scan_pixel: float  # Size of the scanner's pixel; 3.3 is a 150 dpi scan enlarged.
    blur: float
    grain: float
    jpeg_quality: int | None
    grey: bool


def random_style(rng: Generator, family: Family | None = None) -> Style:
    families: tuple[Family, ...] = ("engraved", "lithographed", "plain")
    family = family or families[rng.choice(3, p=[0.55, 0.35, 0.1])]
    litho, plain = family == "lithographed", family == "plain"

    def near(*colours: Colour, spread: float = 12) -> Colour:
        red, green, blue = np.clip(colours[rng.integers(len(colours))] + rng.normal(0, spread, 3), 0, 255)
        return red, green, blue

    darkness = rng.uniform(15, 100 if litho else 55)
    coarse = rng.random() < (0.75 if litho else 0.1)
    return Style(
        family=family,
        paper=near((238, 238, 228), (238, 228, 205), (252, 252, 248), (250, 242, 220), (222, 208, 175), spread=3),
        inks={
            "black": near((darkness, darkness, darkness), (darkness + 12, darkness, darkness), spread=3),
            "brown": near((200, 110, 70), (175, 100, 40), (215, 130, 100), (150, 95, 60)),
            "blue": near((70, 150, 215), (80, 100, 170), (50, 110, 190), (90, 190, 220)),
            "red": near((215, 45, 45), (190, 60, 55), (225, 85, 75), (160, 45, 40)),
            "purple": near((215, 60, 190), (150, 60, 160), (240, 85, 225), (120, 50, 130)),
            "green": near((180, 220, 80), (215, 222, 95), (220, 240, 200), (245, 245, 175), (160, 205, 150), spread=7),
            "water": near((205, 230, 225), (150, 220, 240), (220, 242, 252), spread=6),
            "tint": near((250, 200, 195), (165, 165, 165), (205, 205, 205), (245, 175, 165), spread=3),
        },
        pen=rng.uniform(1.4, 2.8) if litho else rng.uniform(1.2, 2.3),
        symbol_size=rng.uniform(0.75, 1.25),
        building_ink=str(rng.choice(["black", "red", "purple"], p=[0.85, 0.11, 0.04])),
        building_fill=str(rng.choice(["solid", "hatched", "outlined"], p=[0.84, 0.1, 0.06])),
        odd_share=rng.choice([0, 0.1, 0.3]) if litho else rng.choice([0, 0, 0.06]),
        tinted=litho or rng.random() < 0.15,
        cased_roads=rng.random() < (0.7 if litho or plain else 0.95),
        wear=0 if plain else rng.uniform(0, 0.5 if litho else 1),
        scan_pixel=rng.uniform(2.2, 3.5) if coarse else rng.choice([1, rng.uniform(1, 1.7)]),
        blur=0 if plain and rng.random() < 0.6 else rng.uniform(0.2, 0.8),
        grain=rng.uniform(0, 8),
        jpeg_quality=int(rng.integers(55, 95)) if coarse or rng.random() < 0.3 else None,
        grey=rng.random() < 0.05,
    )
