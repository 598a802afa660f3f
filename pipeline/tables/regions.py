"""The user's own polygons, such as communes, on a run's ground."""

import os
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from pipeline.errors import BadSettings
from pipeline.gis_files import read_layer
from pipeline.grid import LON_LAT, transformer

type Polygons = str | os.PathLike[str] | gpd.GeoDataFrame | gpd.GeoSeries


def read_regions(
    given: Polygons,
    layer: str | None,
    crs: str,
    mapped_bounds: np.ndarray,
) -> tuple[gpd.GeoDataFrame, gpd.GeoSeries]:
    """As they are, and in `crs`. There they are cut to the maps' surroundings: a projection holds only so much."""
    if isinstance(given, gpd.GeoSeries):
        given = gpd.GeoDataFrame(geometry=given)
    source, table = (
        ("the regions", given) if isinstance(given, gpd.GeoDataFrame) else (given, read_layer(Path(given), layer))
    )
    if table.crs is None:
        raise BadSettings(f"{source}: has no CRS. Assign the one that it was drawn in, and save it again.")
    shapes = shapely.make_valid(table.geometry.force_2d().to_numpy(), method="structure")
    if not (shapely.area(shapes) > 0).any():
        raise BadSettings(f"{source}: holds no polygons. Give a file of areas, such as communes.")
    if table.crs.is_geographic and (np.abs(shapely.total_bounds(shapes)) > [360, 90, 360, 90]).any():
        raise BadSettings(f"{source}: its CRS is in degrees, but its coordinates are not. Assign the right CRS.")
    placed = gpd.GeoSeries(shapes, crs=table.crs)
    if not table.crs.equals(crs):
        west, south, east, north = transformer(crs, LON_LAT).transform_bounds(*mapped_bounds)
        around = transformer(LON_LAT, table.crs.to_wkt()).transform_bounds(west - 1, south - 1, east + 1, north + 1)
        near = placed.intersection(shapely.box(*around)) if around[0] < around[2] else placed
        placed = near.segmentize(abs(around[3] - around[1]) / 2000).to_crs(crs)  # A straight edge bends.
    return table.reset_index(drop=True), placed
