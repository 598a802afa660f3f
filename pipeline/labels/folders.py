"""Folders of images and masks: `images/` with `labels/`, or MapSAM's `train/` with `annotation/train/`."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from model_core.errors import BadLabels
from model_core.examples import Example, renumbered
from model_core.scale import Scale
from pipeline.labels import masks
from pipeline.labels.dataset import Dataset, check_size
from pipeline.labels.identities import are_links, footprints
from pipeline.scans.pixels import ScanPixels, open_scan

log = logging.getLogger(__name__)
_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".jp2", ".bmp", ".webp", ".gif"}
_YEAR = re.compile(r"(?<!\d)(1[4-9]|20)\d\d(?!\d)")
_PARTS = ("train", "val", "test")


@dataclass(frozen=True)
class _Files:
    name: str  # The image's path within its folder, without the suffix.
    image: Path
    mask: Path
    area: Path | None


@dataclass(frozen=True, eq=False)
class _Tile:
    files: _Files
    image: NDArray[np.uint8]
    mask: masks.Mask
    known: NDArray[np.bool_]
    scale: Scale


def read_folder(folder: Path, *, buildings: bool, value: str | None, dpi: float | None = None) -> Dataset:
    listed = _layout(folder)
    check_size(folder, sum(_checked_pixels(files) for part in listed.values() for files in part))
    tiles = {part: [_read(files, Scale(dpi=dpi)) for files in own] for part, own in listed.items()}
    every = [tile for own in tiles.values() for tile in own]
    if masks.interpret(folder, [tile.mask for tile in every], [tile.known for tile in every], value, buildings):
        return {part: list(_with_ids(own)) for part, own in tiles.items()}
    if buildings and len(series := [_series(tile.files.name) for tile in every]) > len(set(series)) and any(series):
        log.warning("The masks hold no ids, so the years of a series are not linked")
    labels = footprints if buildings else lambda mask: mask.astype(np.uint8)
    return {part: [_example([tile], labels(tile.mask)[None]) for tile in own] for part, own in tiles.items()}


def _layout(folder: Path) -> dict[str, list[_Files]]:
    if not folder.is_dir():
        raise BadLabels(f"{folder}: no such folder. Give a folder with images/ and labels/, or a run and --labels.")
    inside = _subfolders(folder)
    if "images" in inside and (labels := inside.get("labels") or inside.get("masks")):
        return {"train": _pairs(inside["images"], labels, inside.get("areas"))}
    annotated = _subfolders(inside["annotation"]) if "annotation" in inside else {}
    if parts := [part for part in _PARTS if part in inside and part in annotated]:
        return {part: _pairs(inside[part], annotated[part], None) for part in parts}
    raise BadLabels(
        f"{folder}: has neither images/ with labels/, nor train/ with annotation/train/. "
        "Put images and masks of the same names into such folders."
    )


def _subfolders(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}


def pictures_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        within = path.relative_to(folder)
        if path.suffix.lower() not in _SUFFIXES or any(part.startswith(".") for part in within.parts):
            continue
        if (twin := found.setdefault(within.with_suffix("").as_posix().casefold(), path)) != path:
            raise BadLabels(f"{path}: has the same name as {twin.name}. Remove or rename one of them.")
    return found


def _pairs(image_folder: Path, mask_folder: Path, area_folder: Path | None) -> list[_Files]:
    images, labels, areas = (
        pictures_in(image_folder),
        pictures_in(mask_folder),
        pictures_in(area_folder) if area_folder else {},
    )
    for name, path in (areas | labels).items():
        if name not in images:
            raise BadLabels(f"{path}: {image_folder} has no image of this name. Add it, or rename the mask to match.")
    if not labels:
        raise BadLabels(f"{mask_folder}: holds no masks. Add a PNG or TIFF for each image, under the image's name.")
    if unlabelled := [path.name for name, path in images.items() if name not in labels]:
        log.warning("Leaving out %d images that have no mask, such as %s", len(unlabelled), unlabelled[0])
    return [
        _Files(images[name].relative_to(image_folder).with_suffix("").as_posix(), images[name], mask, areas.get(name))
        for name, mask in labels.items()
    ]


def _size(path: Path) -> tuple[int, int]:
    with open_scan(str(path)) as file:
        return file.width, file.height


def _checked_pixels(files: _Files) -> int:
    width, height = _size(files.image)
    for path in filter(None, (files.mask, files.area)):
        if (size := _size(path)) != (width, height):
            raise BadLabels(
                f"{path}: the mask is {size[0]} x {size[1]} px, and its image {width} x {height}. "
                "Save the two at the same size."
            )
    return width * height


def _read(files: _Files, scale: Scale) -> _Tile:
    for path in filter(None, (files.mask, files.area)):
        with open_scan(str(path)) as scan:  # A file that was cut short lacks its last pixel.
            scan.read(window=Window(scan.width - 1, scan.height - 1, 1, 1))
    with open_scan(str(files.image)) as scan:
        image, opaque = ScanPixels(scan, str(files.image)).read(Window(0, 0, scan.width, scan.height), scan.shape)
    mask, known = masks.read_mask(files.mask)
    if opaque is not None:
        image[~opaque], known = 255, known & opaque
    if files.area:
        known = known & (masks.read_mask(files.area)[0] != 0)
    return _Tile(files, image, mask * known, known, scale)


def _series(name: str) -> str | None:
    series, _, stem = name.rpartition("/")
    return series if series and _YEAR.fullmatch(stem) else None


def _with_ids(tiles: list[_Tile]) -> Iterator[Example]:
    groups: dict[str, list[_Tile]] = {}
    for tile in tiles:
        own = groups.setdefault(_series(tile.files.name) or tile.files.name, [])
        if own and own[0].mask.shape != tile.mask.shape:
            raise BadLabels(f"{tile.files.image}: differs in size from {own[0].files.image}. Cut all years alike.")
        own.append(tile)
    for name, own in groups.items():
        ids = renumbered(np.stack([tile.mask for tile in own]))
        if len(own) == 1 or are_links(ids):
            yield _example(own, ids)
        else:
            log.warning("The ids of %s do not follow buildings from year to year, so its years are not linked", name)
            yield from (_example([tile], labels[None]) for tile, labels in zip(own, ids, strict=True))


def _example(tiles: list[_Tile], labels: NDArray[np.int32] | NDArray[np.uint8]) -> Example:
    name = tiles[0].files.name
    return Example(
        name=name if len(tiles) == 1 else str(_series(name)),
        place=_series(name) or _YEAR.sub("", name, count=1),  # Names that differ in their year alone are one place.
        images=np.stack([tile.image for tile in tiles]),
        labels=labels,
        known=np.stack([tile.known for tile in tiles]),
        scales=tuple(tile.scale for tile in tiles),
    )
