"""Today's vectors. A national file is indexed whole, and only the features that are sampled are worked on."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.random import Generator
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.grid import LON_LAT, reprojected, transformer
from pipeline.labels.gis import of_class
from pipeline.labels.vectors import read_shapes, warn_if_nothing_to_widen

_EDGE_M = 100  # The vectors are taken to be complete so far beyond their outermost feature.


class Vectors:
    def __init__(self, path: Path, layer: str | None, value: str | None, buffer_m: float | None) -> None:
        drawn = read_shapes(path, (layer or "buildings",))
        if value is not None and "class" in drawn.table:
            drawn = drawn.where(drawn.text("class").notna())
        drawn = of_class(drawn, value) if value is not None else drawn
        parts = drawn.table.geometry.explode().explode()  # A collection may hold shapes of several parts.
        self.source, self._shapes, self.buffer_m = drawn.source, parts[~parts.is_empty], buffer_m
        if buffer_m:
            warn_if_nothing_to_widen(drawn)
        else:
            thin = pd.Series(shapely.get_dimensions(self._shapes.values) < 2, self._shapes.index)
            drawn.refuse(thin, "is a line or a point. Widen it with --buffer METRES, to cover its symbol on the map.")
        west, south, east, north = self._shapes.bounds.to_numpy().T
        to_degrees = self._to_degrees = transformer(self._shapes.crs.to_wkt(), LON_LAT).transform
        lon, lat = map(
            np.asarray, to_degrees(np.array([west, east, west, east]), np.array([south, south, north, north]))
        )
        on_earth = ((np.abs(lon) <= 360) & (np.abs(lat) <= 90)).all(axis=0)
        drawn.refuse(pd.Series(~on_earth, self._shapes.index), "is nowhere on Earth in its CRS. Assign the right CRS.")
        self._index = shapely.STRtree(shapely.box(lon.min(axis=0), lat.min(axis=0), lon.max(axis=0), lat.max(axis=0)))

    def __len__(self) -> int:
        return len(self._shapes)

    def spots(self, numbers: NDArray[np.intp], count: int, rng: Generator) -> NDArray[np.float64]:
        """Longitudes and latitudes at random on these features' lines and edges. A long feature gets more."""
        if not len(numbers):
            return np.empty((0, 2))
        weights = (lengths := shapely.length(self._shapes.values[numbers])).clip(np.median(lengths) + 1e-12)
        shapes = np.array(self._shapes.values[rng.choice(numbers, count, p=weights / weights.sum())])
        are_areas, have_length = shapely.get_dimensions(shapes) == 2, shapely.length(shapes) > 0
        shapes[are_areas] = shapely.get_exterior_ring(shapes[are_areas])
        along = rng.random(have_length.sum())
        shapes[have_length] = shapely.line_interpolate_point(shapes[have_length], along, normalized=True)
        return np.column_stack(self._to_degrees(*shapely.get_coordinates(shapely.centroid(shapes)).T))

    def near(self, ground: BaseGeometry, crs: str) -> NDArray[np.intp]:
        """The numbers of those whose bounds meet it."""
        return np.asarray(self._index.query(reprojected(ground, crs, LON_LAT), "intersects"))

    def polygons(self, numbers: NDArray[np.intp], crs: str) -> gpd.GeoSeries:
        """Faulty ones are mended, as every large file has some."""
        shapes = self._shapes.iloc[np.sort(numbers)].reset_index(drop=True).to_crs(crs).make_valid(method="structure")
        thin = shapely.get_dimensions(shapes.values) < 2
        shapes[thin] = shapes[thin].buffer(self.buffer_m or 0)
        return shapes[~shapes.is_empty]

    def reach(self, numbers: NDArray[np.intp], crs: str) -> BaseGeometry:
        """The ground that these features span."""
        corners = shapely.get_coordinates(self._index.geometries[numbers])
        return reprojected(shapely.convex_hull(shapely.multipoints(corners)), LON_LAT, crs).buffer(_EDGE_M)
