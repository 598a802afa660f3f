"""The places that a question names, on a run's ground. One that the run never looked at is refused."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from pipeline.errors import BadSettings
from pipeline.grid import LonLatBox, box_on_ground, checked_box
from pipeline.tables.geoparquet import as_frame, scan
from pipeline.tables.processed import ProcessedGround
from pipeline.tables.publish import Publication
from pipeline.tables.regions import Polygons, read_regions

log = logging.getLogger(__name__)


def mapped_bounds(run: dict[str, Any]) -> np.ndarray:
    boxes = np.array([sheet["bounds"] for sheet in run["sheets"]])
    return np.r_[boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]


class Places:
    """`run` is what `run.json` says. `flag` is the one that named the place."""

    def __init__(self, tables: Publication, run: dict[str, Any]) -> None:
        self._tables, self._run, self._bounds = tables, run, mapped_bounds(run)

    def box(self, flag: str, box: LonLatBox) -> BaseGeometry:
        """Or a point, as a box of no size."""
        west, south, east, north = box
        place = self._placed_box(box)
        self._check(flag, place, lambda: self._placed_box((south, west, north, east)))
        return place

    def polygons(self, flag: str, given: Polygons, layer: str | None) -> BaseGeometry:
        table, placed = self._read(given, layer)
        self._check(flag, ground := placed.union_all(), lambda: self._swapped(table))
        shapely.prepare(ground)
        return ground

    def regions(self, flag: str, given: Polygons, layer: str | None) -> tuple[gpd.GeoDataFrame, gpd.GeoSeries, Any]:
        """As they are, in the run's CRS, and the share of each that was processed."""
        table, placed = self._read(given, layer)
        ground = ProcessedGround(self._tables, self._run, placed.total_bounds)
        if not (shares := np.array([ground.share_of(shape) for shape in placed], float)).any():
            raise self._refusal(flag, placed.union_all(), lambda: self._swapped(table))
        if (shares < 1).any():
            log.warning(
                "%s: %d of %d were not wholly processed. Their counts are for their processed_share.",
                *(flag, (shares < 1).sum(), len(shares)),
            )
        return table, placed, shares

    def _placed_box(self, box: LonLatBox) -> BaseGeometry:
        return box_on_ground(checked_box(box), self._bounds, self._run["crs"])

    def _read(self, given: Polygons, layer: str | None) -> tuple[gpd.GeoDataFrame, gpd.GeoSeries]:
        return read_regions(given, layer, self._run["crs"], self._bounds)

    def _swapped(self, table: gpd.GeoDataFrame) -> BaseGeometry:
        return self._read(table.geometry.transform(lambda xy: xy[:, ::-1]), None)[1].union_all()

    def _check(self, flag: str, place: BaseGeometry, swapped: Callable[[], BaseGeometry]) -> None:
        share = ProcessedGround(self._tables, self._run, place.bounds).share_of(place)
        if not share and not self._has_a_building(place):
            raise self._refusal(flag, place, swapped)
        if share < 1 and place.area:
            km2 = share * place.area / 1e6
            log.warning("%s: reaches beyond the processed ground. The answer is for %.3g km² of it.", flag, km2)

    def _has_a_building(self, place: BaseGeometry) -> bool:
        """One may reach beyond the edge of a run's box."""
        near = map(as_frame, scan(self._tables.parts("buildings"), place.bounds))
        return any(found.intersects(place).any() for found in near)

    def _refusal(self, flag: str, place: BaseGeometry, swapped: Callable[[], BaseGeometry]) -> BadSettings:
        ground, said = ProcessedGround(self._tables, self._run), f"{flag}: nothing is known of this place"
        with suppress(BadSettings):
            if self._is_mapped(swapped()) and not self._is_mapped(place):
                return BadSettings(f"{said}. Its axes seem to be swapped: give longitude, or east, first.")
        if ground.failed.intersects(place):
            return BadSettings(f"{said}, as its chunk failed. Repeat the run's `mapstrata run`.")
        if self._is_mapped(place):
            cause = "it lies outside the run's --bbox, or on a sheet's collar or in a gap"
            return BadSettings(f"{said}, as it was not processed: {cause}. {ground.described()}")
        return BadSettings(f"{said}, as it lies outside the maps. {ground.described()}")

    def _is_mapped(self, place: BaseGeometry) -> bool:
        boxes = shapely.box(*np.array([sheet["bounds"] for sheet in self._run["sheets"]]).T)
        return bool(shapely.intersects(place, boxes).any())
