"""Tiles of buildings. They hold every year, so the page needs no new ones when its slider moves."""

from math import ceil, log2
from typing import Any

import numpy as np

from pipeline.cube.store import STORED_PX
from pipeline.grid import Grid, Region
from pipeline.report.pictures import svg_path
from pipeline.review.index import BLOCK_ROWS, BuildingIndex
from pipeline.stitch.dating import YEARS

TILE_PX = STORED_PX
_MOST_DOTS = 40_000  # In a tile.


def tile_region(shrink: int, column: int, row: int) -> Region:
    """The ground of a tile in which a pixel stands for `shrink` pixels of the grid."""
    side = TILE_PX * shrink
    return Region(0, 0, side, side).moved(column * side, row * side)


def outlines(index: BuildingIndex, grid: Grid, tile: Region) -> list[dict[str, Any]]:
    """Each `path`, which is SVG, and each `box` is in grid pixels from the tile's top left."""
    rows = index.rows_in(tile.padded(2))
    columns = {name: index.facts[name][rows].tolist() for name in ("building_id", *YEARS)}
    columns["box"] = (index.boxes[:, rows].T - tile.edges[:2] * 2).tolist()
    columns["path"] = [svg_path([shape], grid, tile) for shape in index.outlines(rows)]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def one_in(index: BuildingIndex, shrink: int) -> int:
    """How thinly buildings are sampled. It is the same all over the map, so that dots show density."""
    excess = index.most_in_a_cell(TILE_PX * shrink) / _MOST_DOTS
    return min(1 << ceil(log2(max(excess, 1))), BLOCK_ROWS)


def dots(index: BuildingIndex, tile: Region) -> bytes:
    """Little-endian int16 for each: its box in the tile's pixels, `built_after`, `first_seen` and `gone_by`."""
    shrink = tile.shape[0] // TILE_PX
    rows = index.rows_in(tile.padded(2 * shrink), one_in(index, shrink))
    boxes = (index.boxes[:, rows] - np.array(tile.edges[:2] * 2)[:, None]) // shrink
    years = [index.facts[name][rows] for name in ("built_after", "first_seen", "gone_by")]
    return np.stack([*boxes.clip(-TILE_PX, 2 * TILE_PX), *years], axis=1).astype("<i2").tobytes()
