"""Mask files, and what their values mean: a class, a yes or no, or a building's id."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from skimage.measure import label

from model_core.errors import BadLabels
from pipeline.scans.pixels import open_scan

Mask = NDArray[np.int32]
_COLOUR = 1 << 24  # Marks a value as red, green and blue packed together.
_PIECES_AN_ID = 1.3  # A tile's edge cuts a few buildings in two; a class lies in many pieces.


def read_mask(path: Path) -> tuple[Mask, NDArray[np.bool_]]:
    """The values, which for a palette are its indices, and where they are not declared as no data."""
    with open_scan(str(path)) as file:
        alpha = [kind == ColorInterp.alpha for kind in file.colorinterp]
        bands: Any = file.read()
        # A PNG's "no data" is its transparent colour, and 0 is what GIS tools declare by default for background.
        nodata = file.nodata if file.driver == "GTiff" and file.nodata else np.nan
        lossy = file.driver == "JPEG"
    bands, opacity = bands[np.logical_not(alpha)], bands[alpha]
    known = np.asarray((bands[0] != nodata) & (bands[0] == bands[0]))
    if len(opacity) and not opacity.all():  # Painted on a clear layer, perhaps in black.
        painted = opacity[0] > opacity.max() / 2
        bands = bands * painted if bands[:, painted].any() else painted[None].view(np.uint8)
    bands = np.where(known, bands, 0)
    if bands.min() < 0 or bands.max() >= 2**31 or (bands.dtype.kind == "f" and (bands % 1).any()):
        raise BadLabels(
            f"{path}: holds fractions, or values below 0 or above 2 billion. Save the mask as class numbers."
        )
    values = bands[0].astype(np.int32)
    if len(bands) >= 3 and (bands[1:3] != bands[0]).any() and not lossy:
        packed = values << 16 | bands[1].astype(np.int32) << 8 | bands[2]
        return np.where(packed, packed | _COLOUR, 0).astype(np.int32), known
    values = bands.max(axis=0).astype(np.int32) if lossy else values
    return ((values > 127) * np.int32(255) if lossy or _has_soft_edges(values) else values), known


def _has_soft_edges(values: Mask) -> bool:
    """Whether it is black and white, with greys only where a brush or a resize left them between the two."""
    greys = (values > 0) & (values < 255)
    if values.max() != 255 or not greys.any():
        return False
    return bool(greys[cv2.dilate((values == 255).astype(np.uint8), np.ones((7, 7))) > 0].sum() > 0.9 * greys.sum())


def parse_class(source: Path, text: str) -> int:
    try:
        return int(text[1:], 16) | _COLOUR if text.startswith("#") else int(text)
    except ValueError:
        raise BadLabels(f"--value: {text} is no value of a mask in {source}. Give a number, or '#rrggbb'.") from None


def listed(masks: Sequence[Mask]) -> str:
    values = np.setdiff1d(np.concatenate([np.unique(mask) for mask in masks]), [0]).tolist()
    names = [f"#{value - _COLOUR:06x}" if value >> 24 == 1 else str(value) for value in values[:12]]
    return ", ".join(names) + (f" and {len(values) - 12} more" if len(values) > 12 else "") or "only 0"


def meaning(masks: Sequence[Mask]) -> Literal["yes or no", "ids", "classes"]:
    present = [np.setdiff1d(np.unique(mask), [0]) for mask in masks]
    distinct = set(np.concatenate(present).tolist())
    if len(distinct) <= 1 or (distinct == {1, 255} and max(map(len, present)) == 1):
        return "yes or no"
    return "ids" if sum(label(mask).max() for mask in masks) <= _PIECES_AN_ID * sum(map(len, present)) else "classes"


def footprints(mask: NDArray[Any]) -> Mask:
    """An id for each connected footprint."""
    return np.asarray(cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1], np.int32)
