"""Labelled crops of real maps, each with some of its sheet around it. The data is not distributed with the project."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from model_core.examples import Example, renumbered
from model_core.metrics import Tally, pixel_tally, tally
from model_core.scale import Scale

STYLES = ("india-one-inch", "japan-kyoto-1922", "london-booth-1889", "palestine-20k", "swiss-national-map")
HELD_OUT = ("japan-kyoto-1922", "swiss-national-map", "TA124")  # From training, and from every choice of a setting.
_AROUND_PX = 256
_IGNORED, _SIEGFRIED_BUILDING = 128, 7


@dataclass(frozen=True, eq=False)
class Crop:
    group: str
    name: str
    image: np.ndarray  # With its surroundings.
    at: tuple[slice, slice]  # The labelled part of the image.
    labels: np.ndarray
    known: np.ndarray
    speck_px: int

    def scored(self, found: np.ndarray) -> tuple[Tally, Tally]:
        """Of buildings and of pixels, given ids for the whole image."""
        ids = (found[self.at] * self.known)[None]
        return tally(ids, self.labels[None], self.speck_px), pixel_tally(ids, self.labels[None])

    def example(self) -> Example:
        arrays = {"images": self.image[self.at][None], "labels": self.labels[None], "known": self.known[None]}
        return Example(name=self.name, place=self.name, scales=(Scale(),), **arrays)


def picture(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def _numbered(mask: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1]


def _surrounded(sheet: np.ndarray, tile: pd.Series) -> tuple[np.ndarray, tuple[slice, slice]]:
    left, top = max(tile.x0 - _AROUND_PX, 0), max(tile.y0 - _AROUND_PX, 0)
    image = sheet[top : tile.y0 + tile.height + _AROUND_PX, left : tile.x0 + tile.width + _AROUND_PX].copy()
    return image, np.s_[tile.y0 - top : tile.y0 - top + tile.height, tile.x0 - left : tile.x0 - left + tile.width]


def style_crops(data: Path) -> Iterator[Crop]:
    for style in STYLES:
        folder = data / "styles" / style
        for tile in pd.read_csv(folder / "tiles.csv").itertuples():
            mask = np.asarray(Image.open(folder / "labels" / f"{tile.name}.png"))
            image, at = _surrounded(picture(folder / "sheets" / tile.file), tile)
            yield Crop(style, tile.name, image, at, _numbered(mask == 255), mask != _IGNORED, speck_px=16)


def siegfried_crops(data: Path) -> Iterator[Crop]:
    """No sheet comes with these."""
    for path in sorted((data / "siegfried/images").glob("*.png")):
        labels = _numbered(np.asarray(Image.open(data / "siegfried/labels" / path.name)) == _SIEGFRIED_BUILDING)
        yield Crop(path.stem.split("_")[0], path.stem, picture(path), np.s_[:, :], labels, labels >= 0, speck_px=20)


def sanborn_crops(data: Path) -> Iterator[Crop]:
    """Each edition by itself, with ids that hold across the editions."""
    folder = data / "sanborn-lawrence"
    windows = list(pd.read_csv(folder / "linked/windows.csv").itertuples())
    for year in windows[0].years.split():
        sheet = picture(folder / f"lawrence_{year}.tif")
        for window in windows:
            ids = np.asarray(Image.open(folder / "linked/labels" / window.name / f"{year}.png"))
            labels = renumbered(ids * (known := ids != 65535))
            yield Crop("sanborn", f"{window.name}_{year}", *_surrounded(sheet, window), labels, known, speck_px=300)
