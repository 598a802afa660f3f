"""Names and spot heights. Their heavy strokes are what a detector most easily takes for houses."""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from model_core.synthetic.press import FINE, Plate
from model_core.synthetic.style import Style
from model_core.synthetic.town import Town

# Matplotlib ships these, so the lettering is the same on every machine.
SERIF = (
    "STIXGeneralBolIta", "STIXGeneralItalic", "STIXGeneralBol", "STIXGeneral",
    "cmr10", "cmb10", "DejaVuSerif-BoldItalic", "DejaVuSerif-Bold", "DejaVuSerif-Italic",
)  # fmt: skip
SANS = ("DejaVuSans", "DejaVuSans-Oblique", "DejaVuSans-Bold", "cmss10")
_ONSETS = "b br ch d f g gr h j k l m n p r s sch st t v w z".split()
_ENDS = "a e i i o o u y en er el il ig att erg ach ied ing olz um eld".split()


@cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), size)


def _words(rng: Generator, style: Style) -> str:
    if rng.random() < 0.33:
        return str(rng.integers(10, 2000)) + (f".{rng.integers(10)}" if rng.random() < 0.25 else "")
    name = "".join(rng.choice(_ONSETS) + rng.choice(_ENDS) for _ in range(rng.integers(1, 4)))
    name += rng.choice(["", "", "", "", ".", "-"])
    return name.upper() if rng.random() < (0.5 if style.family == "lithographed" else 0.12) else name.capitalize()


def typeset(rng: Generator, style: Style) -> NDArray[Any]:
    text = _words(rng, style)
    sans = rng.random() < (0.05 if style.family == "engraved" else 0.5)
    size = rng.uniform(26, 56) if rng.random() < 0.85 else rng.uniform(56, 95)
    size *= style.symbol_size * (0.8 if sans or text[0].isdigit() else 1)
    name = str(rng.choice(SANS if sans else SERIF))
    face = font(name, int(size * FINE) // 4 * 4)
    spacing = rng.choice([0, 0, 0, rng.uniform(0, 0.6)]) * face.size
    advances = np.cumsum([face.size * 0.4] + [face.getlength(letter) + spacing for letter in text])
    page = Image.new("L", (int(advances[-1] + face.size * 0.4), int(face.size * 1.4)))
    for letter, x in zip(text, advances, strict=False):
        ImageDraw.Draw(page).text((x, face.size), letter, 255, face, anchor="ls")
    patch: NDArray[Any] = np.asarray(page)
    if not sans and rng.random() < 0.6:  # An engraver swells the downstrokes and leaves the hairlines.
        stems = cv2.morphologyEx(patch, cv2.MORPH_OPEN, np.ones((int(face.size / 9), int(face.size / 18)), np.uint8))
        swell = int(face.size * rng.uniform(0.02, 0.06 if "Bol" in name else 0.11)) + 1
        patch = np.maximum(patch, cv2.dilate(stems, np.ones((1, swell), np.uint8)))
    slant = rng.uniform(0.2, 0.45) if "Ita" not in name and "Obl" not in name and rng.random() < 0.5 else 0
    angle = rng.choice([0, 0, rng.uniform(-1.5, 1.5)])
    return turned(patch, angle, slant=slant, width=rng.uniform(0.8, 1.15))


def turned(patch: NDArray[Any], angle: float, *, slant: float, width: float) -> NDArray[Any]:
    """A word slanted, widened and turned, on a patch that just holds it."""
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn @ [[width, -slant], [0, 1]]
    x, y, width, height = cv2.boundingRect(patch)
    corners = np.array([[x, y], [x + width, y], [x, y + height], [x + width, y + height]]) @ matrix.T
    extent = np.ceil(np.ptp(corners, axis=0)).astype(int) + 1
    return cv2.warpAffine(patch, np.c_[matrix, -corners.min(axis=0)], extent.tolist())


def word_area(ink: NDArray[Any]) -> NDArray[np.uint8]:
    """1 on the letters, between them and just around them."""
    closed = cv2.morphologyEx((ink > 100).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((21, 21)))
    return np.asarray(cv2.dilate(closed, np.ones((5, 5))), np.uint8)


def draw_lettering(rng: Generator, plates: dict[str, Plate], town: Town, style: Style, built: NDArray[Any]) -> Plate:
    """Set names beside the buildings in `built`, a plate's pixels, touching them at most. Returns the names alone."""
    lettered = Plate(town.width, town.height)
    for _ in range(town.count(rng, 1.5 if style.family == "plain" else 4.5)):
        patch = typeset(rng, style)
        ink = rng.choice(["black", "brown", "blue", "red"], p=[0.88, 0.05, 0.04, 0.03])
        for _ in range(6):
            corner = town.anywhere(rng) - np.array(patch.shape[::-1]) / FINE / 2
            x, y = np.maximum(corner * FINE, 0).astype(int)
            under = np.s_[y : y + patch.shape[0], x : x + patch.shape[1]]
            if np.count_nonzero(built[under] | lettered.pixels[under]) < 0.012 * patch.size:
                lettered.stamp(patch, corner)
                plates[ink].stamp(patch, corner)
                if rng.random() < 0.3:
                    plates[ink].dots(corner[None] + [-5, patch.shape[0] / FINE], rng.uniform(1.5, 3.6))
                break
    return lettered
