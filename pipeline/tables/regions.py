"""The user's own polygons, such as communes, on a run's ground."""

import os
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from pipeline.errors import BadSettings
from pipeline.gis_files import read_layer
from pipeline.grid import LON_LAT, transformer


def read_regions(
    given: str | os.PathLike[str] | gpd.GeoDataFrame | gpd.GeoSeries, crs: str, mapped_bounds: np.ndarray
) -> gpd.GeoDataFrame:
    """In `crs`, and cut to the mapped ground's surroundings, since a projection holds only so much."""
    if isinstance(given, gpd.GeoSeries):
        given = gpd.GeoDataFrame(geometry=given)
    source, table = ("the regions", given) if isinstance(given, gpd.GeoDataFrame) else (given, read_layer(Path(given)))
    if table.crs is None:
        raise BadSettings(f"{source}: has no CRS. Assign the one that it was drawn in, and save it again.")
    shapes = shapely.make_valid(table.geometry.force_2d().to_numpy(), method="structure")
    if not (shapely.area(shapes) > 0).any():
        raise BadSettings(f"{source}: holds no polygons. Give a file of areas, such as communes.")
    if table.crs.is_geographic and (np.abs(shapely.total_bounds(shapes)) > [360, 90, 360, 90]).any():
        raise BadSettings(f"{source}: its CRS is in degrees, but its coordinates are not. Assign the right CRS.")
    table = table.set_geometry(gpd.GeoSeries(shapes, table.index, table.crs, name=table.geometry.name))
    if not table.crs.equals(crs):
        west, south, east, north = transformer(crs, LON_LAT).transform_bounds(*mapped_bounds)
        around = transformer(LON_LAT, table.crs.to_wkt()).transform_bounds(west - 1, south - 1, east + 1, north + 1)
        near = table.intersection(shapely.box(*around)) if around[0] < around[2] else table.geometry
        # An edge that is straight in one CRS bends in another.
        table = table.set_geometry(near.segmentize(abs(around[3] - around[1]) / 2000).rename(table.geometry.name))
        table = table.to_crs(crs)
    return table.reset_index(drop=True)
