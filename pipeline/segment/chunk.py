"""Find and link the buildings of one chunk, in all the years that cover it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from model_core.frame import Frame
from model_core.tracks import Track
from pipeline.cube.store import NO_SHEET, Cube, Layer
from pipeline.files import replacing
from pipeline.grid import Grid, Region
from pipeline.segment.outline import outline

if TYPE_CHECKING:
    from model_core.loading import Model
    from model_core.model import BuildingModel

_COVERED_SHARE = 0.9

# One row for each track and each year that covers it. `sheet_id` is the catalogue's `Sheet.id`.
CHUNK_RESULT = pa.schema(
    [
        ("track", pa.int32()),
        ("confidence", pa.float32()),
        ("partial", pa.bool_()),
        ("year", pa.int32()),
        ("sheet_id", pa.string()),
        ("state", pa.string()),
        ("score", pa.float32()),
        ("geometry", pa.binary()),
    ]
)


@dataclass(frozen=True, eq=False)
class Chunk:
    core: Region
    halo_px: int
    years: list[int]
    zooms: dict[str, float]  # By sheet id: the zoom that brings its symbols to the model's size.


@cache
def load_model(folder: Path) -> "Model":
    """Once in each process. Only the processes that segment ever import torch."""
    from model_core.loading import load

    return load(folder)


def model_device(folder: Path) -> str:
    return load_model(folder).device.type


def segment_chunk(record: Path, cube_path: Path, chunk: Chunk, model: Path, grid: Grid) -> None:
    """Write every building that touches the chunk's core, whole even where it runs into the halo."""
    cube, region = Cube(cube_path), chunk.core.padded(chunk.halo_px)
    layers = {year: layer for year in chunk.years if (layer := cube.read(year, region)).sheets.any()}
    frames = [frame_of(layer, region, cube, chunk.zooms) for layer in layers.values()]
    rows = []
    if frames:
        tracks, zoom = cast("BuildingModel", load_model(model)).find(frames, chunk.core.edges)
        for number, track in enumerate(tracks):
            shared = {"track": number, "confidence": track.confidence, "partial": track.partial}
            rows += [shared | seen for seen in _observations(track, zoom, layers, region, cube, grid)]
    with replacing(record) as draft:
        pq.write_table(pa.Table.from_pylist(rows, CHUNK_RESULT), draft)


def frame_of(layer: Layer, region: Region, cube: Cube, zooms: dict[str, float]) -> Frame:
    """One year, in parts if its sheets here differ in scale."""
    numbers: dict[float, list[int]] = defaultdict(list)
    for number in np.flatnonzero(np.bincount(layer.sheets.ravel())[1:]).tolist():
        numbers[zooms[cube.sheets[number]["id"]]].append(number + 1)
    whole = Frame(layer.pixels, (region.left, region.top), max(numbers), layer.sheets != NO_SHEET)
    if len(numbers) == 1:
        return whole
    parts = (replace(whole, symbol_zoom=zoom, covered=np.isin(layer.sheets, own)) for zoom, own in numbers.items())
    return replace(whole, parts=tuple(parts))


def _observations(
    track: Track, zoom: float, layers: dict[int, Layer], region: Region, cube: Cube, grid: Grid
) -> Iterator[dict[str, Any]]:
    outlines = {edition: outline(footprint, zoom, grid) for edition, footprint in track.footprints.items()}
    for edition, (year, layer) in enumerate(layers.items()):
        nearest = min(outlines, key=lambda other: abs(other - edition))
        under = layer.sheets[(grid.region_of(outlines[nearest]) & region).within(region)]
        numbers, counts = np.unique(under[under != NO_SHEET], return_counts=True)
        if not len(numbers):
            continue
        if edition in outlines:
            state = "present"
        else:
            state = "absent" if edition in track.scores and counts.sum() >= _COVERED_SHARE * under.size else "unknown"
        yield {
            "year": year,
            "sheet_id": cube.sheets[numbers[counts.argmax()] - 1]["id"],
            "state": state,
            "score": None if state == "unknown" else track.scores[edition],
            "geometry": shapely.to_wkb(outlines.get(edition)),
        }
