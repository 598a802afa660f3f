"""The ground that a publication speaks for: each sheet's, as far as it was asked for."""

from collections.abc import Sequence
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from pipeline.grid import box_on_ground
from pipeline.tables.geoparquet import as_frame, joined, scan
from pipeline.tables.publish import PROCESSED, Publication


def processed_table(
    years: Sequence[int], grounds: Sequence[BaseGeometry], area: BaseGeometry | None, crs: str
) -> gpd.GeoDataFrame:
    table = gpd.GeoDataFrame({"year": np.array(years, np.int32)}, geometry=list(grounds), crs=crs)
    return table if area is None else table.clip(area, keep_geom_type=True, sort=True)


def read_processed(tables: Publication, crs: str) -> gpd.GeoDataFrame:
    """With the chunks that failed. Releases up to 0.6.0 stored only the boxes of the sheets and of the command."""
    if parts := tables.parts(PROCESSED):
        return as_frame(joined(list(scan(parts))))
    manifest: dict[str, Any] = (tables.path / "manifest.json").read_json()
    sheets, box = manifest["catalogue"]["sheets"], manifest["settings"].get("bbox")
    grounds = [shapely.box(*sheet["bounds"]) for sheet in sheets]
    area = box_on_ground(box, shapely.total_bounds(grounds), crs) if box else None
    return processed_table([sheet["year"] for sheet in sheets], grounds, area, crs)
