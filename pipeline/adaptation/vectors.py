"""Today's vectors. A national file is indexed whole, and only the features that are sampled are worked on."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.grid import LON_LAT, reprojected, transformer
from pipeline.labels.gis import of_class
from pipeline.labels.vectors import read_shapes

_EDGE_M = 100  # The vectors are taken to be complete so far beyond their outermost feature.


class Vectors:
    def __init__(self, path: Path, layer: str | None, value: str | None, buffer_m: float | None) -> None:
        drawn = of_class(read_shapes(path, (layer or "buildings",)), value)
        self.source, self._shapes, self.buffer_m = drawn.source, drawn.table.geometry, buffer_m
        if not buffer_m:
            thin = pd.Series(shapely.get_dimensions(self._shapes.values) < 2, self._shapes.index)
            drawn.refuse(thin, "is a line or a point. Widen it with --buffer METRES, to cover its symbol on the map.")
        west, south, east, north = self._shapes.bounds.to_numpy().T
        to_degrees = transformer(self._shapes.crs.to_wkt(), LON_LAT).transform
        lon, lat = map(
            np.asarray, to_degrees(np.array([west, east, west, east]), np.array([south, south, north, north]))
        )
        on_earth = ((np.abs(lon) <= 360) & (np.abs(lat) <= 90)).all(axis=0)
        drawn.refuse(pd.Series(~on_earth, self._shapes.index), "is nowhere on Earth in its CRS. Assign the right CRS.")
        self._index = shapely.STRtree(shapely.box(lon.min(axis=0), lat.min(axis=0), lon.max(axis=0), lat.max(axis=0)))
        self.centres = np.c_[lon.mean(axis=0), lat.mean(axis=0)]

    def near(self, ground: BaseGeometry, crs: str) -> NDArray[np.intp]:
        """The numbers of those whose bounds meet it."""
        return np.asarray(self._index.query(reprojected(ground, crs, LON_LAT), "intersects"))

    def polygons(self, numbers: NDArray[np.intp], crs: str) -> gpd.GeoSeries:
        """Faulty ones are mended, as every large file has some."""
        shapes = self._shapes.iloc[np.sort(numbers)].to_crs(crs).make_valid(method="structure")
        thin = shapely.get_dimensions(shapes.values) < 2
        shapes[thin] = shapes[thin].buffer(self.buffer_m or 0)
        return shapes[~shapes.is_empty]

    def reach(self, numbers: NDArray[np.intp], crs: str) -> BaseGeometry:
        """The ground that these features span."""
        corners = shapely.get_coordinates(self._index.geometries[numbers])
        return reprojected(shapely.convex_hull(shapely.multipoints(corners)), LON_LAT, crs).buffer(_EDGE_M)
