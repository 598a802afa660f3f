"""Stitch a layer a year and a place at a time, and number its features."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.files import fingerprint
from pipeline.grid import Grid, Region
from pipeline.segment.frames import Chunk
from pipeline.segment.layer import LAYER_RESULT
from pipeline.stitch.layer_seams import PART_PX, fates, join_pieces, measured
from pipeline.stitch.places import Place, places_of
from pipeline.stitch.tasks import Drafts, beside, noted, task
from pipeline.storage.location import Location
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.tables.geoparquet import as_rows
from pipeline.tables.parts import Draft, with_column

_ROW_BITS = 32  # A piece is named by its chunk's number in the year, and by its row.
_COLUMNS = {
    "feature_id": "int64",
    "year": "int32",
    "geometry": "geometry",
    "confidence": "float32",
    "whole_id": "int64",
}


def layer_drafts(
    results: Location,
    chunks: dict[str, Chunk],
    grid: Grid,
    area: BaseGeometry | None,
    drafts: Drafts,
    compute: Callable[[list[Any]], list[Any]],
) -> Iterator[Draft]:
    """In the table's order. `chunks` are named by their files in `results`."""
    years: dict[int, dict[str, Chunk]] = defaultdict(dict)
    for name, chunk in chunks.items():
        years[chunk.years[0]][name] = chunk
    notes, tasks = [], []
    for year, own in sorted(years.items()) or [(0, {})]:
        places = places_of(own) or [Place([], [], Region(0, 0, 1, 1))]
        files = [results / name for name in sorted(own)]
        numbers = {file.name: number for number, file in enumerate(files)}
        inputs = fingerprint(sorted(own), area and area.wkt)
        homes = [sorted(numbers[name] for name in place.own) for place in places]
        near = [sorted(numbers[name] for name in (*place.own, *place.around)) for place in places]
        seams = [
            task(partial(_measure, {n: files[n] for n in read}, home)) for read, home in zip(near, homes, strict=True)
        ]
        decided = task(partial(_decide, PART_PX * grid.resolution_m), *seams)
        for home in homes:
            notes.append((year, note := drafts.note("layer", inputs, home)))
            tasks.append(noted(note, partial(_join_place, note, files, home, year, grid, area), decided))
    count, firsts = 0, defaultdict(dict)  # type: int, dict[int, dict[int, int]]
    for (year, note), found in zip(notes, compute(tasks), strict=True):
        shared = {row: firsts[year].setdefault(whole, count + row + 1) for whole, row in found["shared"]}
        yield Draft(beside(note, "features"), found["rows"], partial(_numbered, count, shared))
        count += found["rows"]


def _read(files: dict[int, Location]) -> pd.DataFrame:
    tables = {number: read_rows(file) for number, file in sorted(files.items())}
    names = [(number << _ROW_BITS) + np.arange(len(table)) for number, table in tables.items()]
    pieces = pa.concat_tables([LAYER_RESULT.empty_table(), *tables.values()]).to_pandas()
    return pieces.set_axis(np.concatenate([np.zeros(0, np.int64), *names]))


def _measure(files: dict[int, Location], home: list[int]) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    sizes, pairs = measured(_read(files))
    return sizes[np.isin(sizes.index.to_numpy() >> _ROW_BITS, home)], pairs[:, np.isin(pairs[0] >> _ROW_BITS, home)]


def _decide(part_m: float, *places: tuple[pd.DataFrame, NDArray[np.int64]]) -> pd.DataFrame:
    sizes, pairs = zip(*places, strict=True)
    return fates(pd.concat(sizes), np.concatenate(pairs, axis=1), part_m)


def _join_place(
    note: Location,
    files: list[Location],
    home: list[int],
    year: int,
    grid: Grid,
    area: BaseGeometry | None,
    fate: pd.DataFrame,
) -> dict[str, Any]:
    """A part belongs to the place of its first piece. Until it is numbered, a `whole_id` is a row of this draft."""
    is_own = np.isin(fate["part"].to_numpy() >> _ROW_BITS, home)
    own = fate[is_own]
    pieces = _read({number: files[number] for number in {*home, *(own.index.to_numpy() >> _ROW_BITS).tolist()}})
    pieces = pieces[pieces["on_seam"] | np.isin(pieces.index.to_numpy() >> _ROW_BITS, home)]
    parts = gpd.GeoDataFrame(join_pieces(pieces, own), geometry="geometry", crs=grid.crs)
    if len(parts):
        parts = (parts if area is None else parts.clip(area, keep_geom_type=True)).explode(ignore_index=True)
    if len(parts):
        parts = parts.iloc[parts.hilbert_distance().argsort(kind="stable")]
    parts = parts.assign(year=year, feature_id=np.arange(len(parts)))
    parts["whole_id"] = parts.groupby("whole")["feature_id"].transform("min")
    write_rows(beside(note, "features"), as_rows(parts[list(_COLUMNS)].astype(_COLUMNS)))
    shared = parts.loc[parts["whole"].isin(fate.loc[~is_own, "whole"]), ["whole", "whole_id"]].drop_duplicates()
    return {"rows": len(parts), "shared": shared.to_numpy().tolist()}


def _numbered(before: int, shared: dict[int, int], rows: pa.Table) -> pa.Table:
    ids = before + 1 + np.arange(len(rows))
    wholes = ids.copy()
    wholes[list(shared)] = list(shared.values())
    return with_column(with_column(rows, "feature_id", ids), "whole_id", wholes[rows["whole_id"].to_numpy()])
