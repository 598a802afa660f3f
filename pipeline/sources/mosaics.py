"""Tile layers as georeferenced scans, in which each piece of map appears only in the first year that shows it."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from math import ceil, floor
from pathlib import Path

import numpy as np
import shapely
from affine import Affine

from pipeline.errors import BadSettings
from pipeline.files import fingerprint
from pipeline.grid import Region
from pipeline.sources.downloads import DownloadFailed, Downloads, progress
from pipeline.sources.images import Rgba, fetch_tile, new_scan, paste, read_tile, tile_name
from pipeline.sources.listing import Entry, Listing
from pipeline.sources.outlines import polygons_of
from pipeline.years import Years

MAX_TILES = 250_000
_SCAN_TILES = 16  # The side of a scan.
_EDGE_PX = 8
_MAX_REFUSALS = 20  # Before the first tile that arrives.
_MISSING_FOR_S = 24 * 3600
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Matrix:
    crs: str
    transform: Affine  # From column and row, in tiles.

    def tiles_under(self, bounds: Iterable[float]) -> Region:
        west, south, east, north = bounds
        (left, top), (right, bottom) = ~self.transform @ (west, north), ~self.transform @ (east, south)
        return Region(floor(left), floor(top), max(ceil(right), floor(left) + 1), max(ceil(bottom), floor(top) + 1))

    def bounds_of(self, tiles: Region) -> tuple[float, ...]:
        return *(self.transform @ (tiles.left, tiles.bottom)), *(self.transform @ (tiles.right, tiles.top))


@dataclass(frozen=True, kw_only=True)
class TileLayer:
    name: str
    years: Years
    matrix: Matrix
    tiles: Region  # The columns and rows to fetch.
    url: Callable[[int, int], str]  # Of a column and a row.
    # Where the service says which sheet it shows. Its tiles are then not compared with those of other years.
    sheet: str | None = None
    scale: float | None = None
    outline: shapely.Geometry | None = None  # In the matrix's CRS.


@dataclass(frozen=True)
class _Piece:
    """The part of a tile that is new."""

    path: Path
    digest: str
    size_xy: tuple[int, int]
    new: Region


@dataclass
class _History:
    """What earlier years showed at the place of one tile."""

    digests: set[str] = field(default_factory=set)
    latest: Path | None = None
    broken: bool = False  # A year failed, so it is unknown whether later ones repeat it.

    def add(self, path: Path) -> _Piece | None:
        pixels = _visible(read_tile(path))
        digest = hashlib.sha256(pixels.tobytes()).hexdigest()
        # Many servers fill what they have not mapped with plain white or black.
        if digest in self.digests or (pixels == pixels[0, 0]).all():
            return None
        height, width = pixels.shape[:2]
        new = _changed(pixels, _visible(read_tile(self.latest, (width, height))) if self.latest else None)
        self.digests.add(digest)
        self.latest = path
        return _Piece(path, digest, (width, height), new) if new else None


def check_tile_count(layers: list[TileLayer]) -> int:
    count = sum(layer.tiles.shape[0] * layer.tiles.shape[1] for layer in layers if layer.tiles)
    if count > MAX_TILES:
        raise BadSettings(
            f"{count:,} tiles were asked for, and the limit of one command is {MAX_TILES:,}. "
            "Give a smaller --bbox, a lower --zoom or fewer years."
        )
    return count


def list_tiles(layers: list[TileLayer], downloads: Downloads, scale: float | None, missing: list[int]) -> Listing:
    """`missing` are further statuses by which the server says that it has no such tile."""
    count = check_tile_count(layers)
    layers = sorted((layer for layer in layers if layer.tiles), key=lambda layer: layer.years.last)
    blocks = dict.fromkeys((layer.matrix, block) for layer in layers for block in layer.tiles.cells(_SCAN_TILES))
    listing, refusals = Listing(), 0
    fruitful: set[int] = set()
    with progress(count, "tiles") as bar:
        for matrix, block in blocks:
            histories: dict[tuple[int, int], _History] = {}
            for layer in (layer for layer in layers if layer.matrix == matrix):
                pieces: dict[tuple[int, int], _Piece] = {}
                errors = []
                for place in _places(layer.tiles & block):
                    history = _History() if layer.sheet else histories.setdefault(place, _History())
                    try:
                        path = None if history.broken else _tile(downloads, layer.url(*place), missing)
                    except DownloadFailed as error:
                        history.broken, path = True, None
                        errors.append(error)
                        if (refusals := refusals + error.refused) > _MAX_REFUSALS and not (pieces or fruitful):
                            fix = f"Check the address and its key, or add --missing {error.status} if it means no tile."
                            raise BadSettings(f"{error} {fix}") from None
                    if path and (piece := history.add(path)):
                        pieces[place] = piece
                    bar.update()
                if errors:
                    more = f" So did {len(errors) - 1} more tiles near it." if errors[1:] else ""
                    listing.failures.append(f"A tile of {layer.years.last} failed: {errors[0]}{more}")
                if pieces and (entry := _scan(layer, block, pieces, downloads.folder, scale)):
                    fruitful.add(layer.years.last)
                    listing.entries.append(entry)
    if not fruitful and not listing.failures:
        raise BadSettings("The service has no map in this box. Check the address, --bbox, --zoom and the years.")
    if barren := sorted({layer.years.last for layer in layers} - fruitful):
        _log.info("Left out, as they show nothing new here: %s.", ", ".join(map(str, barren)))
    return listing


def _places(tiles: Region) -> Iterator[tuple[int, int]]:
    return product(range(tiles.left, tiles.right), range(tiles.top, tiles.bottom))


def _tile(downloads: Downloads, url: str, missing: list[int]) -> Path | None:
    note = downloads.folder / f"{tile_name(url)}.missing"
    if note.exists() and time.time() - note.stat().st_mtime < _MISSING_FOR_S:
        return None
    try:
        return fetch_tile(downloads, url)
    except DownloadFailed as error:
        if error.status not in (204, 404, 410, *missing):
            raise
    note.touch()
    return None


def _visible(pixels: Rgba) -> Rgba:
    pixels[pixels[..., 3] == 0] = 0
    return pixels


def _changed(pixels: Rgba, earlier: Rgba | None) -> Region:
    """The whole tile, unless the change runs to its edges, as where a new sheet borders on an old one."""
    whole = Region(0, 0, pixels.shape[1], pixels.shape[0])
    if earlier is None:
        return whole
    rows, columns = np.nonzero((pixels != earlier).any(axis=-1) & (pixels[..., 3] > 0))
    if not rows.size:
        return Region(0, 0, 0, 0)
    edges = int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1
    reached = [abs(edge - limit) <= _EDGE_PX for edge, limit in zip(edges, whole.edges, strict=True)]
    return Region(*map(int, np.where(reached, whole.edges, edges))) if sum(reached) >= 2 else whole


def _scan(
    layer: TileLayer, block: Region, pieces: dict[tuple[int, int], _Piece], folder: Path, scale: float | None
) -> Entry | None:
    columns, rows = zip(*pieces, strict=True)
    left, top, right, bottom = min(columns), min(rows), max(columns) + 1, max(rows) + 1
    edges = layer.matrix.bounds_of(Region(left, top, right, bottom))
    neatline = polygons_of(layer.outline & shapely.box(*edges)) if layer.outline else edges
    if not neatline:
        return None
    width, height = size_xy = max(piece.size_xy for piece in pieces.values())
    transform = layer.matrix.transform @ Affine.translation(left, top) @ Affine.scale(1 / width, 1 / height)
    name = f"{block.left // _SCAN_TILES}-{block.top // _SCAN_TILES}"
    # Named by content and never written twice, because a run takes a newer file for a changed one.
    content: list[object] = [(place, piece.digest, piece.new.edges) for place, piece in pieces.items()]
    content += [layer.outline.wkt] if layer.outline else []
    path = folder / f"{layer.years.last}_{name}_{fingerprint(layer.matrix.crs, tuple(transform), content)[:10]}.tif"
    if not path.exists():
        size = (right - left) * width, (bottom - top) * height
        with new_scan(path, size, crs=layer.matrix.crs, transform=transform) as scan:
            for (column, row), piece in pieces.items():
                new = piece.new if piece.size_xy == size_xy else Region(0, 0, *size_xy)
                pixels = read_tile(piece.path, size_xy)[new.top : new.bottom, new.left : new.right]
                paste(scan, pixels, (column - left) * width + new.left, (row - top) * height + new.top)
    return Entry(
        scan=path,
        years=layer.years,
        sheet=layer.sheet or name,
        scale=layer.scale or scale,
        neatline=neatline,
        source=layer.name,
    )
