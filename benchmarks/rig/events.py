"""Constructions and demolitions of a run, against a model-labelled point on each building of each edition."""

from collections import Counter
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import rasterize

from model_core.pictures import FALSE, MISSED, RIGHT, UNLABELLED, captioned, panel
from pipeline.cube.store import Cube
from pipeline.grid import transformer
from pipeline.run.job import check_job
from pipeline.run.placing import Placing
from pipeline.run.settings import Settings

_UNDER_M, _CONFIDENT = 6, 0.9


class LabelledRun:
    """A subclass gives the `truth` and the labelled `squares`, both in the run's frame."""

    truth: gpd.GeoDataFrame  # The `id`, `year` and `state` of each building, and a point where it is present.
    squares: dict[str, shapely.Geometry]
    enlargement = 1.0  # Of the pictures.

    def __init__(self, folder: Path, catalogue: Path, out: Path) -> None:
        self.folder, self.job = folder, check_job(catalogue, out, Settings())
        self.placed = {sheet.year: own for sheet, own in Placing(self.job).placed().items()}
        self.seen, self.buildings = (gpd.read_parquet(out / name) for name in ("observations", "buildings"))

    def present(self, year: int) -> gpd.GeoDataFrame:
        return self.seen[(self.seen["year"] == year) & (self.seen["state"] == "present")]

    def in_frame(self, year: int, points: np.ndarray) -> np.ndarray:
        """From the coordinates of that edition's own georeferencing."""
        drawn = transformer(self.placed[year].sheet.crs, self.job.grid.crs).transform(*points.T)
        return self.placed[year].shift.undone(np.stack(drawn, axis=-1))

    def from_scan(self, year: int, shape: shapely.Geometry) -> shapely.Geometry:
        to_ground = self.placed[year].sheet.placement.to_ground
        return shapely.transform(shape, lambda pixels: self.in_frame(year, to_ground(pixels)))

    def is_scored(self, year: int, found: gpd.GeoDataFrame) -> pd.Series:
        """Whether an event of each would be wrong, given that no labelled building lies under it."""
        return found.centroid.within(shapely.union_all(list(self.squares.values())))

    def under(self, year: int) -> pd.DataFrame:
        """Each building that is labelled in that edition, with the found one that is nearest to its point, if any."""
        labelled = self.truth[(self.truth["year"] == year) & (self.truth["state"] == "present")]
        return labelled.sjoin_nearest(self.present(year)[["building_id", "geometry"]], "left", _UNDER_M)

    @cached_property
    def judged(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The found events and the labelled buildings, for each edition and the one before or after it.

        An event is a building that is present in the one and absent in the other.
        """
        true_states = self.truth.pivot(index="id", columns="year", values="state")
        states = self.seen.pivot(index="building_id", columns="year", values="state")
        events, labelled = [], []
        for year, other in (pair for step in pairwise(true_states) for pair in (step, step[::-1])):
            found, under = self.present(year), self.under(year)
            found = found[states.loc[found["building_id"], other].eq("absent").to_numpy()]
            under = under.assign(other=other, says=true_states.loc[under["id"], other].to_numpy())
            labelled.append(under.assign(has_event=under["building_id"].isin(found["building_id"])))
            is_right, is_denied, is_labelled = (
                found["building_id"].isin(under.loc[own, "building_id"])
                for own in (under["says"] == "absent", under["says"] == "present", slice(None))
            )
            sure = self.buildings.set_index("building_id")["gone_confidence" if other > year else "built_confidence"]
            found = found.assign(is_right=is_right, sure=sure[found["building_id"]].to_numpy())
            events.append(found[is_right | is_denied | (~is_labelled & self.is_scored(year, found))])
        return pd.concat(events), pd.concat(labelled)

    def events(self) -> dict[str, float]:
        events, labelled = self.judged
        steps = labelled.assign(step=np.minimum(labelled["year"], labelled["other"]))
        has_event = steps.groupby(["says", "step", "id"])["has_event"].any()
        confident = Counter(events.loc[events["sure"] >= _CONFIDENT, "is_right"])
        return {
            "precision": events["is_right"].mean(),
            "recall": has_event["absent"].mean(),
            "false change": has_event["present"].mean(),
            "given 0.9 or more": confident.total(),
            "right, of those": confident[True] / max(confident.total(), 1),
        }

    def picture(self, places: dict[str, shapely.Geometry]) -> Image.Image:
        """Each labelled edition of these places, with what was found there."""
        grid, cube, (events, labelled), rows = self.job.grid, Cube(self.job.folder.cube), self.judged, []
        missed = labelled[(labelled["says"] == "absent") & ~labelled["has_event"]]
        for name, ground in places.items():
            region, panels = grid.region_of(ground), []
            for year in sorted(self.truth["year"].unique().tolist()):
                pixels, zoom = cube.read(year, region).pixels, self.enlargement
                pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
                own = events[events["year"] == year]
                shapes = [(shape, UNLABELLED) for shape in self.present(year).geometry]
                shapes += zip(own.geometry, np.where(own["is_right"], RIGHT, FALSE), strict=True)
                shapes += [
                    (at.buffer(6 * grid.resolution_m / zoom), MISSED) for at in missed[missed["year"] == year].geometry
                ]
                place = grid.transform_of(region) @ Affine.scale(1 / zoom)
                panels.append(panel(pixels, rasterize(shapes, pixels.shape[:2], transform=place, dtype="uint8")))
            rows.append((name, panels))
        return captioned(
            rows, {"right event": RIGHT, "false event": FALSE, "missed event": MISSED, "stays": UNLABELLED}
        )
