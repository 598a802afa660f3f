"""Tiles of the scans. A year shows, of each place, the latest edition up to it."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from pipeline.cube.store import NO_SHEET, Cube
from pipeline.grid import Grid, Region
from pipeline.review.tiles import TILE_PX
from pipeline.storage.location import Location
from pipeline.tables.geoparquet import meets

_NO_MAP = (228, 226, 220)  # The page's background.
_MOST_SHIFT_M = 1000  # `run.json` has a sheet's bounds from before it was aligned.
_MOST_SHRINK = 4  # Of a stored level. Beyond it, as in a cube without overviews, a tile would read too much.
_EDITIONS_KEPT, _TILES_KEPT = 256, 1024


class Scans:
    def __init__(self, cube: Location, grid: Grid, sheets: list[dict[str, Any]]) -> None:
        full = Cube(cube)
        self._cubes = {1: full} | {level: Cube(cube, level=level) for level in full.levels}
        self.years, self.most_shrink = full.years, max(self._cubes) * _MOST_SHRINK
        sheets = [sheet for sheet in sheets if sheet["year"] in self.years]
        boxes = np.array([grid.region_of(shapely.box(*sheet["bounds"])).edges for sheet in sheets]).reshape(-1, 4).T
        self._boxes, self._sheet_years = boxes, np.array([sheet["year"] for sheet in sheets])
        self._reach_px = round(_MOST_SHIFT_M / grid.resolution_m)
        around = Region(*boxes[:2].min(axis=1).tolist(), *boxes[2:].max(axis=1).tolist()) if sheets else full.extent
        self.mapped = (around & full.extent) or full.extent
        self._edition, self._mosaic = lru_cache(_EDITIONS_KEPT)(self._read), lru_cache(_TILES_KEPT)(self._paint)

    def jpeg(self, year: int, tile: Region) -> bytes:
        near = self._sheet_years[meets(self._boxes, tile.padded(self._reach_px).edges)]
        return self._mosaic(tuple(np.unique(near[near <= year])[::-1].tolist()), tile)

    def _paint(self, newest_first: tuple[int, ...], tile: Region) -> bytes:
        picture, empty = np.full((TILE_PX, TILE_PX, 3), _NO_MAP, np.uint8), np.ones((TILE_PX, TILE_PX), bool)
        for year in newest_first:
            if edition := self._edition(year, tile):
                pixels, covered = edition
                cv2.copyTo(pixels, (empty & covered).view(np.uint8), picture)
                empty &= ~covered
            if not empty.any():
                break
        return cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])[
            1
        ].tobytes()

    def _read(self, year: int, tile: Region) -> tuple[NDArray[Any], NDArray[np.bool_]] | None:
        shrink = tile.shape[0] // TILE_PX
        level = max(level for level in self._cubes if level <= shrink)
        layer, step = self._cubes[level].read(year, tile.reduced(level)), shrink // level
        if not (covered := layer.sheets[::step, ::step] != NO_SHEET).any():
            return None
        return cv2.resize(layer.pixels, (TILE_PX, TILE_PX), interpolation=cv2.INTER_AREA), covered
