"""One picture of the places where a model is most wrong: each in its editions, oldest first, and then bare."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from model_core.examples import Example, cells

RIGHT, MISSED, FALSE, UNLABELLED = 1, 2, 3, 4
_MEANINGS = {"right": RIGHT, "missed": MISSED, "false": FALSE, "not labelled": UNLABELLED}
_COLOURS = {RIGHT: (0, 190, 90), MISSED: (255, 170, 0), FALSE: (255, 0, 110), UNLABELLED: (130, 130, 130)}
_PLACES, _MOST_EDITIONS = 12, 5
_PANEL_PX, _CAPTION_PX, _GAP_PX = 288, 20, 6
_PANELS_ACROSS, _MOST_ROWS = 6, 5


class Gallery:
    def __init__(self) -> None:
        self._worst: list[tuple[tuple[int, int], str, list[NDArray[Any]]]] = []

    def add(self, example: Example, verdicts: NDArray[np.uint8], view_px: int) -> None:
        """`verdicts` has one of this module's codes, or 0, for each pixel of the example."""
        for rows, columns in cells(verdicts.shape[1:], 1.4 * view_px):
            at = np.s_[:, rows, columns]
            counts = np.bincount(verdicts[at].ravel(), minlength=UNLABELLED + 1).tolist()
            rank = counts[MISSED] + counts[FALSE], counts[RIGHT]
            if any(rank) and (len(self._worst) < _PLACES or rank > self._worst[-1][0]):
                shown = list(zip(example.images[at], verdicts[at], strict=True))[-_MOST_EDITIONS:]
                panels = [panel(*pair) for pair in shown]
                panels.append(panel(shown[-1][0], shown[-1][1] * 0))
                self._worst.append((rank, f"{example.name}: x {columns.start}, y {rows.start}", panels))
                self._worst = sorted(self._worst, key=lambda place: place[0], reverse=True)[:_PLACES]

    def picture(self) -> Image.Image:
        return captioned([place[1:] for place in self._worst], _MEANINGS)


def captioned(places: list[tuple[str, list[NDArray[Any]]]], key: dict[str, int]) -> Image.Image:
    """Rows of places, each a caption and some panels, under a key in the colours of this module's codes."""
    panels_a_place = max((len(panels) for _, panels in places), default=2)
    across, pitch = _PANELS_ACROSS // panels_a_place, _PANEL_PX + _GAP_PX
    place_px, row_px = panels_a_place * pitch + _GAP_PX, pitch + _CAPTION_PX
    places = places[: _MOST_ROWS * across]
    rows = -(-len(places) // across)
    sheet = Image.new("RGB", (max(min(across, len(places)), 1) * place_px, _CAPTION_PX + rows * row_px), "white")
    pen, left = ImageDraw.Draw(sheet), float(_GAP_PX)
    for meaning, code in key.items():
        pen.text((left, 2), meaning, _COLOURS[code], font_size=15)
        left += pen.textlength(meaning, font_size=15) + 4 * _GAP_PX
    for number, (caption, panels) in enumerate(places):
        x, y = number % across * place_px + _GAP_PX, _CAPTION_PX + number // across * row_px
        pen.text((x, y + 2), caption, "black", font_size=13)
        for edition, own in enumerate(panels):
            sheet.paste(Image.fromarray(own), (x + edition * pitch, y + _CAPTION_PX))
    return sheet


def panel(image: NDArray[np.uint8], verdicts: NDArray[np.uint8]) -> NDArray[Any]:
    tinted = image.copy()
    for code, colour in _COLOURS.items():
        tinted[verdicts == code] = 0.45 * image[verdicts == code] + 0.55 * np.array(colour)
    zoom = _PANEL_PX / max(verdicts.shape)
    size = np.maximum(np.array(verdicts.shape[::-1]) * zoom, 1).astype(int).tolist()
    return cv2.resize(tinted, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
