"""Words of any size, weight and script."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from model_core.synthetic.curves import Curve
from model_core.synthetic.lettering import SANS, SERIF, font, turned
from model_core.synthetic.press import FINE, Plate
from model_core.synthetic.symbols import Plates
from model_core.synthetic.world.legend import Legend, chance, spread

_LATIN = (*SERIF, *SANS, "DejaVuSans-BoldOblique", "DejaVuSerif", "cmti10")
_WIDE = ("DejaVuSans", "DejaVuSans-Bold")
# The code points of each script, the fonts that have it, and how often it is drawn.
_SCRIPTS = (
    (range(0x41, 0x5B), _LATIN, 0.3),
    (range(0x61, 0x7B), _LATIN, 0.28),
    (range(0x30, 0x3A), _LATIN, 0.17),
    (range(0x410, 0x450), ("DejaVuSerif-Bold", "STIXGeneralItalic", "STIXGeneralBol", *_WIDE), 0.06),
    (range(0x5D0, 0x5EB), _WIDE, 0.03),  # Hebrew
    (range(0xFE8F, 0xFEF4), _WIDE, 0.03),  # Arabic
    (range(0x1D56C, 0x1D5A0), ("STIXGeneralBol",), 0.04),  # Black letter
    (None, _WIDE, 0.09),  # Ideographs, which are made up of strokes here.
)
_GLYPH_PX = 96


@cache
def glyph(name: str, code: int) -> NDArray[np.uint8]:
    """On a line 1.4 times the size of the font, and as wide as its ink."""
    page = Image.new("L", (2 * _GLYPH_PX, int(1.4 * _GLYPH_PX)))
    ImageDraw.Draw(page).text((_GLYPH_PX // 3, _GLYPH_PX), chr(code), 255, font(name, _GLYPH_PX), anchor="ls")
    x, _, width, _ = cv2.boundingRect(np.asarray(page))
    return np.asarray(page)[:, x : x + max(width, 1)]


def _ideograph(rng: Generator, weight: int) -> NDArray[np.uint8]:
    page = np.zeros((int(1.4 * _GLYPH_PX), _GLYPH_PX), np.uint8)
    for _ in range(rng.integers(3, 15)):
        (near, far), across, kind = sorted(rng.integers(4, 92, 2).tolist()), int(rng.integers(1, 8)) * 12, rng.random()
        near, far = min(near, 45), max(far, 55)
        if kind < 0.45:
            cv2.line(page, (near, across + 14), (far, across + 14), 255, weight * 2 // 3)
        elif kind < 0.75:
            cv2.line(page, (across, near + 14), (across, far + 14), 255, weight)
        else:
            cv2.line(page, (across, near + 30), (across + int(rng.integers(-30, 30)), far + 14), 255, weight)
    return page


def random_word(rng: Generator, size_px: float, *, angle: float = 0, letters: int | None = None) -> NDArray[Any]:
    """As plate pixels."""
    codes, fonts, _ = _SCRIPTS[rng.choice(len(_SCRIPTS), p=[script[2] for script in _SCRIPTS])]
    name, weight, count = fonts[rng.integers(len(fonts))], int(rng.integers(5, 12)), letters or rng.integers(1, 9)
    glyphs = [glyph(name, codes[rng.integers(len(codes))]) if codes else _ideograph(rng, weight) for _ in range(count)]
    spacing = int(_GLYPH_PX * (rng.uniform(0.02, 0.14) if chance(rng, 0.75) else rng.uniform(0.2, 1.5)))
    word: NDArray[Any] = np.hstack([np.pad(own, ((0, 0), (4, spacing))) for own in glyphs])
    if chance(rng, 0.35):
        word = cv2.dilate(word, np.ones((rng.integers(1, 5), rng.integers(2, 9)), np.uint8))
    scale = size_px * FINE / _GLYPH_PX
    word = cv2.resize(word, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return turned(word, angle, slant=rng.choice([0, 0, rng.uniform(0.15, 0.4)]), width=rng.uniform(0.7, 1.15))


def number_plots(rng: Generator, plate: Plate, lines: Sequence[Curve]) -> None:
    """Tiny figures beside the end of each line, which run together into dark blocks."""
    size, turn, aside = rng.uniform(9, 18), rng.choice([0, np.pi / 2]), rng.uniform(-8, 8, 2)
    for start, end in lines[:120]:
        word = random_word(rng, size, angle=np.arctan2(*(end - start)[::-1]) + turn, letters=int(rng.integers(1, 4)))
        plate.stamp(word, start + aside - np.array(word.shape[::-1]) / FINE / 2)


def draw_names(rng: Generator, plates: Plates, legend: Legend, built: NDArray[Any]) -> Plate:
    """Mostly beside the buildings in `built`, and now and then across them. Returns the names alone."""
    height, width = (side // FINE for side in built.shape)
    names, unit = Plate(width, height), legend.style.symbol_size
    for _ in range(rng.poisson(spread(rng, 2, 18) * width * height / 400**2)):
        size = unit * (spread(rng, 13, 50) if chance(rng, 0.85) else spread(rng, 50, 130))
        word = random_word(
            rng, size, angle=rng.choice([0, 0, rng.uniform(-1.6, 1.6)]), letters=3 if size > 70 else None
        )
        ink = rng.choice(["black", "brown", "blue", "red", "purple"], p=[0.82, 0.05, 0.04, 0.06, 0.03])
        may_cross = chance(rng, 0.25 if legend.fills[0].pattern != "solid" else 0.04)
        for _ in range(6):
            corner = np.rint(rng.uniform(0, [width, height]) - np.array(word.shape[::-1]) / FINE / 2)
            x, y = np.maximum(corner * FINE, 0).astype(int)
            under = np.s_[y : y + word.shape[0], x : x + word.shape[1]]
            if np.count_nonzero(built[under] * (not may_cross) | names.pixels[under]) < 0.015 * word.size:
                names.stamp(word, corner)
                plates[ink].stamp(word, corner)
                break
    return names
