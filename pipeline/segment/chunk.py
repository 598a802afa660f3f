"""Find and link the buildings of one chunk, in all the years that cover it."""

from collections.abc import Iterator
from math import sqrt
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from model_core.linking.tracks import Track
from model_core.measurements import FINDINGS, HIDDEN, certain
from pipeline.cube.store import NO_SHEET, Cube, Layer, SharedCube
from pipeline.grid import Grid, Region
from pipeline.segment.frames import Chunk, borrow_edges, comparable, frame_of
from pipeline.segment.models import ModelFiles
from pipeline.segment.outline import outline
from pipeline.storage.location import Location
from pipeline.storage.parquet import write_rows

# The measurements: one row for each track and each year that covers it.
CHUNK_RESULT = pa.schema(
    [
        ("track", pa.int32()),
        ("confidence", pa.float32()),
        ("partial", pa.bool_()),
        ("side_m", pa.float32()),  # Of a square as large.
        ("is_own", pa.bool_()),  # Its centre is in this chunk, so it is counted here and in no other.
        ("year", pa.int32()),
        ("sheet_id", pa.string()),  # The catalogue's `Sheet.id`.
        *((finding, pa.float32()) for finding in FINDINGS),
        ("reason", pa.string()),  # Why the edition may hide it.
        ("score", pa.float32()),  # The reader's, if it has an instance here.
        ("geometry", pa.binary()),  # Null where the edition is unlikely to show it.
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
        tracks, zoom = model.use(lambda loaded: loaded.track(frames, chunk.core.edges))
        for number, track in enumerate(tracks):
            shared = {"track": number, "confidence": track.confidence, "partial": track.partial}
            shared |= _size_and_place(track, zoom, chunk.core, grid)
            rows += [shared | seen for seen in _measurements(track, zoom, stored, layers, chunk.region, opened, grid)]
    write_rows(record, pa.Table.from_pylist(rows, CHUNK_RESULT))


def _size_and_place(track: Track, zoom: float, core: Region, grid: Grid) -> dict[str, Any]:
    newest = track.footprints[max(track.footprints)]
    x, y = newest.centre.real / zoom, newest.centre.imag / zoom
    is_own = core.left <= x < core.right and core.top <= y < core.bottom
    return {"side_m": sqrt(newest.area) / zoom * grid.resolution_m, "is_own": is_own}


def _measurements(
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
    places = {year: (grid.region_of(shape) & region).within(region) for year, shape in outlines.items()}
    for year, layer in stored.items():
        at = places[min(outlines, key=lambda other: abs(other - year))]
        is_compared = year in compared and compared[year].sheets[at].any()
        under = (compared[year] if is_compared else layer).sheets[at]
        numbers, counts = np.unique(under[under != NO_SHEET], return_counts=True)
        if not len(numbers):
            continue
        row = {"year": year, "sheet_id": cube.sheets[numbers[counts.argmax()] - 1]["id"]}
        if not is_compared:
            yield row | dict(zip(FINDINGS, certain(HIDDEN).tolist(), strict=True)) | {"reason": "unaligned"}
            continue
        edition = editions[year]
        yield row | {
            **dict(zip(FINDINGS, track.findings[edition].tolist(), strict=True)),
            "reason": track.reasons.get(edition),
            "score": sighting.instance.score if (sighting := track.sightings.get(edition)) else None,
            "geometry": shapely.to_wkb(outlines.get(year)),
        }
