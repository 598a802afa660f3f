"""Trace a layer in one chunk and year."""

from math import ceil

import cv2
import numpy as np
import pyarrow as pa
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize
from scipy.special import expit

from pipeline.cube.store import SharedCube
from pipeline.grid import Grid, Region
from pipeline.segment.frames import Chunk, frame_of
from pipeline.segment.models import ModelFiles
from pipeline.segment.outline import SIMPLIFY_PX, traced
from pipeline.storage.location import Location
from pipeline.storage.parquet import write_rows

_SPECK_MODEL_PX = 32

# One row for each polygon, cut off at the chunk's core. `speck_m2` is the area below which the model's
# shapes and holes mean nothing; only the stitch can tell whether a piece on a seam is that small.
LAYER_RESULT = pa.schema(
    [("confidence", pa.float32()), ("on_seam", pa.bool_()), ("speck_m2", pa.float32()), ("geometry", pa.binary())]
)


def segment_layer(record: Location, cube: SharedCube, chunk: Chunk, model: ModelFiles, grid: Grid) -> None:
    opened, region, (year,) = cube.open(), chunk.region, chunk.years
    table = LAYER_RESULT.empty_table()
    if (layer := opened.read(year, region)).sheets[chunk.core.within(region)].any():
        frame = frame_of(layer, region, chunk.numbered(opened))
        # Traced a little beyond the core, so that the cut along a seam is straight and exact.
        beyond = chunk.core.padded(2 + ceil(SIMPLIFY_PX / frame.symbol_zoom))
        logits, card = model.use(lambda loaded: (loaded.logits(frame, beyond.edges), loaded.card))
        table = pieces(logits, beyond, chunk.core, frame.symbol_zoom, grid, card.least_area_px)
    write_rows(record, table)


def pieces(
    logits: NDArray[np.float32], region: Region, core: Region, zoom: float, grid: Grid, least_area_px: int = 0
) -> pa.Table:
    """The polygons within `core` of the logits of `region`."""
    speck_px = max(_SPECK_MODEL_PX / min(zoom, 1) ** 2, least_area_px / zoom**2)
    logits = _without_dust(logits, core.within(region), speck_px)
    shape = shapely.transform(traced(logits, min(zoom, 1)), lambda xy: xy + [region.left + 0.5, region.top + 0.5])
    parts = shapely.get_parts(shapely.intersection(shapely.get_parts(shape), shapely.box(*core.edges)))
    parts = parts[shapely.area(parts) > 0]
    if not len(parts):
        return LAYER_RESULT.empty_table()
    numbered = zip(parts, range(1, len(parts) + 1), strict=True)
    owners = rasterize(numbered, core.shape, transform=Affine.translation(core.left, core.top), dtype="int32")
    beliefs = expit(logits[core.within(region)][owners > 0])
    sums, counts = (np.bincount(owners[owners > 0], weights, len(parts) + 1)[1:] for weights in (beliefs, None))
    columns = [
        np.where(counts, sums / np.maximum(counts, 1), 0.5),
        (shapely.bounds(parts) == core.edges).any(axis=1),
        np.full(len(parts), speck_px * grid.resolution_m**2),
        shapely.to_wkb(shapely.transform(parts, grid.to_metres)),
    ]
    return pa.table(columns, LAYER_RESULT.names).cast(LAYER_RESULT)


def _without_dust(logits: NDArray[np.float32], core: tuple[slice, slice], speck_px: float) -> NDArray[np.float32]:
    """Without what is sure to be a speck and on no seam, which a poor model makes by the ten thousand."""
    _, ids, stats, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))
    (left, top, width, height, pixels), (rows, columns) = stats.T, core
    is_inside = (left > columns.start) & (top > rows.start) & (left + width < columns.stop) & (top + height < rows.stop)
    is_dust = is_inside & (2 * pixels < speck_px)  # An outline holds at most twice its pixels.
    return np.where(is_dust[ids], -np.abs(logits), logits)
