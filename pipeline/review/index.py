"""Every building's box and dates in memory, at 40 bytes each. Outlines stay in the table until they are wanted."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from threading import Lock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray

from pipeline.grid import Grid, Region
from pipeline.stitch.dating import EVENT_CONFIDENCES, YEARS
from pipeline.storage.location import Location
from pipeline.tables.geoparquet import meets, scan

BLOCK_ROWS = 4096  # Rows are in Hilbert order, so this many in a row lie close together.
FACTS = {"building_id": np.int64, **dict.fromkeys(YEARS, np.int16), "confidence": np.float32}
_GROUPS_KEPT = 24
Columns = dict[str, np.ndarray]


class BuildingIndex:
    """`facts` has 0 for a year that is null. `boxes` is `(4, n)`: left, top, right and bottom in grid pixels."""

    def __init__(self, parts: list[Location], grid: Grid) -> None:
        with ThreadPoolExecutor(4) as threads:
            read = list(threads.map(partial(_groups, grid), parts))
        groups = [group for own in read for group in own]
        self._homes = [(part, number) for part, own in zip(parts, read, strict=True) for number in range(len(own))]
        self._starts = np.cumsum([0, *(len(group["building_id"]) for group in groups)])
        self.facts = {name: np.concatenate([group.pop(name) for group in groups]) for name in FACTS}
        self.boxes = np.concatenate([group.pop("boxes") for group in groups], axis=1)
        self.least_confidence = np.concatenate([group.pop("least") for group in groups])  # Of it and its events.
        starts, ends = np.arange(0, len(self), BLOCK_ROWS), (np.minimum, np.minimum, np.maximum, np.maximum)
        self._blocks = np.array([end.reduceat(edge, starts) for end, edge in zip(ends, self.boxes, strict=True)])
        self._shapes, self._reading = lru_cache(_GROUPS_KEPT)(self._read_shapes), Lock()

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def extent(self) -> Region | None:
        if not len(self):
            return None
        return Region(*self._blocks[:2].min(axis=1).tolist(), *self._blocks[2:].max(axis=1).tolist())

    def rows_in(self, region: Region, one_in: int = 1) -> NDArray[np.intp]:
        """Whether a row is among the `one_in` does not hang on the region, so neighbouring tiles agree."""
        blocks = np.flatnonzero(meets(self._blocks, region.edges))
        rows = (blocks[:, None] * BLOCK_ROWS + np.arange(0, BLOCK_ROWS, one_in)).ravel()
        rows = rows[rows < len(self)]
        return rows[meets(self.boxes[:, rows], region.edges)]

    def most_in_a_cell(self, side_px: int) -> int:
        """Roughly, for the squares of the global grid of this size."""
        cells = self.boxes[:2, ::BLOCK_ROWS] // side_px
        return int(np.unique(cells, axis=1, return_counts=True)[1].max(initial=0)) * BLOCK_ROWS

    def outlines(self, rows: NDArray[np.intp]) -> NDArray[np.object_]:
        shapes, homes = np.empty(len(rows), object), np.searchsorted(self._starts, rows, "right") - 1
        for home in np.unique(homes).tolist():
            with self._reading:  # Tiles that are asked for together want the same group.
                stored = self._shapes(home).take(rows[homes == home] - self._starts[home])
            shapes[homes == home] = shapely.from_wkb(stored.to_numpy(zero_copy_only=False))
        return shapes

    def _read_shapes(self, home: int) -> pa.Array:
        part, group = self._homes[home]
        with part.open() as file:
            return pq.ParquetFile(file).read_row_group(group, ["geometry"], use_threads=False)[0].combine_chunks()


def facts_of(rows: pa.Table) -> Columns:
    return {name: rows[name].fill_null(0).to_numpy().astype(kind) for name, kind in FACTS.items()}


def _groups(grid: Grid, part: Location) -> list[Columns]:
    groups = []
    for rows in scan([part], columns=[*FACTS, *EVENT_CONFIDENCES, "bbox"]):
        flat, size = rows.flatten(), grid.resolution_m
        edges = {"xmin": size, "ymax": -size, "xmax": size, "ymin": -size}
        boxes = np.array([np.rint(flat[f"bbox.{edge}"].to_numpy() / step) for edge, step in edges.items()], np.int32)
        beliefs = [rows[name].to_numpy() for name in ("confidence", *EVENT_CONFIDENCES) if name in rows.column_names]
        groups.append(facts_of(rows) | {"boxes": boxes, "least": np.fmin.reduce(beliefs)})
    return groups
