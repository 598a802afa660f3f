"""Ask a run which buildings stood where, and when."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import and_
from os import PathLike
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from shapely.geometry.base import BaseGeometry

from pipeline.errors import BadSettings
from pipeline.grid import LonLatBox
from pipeline.run.folder import RunFolder
from pipeline.stitch.dating import EVENT_CONFIDENCES, FATES
from pipeline.storage.location import Address
from pipeline.tables.geoparquet import as_frame, bounds_of, joined, scan
from pipeline.tables.places import Places
from pipeline.tables.publish import PROCESSED, Publication
from pipeline.tables.regions import Polygons

log = logging.getLogger(__name__)
_DRAWN = ["building_id", "year", "geometry"]
_DRIFT_M = 100  # A building's earlier outlines lie within this of its newest.


@dataclass(frozen=True, kw_only=True, eq=False)
class Conditions:
    """`point` and `bbox` are WGS 84 degrees. They and `within` select the outlines that they touch.

    The years select what the maps prove: `built_between=(a, b)` means shown absent in `a` or later
    and then seen by `b`. With `possibly` they select whatever the maps do not rule out.
    """

    point: tuple[float, float] | None = None
    bbox: LonLatBox | None = None
    within: Polygons | None = None
    layer: str | None = None  # Of a polygon file that has several.
    built_between: tuple[int, int] | None = None
    gone_between: tuple[int, int] | None = None
    standing_in: int | None = None
    possibly: bool = False
    min_confidence: float | None = None
    min_built_confidence: float | None = None
    min_gone_confidence: float | None = None
    fate: str | None = None

    def __post_init__(self) -> None:
        for year in (*(self.built_between or ()), *(self.gone_between or ()), self.standing_in or 0):
            if not 0 <= year <= 9999:
                raise BadSettings(f"{year} is not a year. Give one like 1950.")
        for first, last in filter(None, (self.built_between, self.gone_between)):
            if first > last:
                raise BadSettings(f"{first} is after {last}. Give the earlier year first.")
        for column, least in self._least.items():
            if not 0 <= least <= 1:
                flag = f"--min-{column.replace('_', '-')}"
                raise BadSettings(f"{flag}: {least:g} is no probability. Give 0 to 1, such as 0.8.")
        if self.fate not in (None, *FATES):
            raise BadSettings(f"--fate: {self.fate!r} is no fate. Give one of {', '.join(FATES)}.")
        if self.possibly and not (self.built_between or self.gone_between or self.standing_in is not None):
            raise BadSettings("--possibly: there is no year to be unsure of. Give it with --built-between or the like.")

    @property
    def _least(self) -> dict[str, float]:
        asked = {column: getattr(self, f"min_{column}") for column in ("confidence", *EVENT_CONFIDENCES)}
        return {column: least for column, least in asked.items() if least is not None}

    def select(self, rows: pa.Table, out: Address) -> pa.Table:
        """The rows of `buildings/` that meet every condition but those of place."""
        wanted = {column: pc.field(column) >= np.float32(least) for column, least in self._least.items()}
        wanted |= {"fate": pc.field("fate") == self.fate} if self.fate else {}
        if lacking := sorted(set(wanted) - set(rows.column_names)):
            raise BadSettings(f"{out}: its tables are old, and have no {lacking[0]}. Repeat its `mapstrata run`.")
        return rows.filter(reduce(and_, wanted.values(), self.possible() if self.possibly else self.certain()))

    def warn_of_years(self, first: int, last: int) -> None:
        """Given those of the oldest and the newest edition. An empty answer beyond them is no fact about the place."""
        spans = filter(None, (self.built_between, self.gone_between))
        is_beyond = any(end <= first or start >= last for start, end in spans)
        if not self.possibly and (is_beyond or not first <= (self.standing_in or first) <= last):
            log.warning("The maps are of %d to %d, and prove nothing of those years. Try --possibly.", first, last)

    def check_layer(self, out: Address, regions: Polygons | None = None) -> None:
        if self.layer and not any(isinstance(own, str | PathLike) for own in (self.within, regions)):
            raise BadSettings(
                "--layer: picks a layer of the file given as --within or --regions, and there is none. A query lists "
                f"only buildings: read a run's layer as GeoParquet, from {RunFolder(out).layers / self.layer}."
            )

    def certain(self) -> pc.Expression:
        after, first, last, gone = map(pc.field, ("built_after", "first_seen", "last_seen", "gone_by"))
        holds = pc.scalar(True)
        for span, start, end in ((self.built_between, after, first), (self.gone_between, last, gone)):
            if span:
                holds &= (start >= span[0]) & (end <= span[1])
        if (year := self.standing_in) is not None:
            holds &= (first <= year) & (last >= year)
        return holds

    def possible(self) -> pc.Expression:
        """A building that no later edition shows gone may have gone at any time since it was last seen."""
        after, first, last, gone = map(pc.field, ("built_after", "first_seen", "last_seen", "gone_by"))
        holds = pc.scalar(True)
        for span, start, end in ((self.built_between, after, first), (self.gone_between, last, gone)):
            if span:
                holds &= (start.is_null() | (start < span[1])) & (end.is_null() | (end > span[0]))
        if (year := self.standing_in) is not None:
            holds &= (after.is_null() | (after < year)) & (gone.is_null() | (gone > year))
        return holds


def query(out: Address, **conditions: Any) -> gpd.GeoDataFrame:
    """The rows of `buildings/` that meet all the `Conditions` given, by id, in the run's CRS.

    With `standing_in`, `geometry` is the outline of that year. With `possibly`, a column `certain` is added.
    A place of which nothing was processed is refused.
    """
    asked = Conditions(**conditions)
    asked.check_layer(out)
    frames = list(batches(out, asked))
    return pd.concat(frames).sort_values("building_id", ignore_index=True)


def batches(out: Address, asked: Conditions, near: BaseGeometry | None = None) -> Iterator[gpd.GeoDataFrame]:
    """The answer in parts, at least one. Only the row groups that can hold some of it, `near` that shape, are read."""
    folder, read = RunFolder(out), ["buildings", "missing", PROCESSED]
    read += ["observations"] if asked.standing_in is not None else []
    run, tables = folder.existing(), Publication.whole(folder, *read)
    places = list(_places(asked, Places(tables, run)))
    asked.warn_of_years(
        min(own.get("year_from", own["year"]) for own in run["sheets"]), max(own["year"] for own in run["sheets"])
    )
    hint = min([*places, *filter(None, [near])], key=lambda place: shapely.envelope(place).area, default=None)
    pad = _DRIFT_M * np.array([-1, -1, 1, 1]) * (asked.standing_in is not None)
    bounds = None if hint is None else hint.bounds + pad
    for rows in _gathered(asked.select(rows, out) for rows in scan(tables.parts("buildings"), bounds)):
        if asked.standing_in is not None and (own := bounds_of(rows)):
            rows = _as_drawn_in(
                asked.standing_in, rows, scan(tables.parts("observations"), (own + pad).tolist(), _DRAWN)
            )
        found = as_frame(rows)
        if asked.possibly:
            found["certain"] = found["building_id"].isin(rows.filter(asked.certain())["building_id"].to_numpy())
        for place in places:
            found = found[shapely.intersects(place, found.geometry.to_numpy())]
        yield found


def _places(asked: Conditions, places: Places) -> Iterator[BaseGeometry]:
    if asked.point:
        yield places.box("--point", (*asked.point, *asked.point))
    if asked.bbox:
        yield places.box("--bbox", asked.bbox)
    if asked.within is not None:
        yield places.polygons("--within", asked.within, asked.layer)


def _gathered(tables: Iterator[pa.Table], enough: int = 200_000) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for rows in tables:
        if sum(map(len, held)) >= enough:
            yield joined(held)
            held = []
        held += [rows] if len(rows) or not held else []
    yield joined(held)


def _as_drawn_in(year: int, buildings: pa.Table, observations: Iterator[pa.Table]) -> pa.Table:
    """Each with its outline in the latest edition up to that year that shows it, or else in the first that does."""
    ids = buildings["building_id"].combine_chunks()
    drawn, ranks = [buildings["geometry"]], np.full(len(ids), np.iinfo(np.int32).max)
    source, count = np.arange(len(ids)), len(ids)
    for seen in observations:
        row = pc.index_in(seen["building_id"], ids).fill_null(-1).to_numpy()
        rank = np.where((lag := year - seen["year"].to_numpy()) >= 0, lag, 10_000 - lag)
        better = np.flatnonzero((row >= 0) & (rank < ranks[row]))
        better = better[np.argsort(rank[better], kind="stable")]
        better = better[np.unique(row[better], return_index=True)[1]]
        ranks[row[better]], source[row[better]] = rank[better], count + np.arange(len(better))
        drawn.append(seen["geometry"].take(better))
        count += len(better)
    outlines = pa.chunked_array([chunk for own in drawn for chunk in own.chunks], pa.binary()).take(source)
    return buildings.set_column(buildings.column_names.index("geometry"), "geometry", outlines)
