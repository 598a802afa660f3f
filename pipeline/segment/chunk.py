"""Find and link the buildings of one chunk, in all the years that cover it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from model_core.tracks import Track
from pipeline.cube.store import NO_SHEET, Cube, Layer, SharedCube
from pipeline.grid import Grid, Region
from pipeline.segment.frames import Chunk, borrow_edges, comparable, frame_of
from pipeline.segment.models import ModelFiles
from pipeline.segment.outline import outline
from pipeline.storage.location import Location
from pipeline.storage.parquet import write_rows

# One row for each track and each year that covers it. `sheet_id` is the catalogue's `Sheet.id`.
CHUNK_RESULT = pa.schema(
    [
        ("track", pa.int32()),
        ("confidence", pa.float32()),
        ("partial", pa.bool_()),
        ("year", pa.int32()),
        ("sheet_id", pa.string()),
        ("state", pa.string()),
        ("reason", pa.string()),
        ("score", pa.float32()),
        ("geometry", pa.binary()),
    ]
)


def segment_chunk(record: Location, cube: SharedCube, chunk: Chunk, model: ModelFiles, grid: Grid) -> None:
    """Write every building that touches the chunk's core, whole even where it runs into the halo."""
    opened, rows = cube.open(), []
    sources = chunk.numbered(opened)
    stored = {year: layer for year in chunk.years if (layer := opened.read(year, chunk.region)).sheets.any()}
    if layers := comparable(stored, sources):
        borrow_edges(layers, max(source.zoom for source in sources.values()))
        frames = [frame_of(layer, chunk.region, sources) for layer in layers.values()]
        tracks, zoom = model.use(lambda loaded: loaded.find(frames, chunk.core.edges))
        for number, track in enumerate(tracks):
            shared = {"track": number, "confidence": track.confidence, "partial": track.partial}
            rows += [shared | seen for seen in _observations(track, zoom, stored, layers, chunk.region, opened, grid)]
    write_rows(record, pa.Table.from_pylist(rows, CHUNK_RESULT))


def _observations(
    track: Track,
    zoom: float,
    stored: dict[int, Layer],
    compared: dict[int, Layer],
    region: Region,
    cube: Cube,
    grid: Grid,
) -> Iterator[dict[str, Any]]:
    """A row for each year that has a sheet on the building. The track's editions are the years `compared`."""
    editions, years = {year: edition for edition, year in enumerate(compared)}, list(compared)
    outlines = {years[edition]: outline(footprint, zoom, grid) for edition, footprint in track.footprints.items()}
    for year, layer in stored.items():
        nearest = min(outlines, key=lambda other: abs(other - year))
        at = (grid.region_of(outlines[nearest]) & region).within(region)
        is_compared = year in compared and compared[year].sheets[at].any()
        under = (compared[year] if is_compared else layer).sheets[at]
        numbers, counts = np.unique(under[under != NO_SHEET], return_counts=True)
        if not len(numbers):
            continue
        reason = None if year in outlines else track.unknown.get(editions[year]) if is_compared else "unaligned"
        yield {
            "year": year,
            "sheet_id": cube.sheets[numbers[counts.argmax()] - 1]["id"],
            "state": "unknown" if reason else "present" if year in outlines else "absent",
            "reason": reason,
            "score": None if reason else track.scores.get(editions[year], 0.0),
            "geometry": shapely.to_wkb(outlines.get(year)),
        }
