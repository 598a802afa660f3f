"""The colour of a sheet's bare paper, against which tint and damage are judged."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Colour = tuple[float, float, float]
VEILS = ("tint", "lettering", "damage")  # What can lie on the paper in place of a building.
GROUNDS = ("open", *VEILS, "unmapped")
WHITE_PAPER = 255.0, 255.0, 255.0
STANDARD_PAPER = 230  # Below white, so that a hole, which is brighter than the paper, still shows.
_TILE_PX = 32


def ground_colours(image: NDArray[np.uint8]) -> NDArray[Any]:
    """The ground of each small tile that has ink on it. Holes, margins and the scanner's lid have none."""
    rows, columns = (side // _TILE_PX for side in image.shape[:2])
    sampled = image[: rows * _TILE_PX : 2, : columns * _TILE_PX : 2]
    tiles = sampled.reshape(rows, _TILE_PX // 2, columns, _TILE_PX // 2, 3).transpose(0, 2, 4, 1, 3)
    ordered = np.sort(tiles.reshape(rows * columns, 3, _TILE_PX**2 // 4), kind="stable")
    ground = ordered[..., ordered.shape[-1] * 6 // 10]
    return np.asarray(ground[ordered[:, 1, 4] < 0.75 * ground[:, 1]])


def paper_colour(grounds: NDArray[Any]) -> Colour | None:
    """Every tint is darker than the paper."""
    return tuple(np.percentile(grounds, 95, axis=0).clip(60).round().tolist()) if len(grounds) else None


def on_standard_paper(image: NDArray[Any], paper: Colour) -> NDArray[np.uint8]:
    return np.asarray(cv2.transform(image, np.diag(STANDARD_PAPER / np.array(paper))), np.uint8)


def ink_of(pixels: NDArray[np.uint8]) -> NDArray[Any]:
    """For each colour, 0 on the ground, whatever its tint, and 1 for black."""
    rgb = cv2.GaussianBlur(pixels, (0, 0), 0.8)
    values = np.sort(rgb[::2, ::2].reshape(-1, 3).T, kind="stable")
    ground = values[:, values.shape[1] * 85 // 100].clip(1).astype(float)
    return np.asarray(cv2.transform(rgb.astype(np.float32), np.c_[np.diag(-1 / ground), np.ones(3)]))
