"""Generated chunk results: villages and towns whose buildings come, go and lie across the seams."""

from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from model_core.measurements import ABSENT, FINDINGS, SAME, certain
from pipeline.run.plan import Plan
from pipeline.segment.chunk import CHUNK_RESULT
from pipeline.segment.frames import Chunk
from pipeline.storage.parquet import encoded

CELL_PX, _PLOT_PX = 1024, 32
_OFFSET_PX = 14  # The plots start so far into a cell, so those of its last row and column cross a seam.
# Fourteen corners, as many as a traced outline has.
_SHAPE = np.array([[0, 4, 4, 6, 6, 9, 9, 7, 7, 5, 2, 2, 0, 0], [0, 0, 1, 1, 0, 0, 5, 5, 7, 8, 7, 5, 5, 2]]).T / 9


@lru_cache(2048)
def _cell(column: int, row: int, mean: int, editions: int) -> tuple[np.ndarray, np.ndarray]:
    """Corners `(n, 14, 2)` in pixels, and in which editions each building stands."""
    rng, across = np.random.default_rng([column % 2**32, row % 2**32]), CELL_PX // _PLOT_PX
    plots = rng.choice(across**2, rng.integers(2 * mean + 1), replace=False)
    corners = np.stack(np.divmod(plots, across), axis=1) * _PLOT_PX + _OFFSET_PX + np.array([column, row]) * CELL_PX
    first = rng.choice(editions, len(plots), p=[0.7, *[0.3 / (editions - 1)] * (editions - 1)])
    last = np.where(rng.random(len(plots)) < 0.1, rng.integers(first, editions), editions)
    stands = (first[:, None] <= np.arange(editions)) & (np.arange(editions) <= last[:, None])
    return corners[:, None] + _SHAPE * rng.uniform(10, 28, (len(plots), 1, 2)), stands


def write_results(plan: Plan, mean: int) -> int:
    """With so many buildings to a chunk, on average. Returns how many different ones there are."""
    count, years = 0, {sheet.id: sheet.year for sheet in plan.job.sheets}
    Path(str(results := plan.job.folder.state / "segment")).mkdir(exist_ok=True)
    cells = {_cell_of(chunk) for chunk in plan.chunks[None].values()}
    for name, chunk in plan.chunks[None].items():
        column, row = _cell_of(chunk)
        near = [cell for cell in product((column, column - 1), (row, row - 1)) if cell in cells]
        corners, stands = map(
            np.concatenate, zip(*(_cell(*cell, mean, len(chunk.years)) for cell in near), strict=True)
        )
        count += len(_cell(column, row, mean, len(chunk.years))[0])
        touches = (corners.max(axis=1) > np.array([column, row]) * CELL_PX).all(axis=1)
        sheets = {years[sheet_id]: sheet_id for sheet_id in chunk.sources}
        rows = _rows(
            plan.job.grid.to_metres(corners[touches]), stands[touches], [sheets[y] for y in chunk.years], chunk
        )
        Path(str(results / name)).write_bytes(encoded(rows))
    return count


def _cell_of(chunk: Chunk) -> tuple[int, int]:
    return (chunk.core.left + chunk.core.right) // 2 // CELL_PX, (chunk.core.top + chunk.core.bottom) // 2 // CELL_PX


def _rows(corners: np.ndarray, stands: np.ndarray, sheets: list[str], chunk: Chunk) -> pa.Table:
    """Each chunk traces each edition a little differently."""
    rng = np.random.default_rng([edge % 2**32 for edge in chunk.core.edges])
    track, edition = np.indices(stands.shape).reshape(2, -1)
    present, outlines = stands.ravel(), np.full(stands.size, None)
    traced = corners[track[present]] + rng.uniform(-0.3, 0.3, (present.sum(), *_SHAPE.shape))
    outlines[present] = shapely.to_wkb(shapely.polygons(traced))
    columns = {
        "track": track,
        "confidence": rng.uniform(0.4, 1, len(stands))[track],
        "partial": np.zeros(stands.size, bool),
        "side_m": np.ptp(corners[..., 0], axis=1)[track],
        "is_own": np.ones(stands.size, bool),
        "year": np.array(chunk.years)[edition],
        "sheet_id": pa.array(sheets).take(edition),
        **dict(zip(FINDINGS, np.where(present, certain(SAME)[:, None], certain(ABSENT)[:, None]), strict=True)),
        "reason": pa.nulls(stands.size),
        "score": rng.random(stands.size),
        "geometry": pa.array(outlines, pa.binary()),
    }
    return pa.table(columns).cast(CHUNK_RESULT)
