"""A run of the Sanborn mosaics of Lawrence, against model-labelled truth."""

from functools import cached_property

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from PIL import Image
from rasterio.features import shapes

from benchmarks.rig.events import LabelledRun

_STATES = {"1": "present", "0": "absent", "?": "unknown"}
_IGNORED, _LEAST_PX = 65535, 300


class Lawrence(LabelledRun):
    """The last edition leaves out privies, so the events of small buildings are not counted."""

    @cached_property
    def _windows(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "linked/windows.csv", index_col="name")

    def _labels(self, window: str, year: int) -> tuple[np.ndarray, np.ndarray]:
        """And their corner on the mosaic."""
        ids = np.asarray(Image.open(self.folder / "linked/labels" / window / f"{year}.png"))
        return ids, self._windows.loc[window, ["x0", "y0"]].to_numpy(float)

    @cached_property
    def truth(self) -> gpd.GeoDataFrame:
        rows = []
        for building in pd.read_csv(self.folder / "linked/buildings.csv", dtype={"presence": str}).itertuples():
            for year, letter in zip(map(int, building.years.split()), building.presence, strict=True):
                ids, corner = self._labels(building.window, year)
                depth = cv2.distanceTransform(np.pad(ids == building.id, 1).view(np.uint8), cv2.DIST_L2, 3)
                point = shapely.Point(np.array(cv2.minMaxLoc(depth)[3]) - 0.5 + corner) if depth.any() else None
                state = _STATES[letter] if building.max_area_px >= _LEAST_PX else "unknown"
                rows.append((f"{building.window} {building.id}", year, state, point and self.from_scan(year, point)))
        return gpd.GeoDataFrame(rows, columns=["id", "year", "state", "geometry"], crs=self.job.grid.crs)

    @cached_property
    def squares(self) -> dict[str, shapely.Geometry]:
        boxes = {w.Index: shapely.box(w.x0, w.y0, w.x0 + w.width, w.y0 + w.height) for w in self._windows.itertuples()}
        return {name: self.from_scan(max(self.placed), box) for name, box in boxes.items()}

    def is_scored(self, year: int, found: gpd.GeoDataFrame) -> pd.Series:
        known = []
        for window in self._windows.index:
            ids, corner = self._labels(window, year)
            for shape, _ in shapes(np.zeros(ids.shape, np.uint8), ids != _IGNORED):
                known.append(self.from_scan(year, shapely.affinity.translate(shapely.geometry.shape(shape), *corner)))
        own = self.truth[self.truth["year"] == year]
        uncounted = own[own["state"] == "unknown"].union_all()
        is_large = found.area >= _LEAST_PX * self.placed[year].sheet.pixel_m(self.job.grid.crs) ** 2
        return (
            is_large
            & found.centroid.within(shapely.union_all(shapely.make_valid(known)))
            & ~found.intersects(uncounted)
        )
