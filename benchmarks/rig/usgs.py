"""A run of the USGS sheets of San Francisco, against model-labelled truth."""

from collections import Counter
from functools import cached_property
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import rasterize

from benchmarks.rig.real import picture
from model_core.pictures import RIGHT, captioned, panel
from pipeline.cube.store import Cube
from pipeline.grid import reprojected, transformer
from pipeline.run.job import check_job
from pipeline.run.placing import Placing
from pipeline.run.settings import Settings

NAD27 = "EPSG:4267"
_UNDER_M = 6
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


class SanFrancisco:
    def __init__(self, folder: Path, catalogue: Path, out: Path) -> None:
        self._folder, self._job = folder, check_job(catalogue, out, Settings())
        self._placed = {sheet.year: own for sheet, own in Placing(self._job).placed().items()}
        self.seen = gpd.read_parquet(out / "observations")

    def present(self, year: int) -> gpd.GeoDataFrame:
        return self.seen[(self.seen["year"] == year) & (self.seen["state"] == "present")]

    def _in_frame(self, year: int, points: np.ndarray) -> np.ndarray:
        """From longitude and latitude by that edition's own world file."""
        drawn = np.stack(transformer(NAD27, self._job.grid.crs).transform(*points.T), axis=-1)
        return self._placed[year].shift.undone(drawn)

    def _from_scan(self, year: int, shape: shapely.Geometry) -> shapely.Geometry:
        to_ground = self._placed[year].sheet.placement.to_ground
        return shapely.transform(shape, lambda pixels: self._in_frame(year, to_ground(pixels)))

    @cached_property
    def _truth(self) -> gpd.GeoDataFrame:
        truth = pd.read_csv(self._folder / "linked/buildings.csv").assign(geometry=None)
        for year, own in truth[truth["state"] == "present"].groupby("year"):
            truth.loc[own.index, "geometry"] = shapely.points(self._in_frame(year, own[["lon", "lat"]].to_numpy()))
        return gpd.GeoDataFrame(truth, crs=self._job.grid.crs)

    @cached_property
    def _squares(self) -> dict[str, shapely.Geometry]:
        rows = pd.read_csv(self._folder / "linked/squares.csv").itertuples(index=False)
        return {name: reprojected(shapely.box(*box), NAD27, self._job.grid.crs) for name, *box in rows}

    def picture(self) -> Image.Image:
        """The labelled squares and the landmarks, with what was found in each labelled edition."""
        grid, cube, places = self._job.grid, Cube(self._job.folder.cube), []
        landmarks = {name: self._from_scan(1950, shapely.box(*box).buffer(20)) for name, box in _LANDMARKS.items()}
        for name, ground in (self._squares | landmarks).items():
            region, panels = grid.region_of(ground), []
            for year in self._truth["year"].unique().tolist():
                fine = cv2.resize(cube.read(year, region).pixels, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
                place = grid.transform_of(region) @ Affine.scale(1 / 3)
                found = rasterize(self.present(year).geometry, fine.shape[:2], transform=place, default_value=RIGHT)
                panels.append(panel(fine, found))
            places.append((name, panels))
        return captioned(places, {"found": RIGHT})

    def found_share(self) -> float:
        drawn = self._truth[self._truth["state"] == "present"]
        found = [len(self._under(year, own).drop_duplicates("id")) for year, own in drawn.groupby("year")]
        return sum(found) / len(drawn)

    def _under(self, year: int, labelled: gpd.GeoDataFrame) -> pd.DataFrame:
        """Each labelled building with the found one that is nearest to its point."""
        return labelled.sjoin_nearest(self.present(year)[["building_id", "geometry"]], max_distance=_UNDER_M)

    def events(self) -> dict[str, float]:
        """Between consecutive labelled editions, a building that is present in one and absent in the other."""
        truth, counts = self._truth, Counter[str]()
        true_states = truth.pivot(index="id", columns="year", values="state")
        states = self.seen.pivot(index="building_id", columns="year", values="state")
        squares = shapely.union_all(list(self._squares.values()))
        years = list(true_states)
        for earlier, later in zip(years, years[1:], strict=False):
            stays = set(true_states.index[(true_states[[earlier, later]] == "present").all(axis=1)])
            changed = set()
            for shown, other in ((earlier, later), (later, earlier)):
                labelled, found = truth[(truth["year"] == shown) & (truth["state"] == "present")], self.present(shown)
                found = found[states.loc[found["building_id"], other].eq("absent").to_numpy()]
                under = self._under(shown, labelled)
                under = under[under["building_id"].isin(found["building_id"])]
                says = pd.Series(true_states.loc[under["id"], other].to_numpy(), under["building_id"])
                right = says.index[says == "absent"].unique()
                counts["right"] += len(right)
                counts["wrong"] += says.index[says == "present"].difference(right).nunique()
                counts["wrong"] += (found.centroid.within(squares) & ~found["building_id"].isin(says.index)).sum()
                counts["found"] += under["id"][(says == "absent").to_numpy()].nunique()
                counts["labelled"] += (true_states.loc[labelled["id"], other] == "absent").sum()
                changed |= stays & set(under["id"])
            counts.update(stays=len(stays), changed=len(changed))
        return {
            "precision": counts["right"] / max(counts["right"] + counts["wrong"], 1),
            "recall": counts["found"] / counts["labelled"],
            "false change": counts["changed"] / counts["stays"],
        }

    def reprint_changes(self) -> float:
        """The share of the buildings of 1947 or 1950, which come from one survey, that the other is said to lack."""
        states = self.seen.pivot(index="building_id", columns="year", values="state")[[1947, 1950]]
        return float(states[states.eq("present").any(axis=1)].eq("absent").any(axis=1).mean())

    def false_buildings(self) -> dict[str, int]:
        counts = {}
        for name, (year, *lines, reach_px) in _NO_BUILDINGS.items():
            ground = self._from_scan(year, shapely.MultiLineString(lines).buffer(reach_px))
            found = self.present(year)
            counts[name] = int((found.intersection(ground).area > 0.3 * found.area).sum())
        return counts

    def landmark_shares(self) -> dict[str, float]:
        """How much of each one's solid ink lies within a pixel of a building."""
        image, shares = picture(Path(self._placed[1950].sheet.row.location)), {}
        for name, (x0, y0, x1, y1) in _LANDMARKS.items():
            solid = cv2.morphologyEx(
                (image[y0:y1, x0:x1].max(axis=2) < 100).view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2))
            )
            points = shapely.points(np.argwhere(solid)[:, ::-1] + [x0 + 0.5, y0 + 0.5])
            built = self.present(1950).union_all()
            shares[name] = float(
                shapely.dwithin(self._from_scan(1950, points), built, self._job.grid.resolution_m).mean()
            )
        return shares
