"""A run of the USGS sheets of San Francisco, against model-labelled truth."""

from functools import cached_property
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.rig.events import LabelledRun
from benchmarks.rig.real import picture
from pipeline.grid import reprojected

NAD27 = "EPSG:4267"
# In the pixels of one year's scan: lines through what is no building, and how many pixels they reach to each side.
_NO_BUILDINGS = {
    "GOLDEN GATE, in the sea": (1950, [(605, 1957), (880, 1830)], [(1020, 1768), (1195, 1693)], 16),
    "GOLDEN GATE of 1993": (1993, [(418, 1968), (635, 1810)], [(822, 1733), (972, 1680)], 16),
    "LANE": (1950, [(941, 1632), (946, 1686)], 6),
    "RECREATION AREA": (
        1993,
        [(1124, 2166), (1252, 2109)],
        [(1312, 2084), (1370, 2060)],
        [(666, 1425), (702, 1468)],
        7,
    ),
    "the freeway": (1950, [(934, 1420), (982, 1930)], [(1040, 2034), (1092, 2096)], [(1180, 2135), (1300, 2162)], 3),
}
# Boxes in the pixels of 1950, whose solid black ink is all building.
_LANDMARKS = {"Fort Point": (984, 1913, 1001, 1932), "Letterman's wards": (1496, 2162, 1552, 2198)}


class SanFrancisco(LabelledRun):
    enlargement = 3

    @cached_property
    def truth(self) -> gpd.GeoDataFrame:
        truth = pd.read_csv(self.folder / "linked/buildings.csv").assign(geometry=None)
        for year, own in truth[truth["state"] == "present"].groupby("year"):
            truth.loc[own.index, "geometry"] = shapely.points(self.in_frame(year, own[["lon", "lat"]].to_numpy()))
        return gpd.GeoDataFrame(truth, crs=self.job.grid.crs)

    @cached_property
    def squares(self) -> dict[str, shapely.Geometry]:
        rows = pd.read_csv(self.folder / "linked/squares.csv").itertuples(index=False)
        return {name: reprojected(shapely.box(*box), NAD27, self.job.grid.crs) for name, *box in rows}

    @property
    def landmarks(self) -> dict[str, shapely.Geometry]:
        return {name: self.from_scan(1950, shapely.box(*box).buffer(20)) for name, box in _LANDMARKS.items()}

    def found_share(self) -> float:
        under = pd.concat(self.under(year).drop_duplicates("id") for year in self.truth["year"].unique())
        return float(under["building_id"].notna().mean())

    def reprint_changes(self) -> float:
        """The share of the buildings of 1947 or 1950, which come from one survey, that the other is said to lack."""
        states = self.seen.pivot(index="building_id", columns="year", values="state")[[1947, 1950]]
        return float(states[states.eq("present").any(axis=1)].eq("absent").any(axis=1).mean())

    def false_buildings(self) -> dict[str, int]:
        counts = {}
        for name, (year, *lines, reach_px) in _NO_BUILDINGS.items():
            ground = self.from_scan(year, shapely.MultiLineString(lines).buffer(reach_px))
            found = self.present(year)
            counts[name] = int((found.intersection(ground).area > 0.3 * found.area).sum())
        return counts

    def landmark_shares(self) -> dict[str, float]:
        """How much of each one's solid ink lies within a pixel of a building."""
        image, shares = picture(Path(self.placed[1950].sheet.row.location)), {}
        for name, (x0, y0, x1, y1) in _LANDMARKS.items():
            solid = cv2.morphologyEx(
                (image[y0:y1, x0:x1].max(axis=2) < 100).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2))
            )
            points = shapely.points(np.argwhere(solid)[:, ::-1] + [x0 + 0.5, y0 + 0.5])
            built = self.present(1950).union_all()
            shares[name] = float(
                shapely.dwithin(self.from_scan(1950, points), built, self.job.grid.resolution_m).mean()
            )
        return shares
