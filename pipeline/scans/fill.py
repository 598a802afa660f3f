"""Find the uniform fill around and between the sheets of a mosaic, or in the corners of a scan that was warped.

Blank paper proves that nothing stood there, and fill proves nothing. So a colour counts as fill only if the map itself
does not use it. On a drawing whose paper is pure white, white is paper.
"""

from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import shapes
from shapely.geometry.base import BaseGeometry

_NARROWEST_PX = 48  # Of the scan. A narrower gap is part of the map.
_LEAST_HOLE_PX = 256  # The side of the smallest fill that lies wholly inside the map.
_NOISE = 3  # Grey levels by which compression changes fill.
_IN_USE = 0.005  # The share of the map from which a colour is its paper, or one of its inks.
_SOLID = 0.9  # Sheets are broad. What lies on blank paper is mostly strokes.
_LEAST_CONTRAST = 40
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def outline_without_fill(image: NDArray[np.uint8], step: int) -> BaseGeometry | None:
    """In the pixels of a scan that is `step` times as large as the RGB image. None if it has no fill."""
    square = np.ones((max(_NARROWEST_PX // step, 4) | 1,) * 2, np.uint8)
    fill = np.any([_fill_in(image, colour, square, _LEAST_HOLE_PX / step) for colour in _fill_colours(image)], axis=0)
    sheets = cv2.morphologyEx((~fill).view(np.uint8), cv2.MORPH_OPEN, square)
    if not fill.any() or sheets.sum() <= _SOLID * (~fill).sum() or not _has_ink(image, cv2.erode(sheets, square)):
        return None
    parts = [shapely.geometry.shape(part) for part, _ in shapes(sheets, sheets.view(bool))]
    return shapely.transform(shapely.MultiPolygon(parts).simplify(1).buffer(0), lambda xy: xy * step)


def _fill_colours(image: NDArray[np.uint8]) -> list[tuple[int, ...]]:
    """White, black, and the commonest colour of the rim if it is a grey or a primary, as no sea or forest is."""
    colours, counts = np.unique(_rim(image), axis=0, return_counts=True)
    usual = colours[counts.argmax()].astype(int)
    is_extreme = np.minimum(usual, 255 - usual).max() <= _NOISE
    is_other = is_extreme != (np.ptp(usual) <= _NOISE)
    return [_WHITE, _BLACK, *([tuple(usual.tolist())] if is_other else [])]


def _fill_in(image: NDArray[np.uint8], colour: tuple[int, ...], square: NDArray[Any], large_px: float) -> NDArray[Any]:
    """Stretches of the colour that are wider than the square, and reach the rim or are large."""
    near = np.sign(cv2.inRange(image, np.subtract(colour, _NOISE), np.add(colour, _NOISE)))
    if not (wide := cv2.morphologyEx(near, cv2.MORPH_OPEN, square)).any():
        return wide.view(bool)
    _, patches = cv2.connectedComponents(near)
    stretches = np.isin(patches, np.unique(patches[wide > 0]))  # With their narrow tips.
    rest = cv2.dilate(stretches.view(np.uint8), square) == 0
    is_used = not rest.any() or near[rest].mean() > _IN_USE
    if is_used and colour != _BLACK:
        return np.zeros_like(stretches)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(wide if is_used else stretches.view(np.uint8))
    is_large, is_on_rim = stats[:, cv2.CC_STAT_AREA] >= large_px**2, np.isin(np.arange(count), _rim(labels))
    counts = is_large & is_on_rim if is_used else is_large | is_on_rim  # Black ink makes no building that is both.
    return np.asarray(counts[labels.astype(int)] & (labels > 0))


def _rim(image: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _has_ink(image: NDArray[np.uint8], where: NDArray[Any]) -> bool:
    """Plain blocks on white paper are buildings, and no sheets."""
    green = image[..., 1][where.view(bool)]
    return bool(len(green) and np.median(green) - np.percentile(green, 0.5) > _LEAST_CONTRAST)
