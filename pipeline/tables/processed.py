"""The ground that a publication speaks for: each sheet's, as far as it was asked for.

Elsewhere the tables have no building because nobody looked, so "none" would be a wrong answer.
"""

from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.grid import LON_LAT, box_on_ground, transformer
from pipeline.run.folder import MANIFEST
from pipeline.tables.geoparquet import Bounds, as_frame, joined, scan
from pipeline.tables.publish import PROCESSED, Publication

_CRACK_PX = 3  # Neighbouring sheets can leave such a gap.
_NEGLIGIBLE = 0.005  # Of an area.


def processed_table(
    years: Sequence[int], grounds: Sequence[BaseGeometry], area: BaseGeometry | None, crs: str
) -> gpd.GeoDataFrame:
    table = gpd.GeoDataFrame({"year": np.array(years, np.int32)}, geometry=list(grounds), crs=crs)
    return table if area is None else table.clip(area, keep_geom_type=True, sort=True)


def read_processed(tables: Publication, crs: str, bounds: Bounds | None = None) -> gpd.GeoDataFrame:
    """With the chunks that failed. Releases up to 0.6.0 stored only the boxes of the sheets and of the command."""
    if parts := tables.parts(PROCESSED):
        return as_frame(joined(list(scan(parts, bounds, ["year", "geometry", "bbox"]))))
    manifest: dict[str, Any] = (tables.path / MANIFEST).read_json()
    sheets, box = manifest["catalogue"]["sheets"], manifest["settings"].get("bbox")
    grounds = [shapely.box(*sheet["bounds"]) for sheet in sheets]
    area = box_on_ground(box, shapely.total_bounds(grounds), crs) if box else None
    return processed_table([sheet["year"] for sheet in sheets], grounds, area, crs)


class ProcessedGround:
    """`run` is what `run.json` says. Shapes are in its CRS, and within `bounds` if those are given."""

    def __init__(self, tables: Publication, run: dict[str, Any], bounds: Bounds | None = None) -> None:
        self._crs, self._crack_m = run["crs"], _CRACK_PX * run["resolution_m"]
        near = None if bounds is None else np.add(bounds, np.array([-1, -1, 1, 1]) * self._crack_m)
        self._sheets = read_processed(tables, self._crs, near).geometry.to_numpy()[::-1]
        failed = [as_frame(rows).query("layer.isna()").geometry for rows in scan(tables.parts("missing"), near)]
        self.failed = shapely.union_all([chunk for own in failed for chunk in own])

    def holds(self, index: shapely.STRtree) -> NDArray[np.bool_]:
        """Which of the indexed shapes lie on it, at least in part. Failed chunks are not taken out."""
        held = np.zeros(len(index.geometries), bool)
        for sheet in self._sheets:
            near = index.query(sheet.envelope.buffer(self._crack_m, join_style="mitre"))
            if len(near := near[~held[near]]):
                shapely.prepare(sheet)
                held[near] = shapely.dwithin(sheet, index.geometries[near], self._crack_m)
        return held

    def share_of(self, shape: BaseGeometry | None) -> float:
        """From 0 to 1. That of a point or a line is one or the other."""
        if shape is None or shape.is_empty:
            return 0
        if not shape.area:
            is_held = shapely.dwithin(self._sheets, shape, self._crack_m).any()
            return float(is_held and not self.failed.covers(shape))
        left, sheets = shape, self._sheets
        while left.area > _NEGLIGIBLE * shape.area and len(sheets := sheets[shapely.intersects(left, sheets)]):
            # A few at a time, since one edition of many is often enough.
            left, sheets = left - shapely.union_all(sheets[:256]).buffer(self._crack_m), sheets[256:]
        share = 1 - (left | (shape & self.failed)).area / shape.area
        return 1 if share > 1 - _NEGLIGIBLE else 0 if share < 1e-9 else float(share)

    def described(self) -> str:
        """Where it lies, for a message."""
        if not len(self._sheets):
            return "No ground was processed."
        box = transformer(self._crs, LON_LAT).transform_bounds(*shapely.total_bounds(self._sheets))
        return f"The processed ground lies within {' '.join(f'{edge:.4f}' for edge in box)} (west, south, east, north)."
