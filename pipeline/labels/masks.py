"""Mask files, and what their values mean. That is decided for a whole dataset, never file by file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from skimage.measure import label

from model_core.errors import BadLabels
from pipeline.scans.pixels import open_scan

Mask = NDArray[np.int32]
_COLOUR = 1 << 24  # Marks a value as red, green and blue packed together.
_GREY = 0x010101
_PIECES_AN_ID = 1.3  # A tile's edge cuts a few buildings in two; a class lies in many pieces.
_MOST_CLASSES = 20
_VOID = 255  # Beside small class numbers, by the convention of Pascal VOC and Cityscapes.


def read_mask(path: Path) -> tuple[Mask, NDArray[np.bool_]]:
    """The values, which for a palette are its indices, and where they are not declared as no data."""
    with open_scan(str(path)) as file:
        alpha = [kind == ColorInterp.alpha for kind in file.colorinterp]
        bands: Any = file.read()
        # A PNG's "no data" is its transparent colour, and 0 is what GIS tools declare by default for background.
        nodata = file.nodata if file.driver == "GTiff" and file.nodata else np.nan
        lossy = file.driver == "JPEG" or file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION_REVERSIBILITY") == "LOSSY"
    bands, opacity = bands[np.logical_not(alpha)], bands[alpha]
    known = np.asarray((bands[0] != nodata) & (bands[0] == bands[0]))
    if len(opacity) and not opacity.all():  # Painted on a clear layer, perhaps in black.
        painted = opacity[0] > opacity.max() / 2
        bands = bands * painted if bands[:, painted].any() else painted[None].view(np.uint8)
    bands = np.where(known, bands, 0)
    if bands.min() < 0 or bands.max() >= 2**31 or (bands.dtype.kind == "f" and (bands % 1).any()):
        raise BadLabels(f"{path}: holds fractions, or values below 0 or above 2 billion. Save it as class numbers.")
    if lossy:
        if np.ptp(bands, axis=0).max() > 64 or 0 < bands.max() < 200:
            raise BadLabels(f"{path}: lossy compression has blurred its colours or classes. Save the masks as PNG.")
        return (bands[0] > 127) * np.int32(255), known
    values = bands[0].astype(np.int32)
    if len(bands) >= 3 and bands.dtype == np.uint8:
        values = values << 16 | bands[1].astype(np.int32) << 8 | bands[2]
        values[values > 0] |= _COLOUR
    return values, known


def interpret(source: Path, masks: Sequence[Mask], knowns: Sequence[Any], value: str | None, buildings: bool) -> bool:
    """Turn the masks, in place, into 1 for the feature or into buildings' ids. Returns whether they are ids."""
    wanted = None if value is None else _parsed(source, value)
    values = _values(masks)
    if not ((values[values >> 24 == 1] - _COLOUR) % _GREY).any():  # Every colour is a grey.
        for mask in masks:
            mask[mask >> 24 == 1] &= 255
        wanted = wanted & 255 if wanted and wanted >> 24 == 1 and not (wanted - _COLOUR) % _GREY else wanted
    if wanted in (None, 255) and _have_soft_edges(masks):
        for mask in masks:
            mask[:] = (mask > 127) * 255
    values = _values(masks)
    if not len(values):
        raise BadLabels(f"{source}: every mask is empty. Mark the feature with a value above 0, or a colour.")
    if wanted is not None and not any((mask == wanted).any() for mask in masks):
        raise BadLabels(f"{source}: no mask has class {value}. They hold {_listed(values)}; give one as --value.")
    if wanted is None and len(values) > 1:
        counts = [len(_values([mask])) for mask in masks]
        are_ids = sum(label(mask).max() for mask in masks) <= _PIECES_AN_ID * sum(counts)
        if are_ids and buildings:
            return True
        if not (are_ids and len(values) > _MOST_CLASSES) and (values.tolist() != [1, 255] or max(counts) > 1):
            raise BadLabels(f"{source}: the masks hold several classes: {_listed(values)}. Choose one with --value.")
    has_void = wanted not in (None, _VOID) and values[-1] == _VOID and values[:-1].max(initial=0) < 100
    for mask, known in zip(masks, knowns, strict=True):
        known &= ~((mask == _VOID) & has_void)
        mask[:] = mask != 0 if wanted is None else mask == wanted
    return False


def _values(masks: Sequence[Mask]) -> NDArray[np.int32]:
    return np.unique(np.concatenate([np.unique(mask[mask != 0]) for mask in masks]))


def _have_soft_edges(masks: Sequence[Mask]) -> bool:
    """Whether they are black and white, with many greys where a brush or a resize left them between the two."""
    values = _values(masks)
    if len(values) < 4 or values[-1] != 255 or values[-2] < 128:
        return False
    greys = [(mask > 0) & (mask < 255) for mask in masks]
    rims = (cv2.dilate((mask == 255).astype(np.uint8), np.ones((7, 7))) > 0 for mask in masks)
    return bool(sum(grey[rim].sum() for grey, rim in zip(greys, rims, strict=True)) > 0.9 * sum(map(np.sum, greys)))


def _parsed(source: Path, text: str) -> int:
    try:
        number = int(text[1:], 16) if text.startswith("#") else int(text)
    except ValueError:
        raise BadLabels(f"--value: {text} is no value of a mask in {source}. Give a number, or '#rrggbb'.") from None
    return number | _COLOUR if number and text.startswith("#") else number


def _listed(values: NDArray[np.int32]) -> str:
    names = [f"#{value - _COLOUR:06x}" if value >> 24 == 1 else str(value) for value in values[:12].tolist()]
    return ", ".join(names) + (f" and {len(values) - 12} more" if len(values) > 12 else "")
