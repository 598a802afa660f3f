"""Stitch and date the buildings a place at a time, and give them their ids.

The driver holds only the tracks that cross from place to place, and a number for each building.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from operator import or_
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.align.placed import PlacedSheet
from pipeline.align.shift import REACH_M
from pipeline.catalogue.rows import Row
from pipeline.grid import Grid, Region
from pipeline.run.plan import Plan
from pipeline.run.zooms import cube_zoom
from pipeline.stitch.dating import EVENT_CONFIDENCES, YEARS, are_demolished, date_buildings, with_uncovered_years
from pipeline.stitch.doubt import scores_by_sheet
from pipeline.stitch.graph import components
from pipeline.stitch.histories import decoded
from pipeline.stitch.identity import Claims, settled_ids
from pipeline.stitch.ledger import KEPT, Ledger, claim_ids, keep_retired
from pipeline.stitch.lineage import LINEAGE, trace_lineage
from pipeline.stitch.omission import Omissions, count_sightings, omission_of, omissions
from pipeline.stitch.places import Place, places_of
from pipeline.stitch.seams import Picks, crossing_tracks, join_seams, read_picked
from pipeline.stitch.tasks import Drafts, beside, noted, task
from pipeline.storage.location import Location
from pipeline.storage.parquet import write_rows
from pipeline.tables.geoparquet import as_rows, bounds_of
from pipeline.tables.parts import Draft, part_writers, with_column
from pipeline.tables.publish import Publication

# A year with no sheet this near is another region's edition, and gets no row. Without a limit, a
# national series would give each building a row for each of its hundred years.
_NEARBY_PX = 2048
_OF_SHEET = ["sheet", "year_from", "presence_only", "scale", "zoom"]
_COLUMNS = ["building_id", "geometry", *YEARS, "confidence", *EVENT_CONFIDENCES, "fate", "flags"]
_RELATIVES = ["parent_id", "child_id"]
Compute = Callable[[list[Any]], list[Any]]


@dataclass(frozen=True, eq=False)
class DatedPlace:
    note: Location
    buildings: int
    observations: int
    lineage: int
    demolished: int
    scores: dict[str, list[int]]  # By sheet id: its doubtful buildings, and all of them.
    bounds: list[float] | None  # Of every outline of every year.

    def table(self, name: str) -> Location:
        return beside(self.note, name)


def date_places(plan: Plan, drafts: Drafts, compute: Compute) -> list[DatedPlace]:
    job, chunks, results = plan.job, plan.finished_chunks(None), plan.job.folder.state / "segment"
    places = places_of(chunks) or [Place([], [], Region(0, 0, 1, 1))]
    search = partial(crossing_tracks, results, pixel_m=job.grid.resolution_m)
    found = compute(
        [noted(drafts.note("crossing", p.own, p.around), partial(search, p.own, p.around)) for p in places if p.around]
    )
    counts = compute([noted(drafts.note("counts", p.own), partial(count_sightings, results, p.own)) for p in places])
    sheets, omitted = _sheets(plan), omissions(chain(*counts))
    index, reach_m = shapely.STRtree(sheets["ground"]), _NEARBY_PX * job.grid.resolution_m + REACH_M
    notes, tasks = [], []
    for place, picks in zip(places, _handed_over(places, list(chain(*found))), strict=True):
        region = reduce(or_, (chunks[name].region for name in picks.only), place.region)
        near = sheets.iloc[np.sort(index.query(job.grid.outline_of(region), "dwithin", reach_m))]
        left_out = {sheet: omitted[sheet] for sheet in near["id"] if sheet in omitted}
        inputs = place.own, picks.only, picks.without, near["inputs"].tolist(), left_out, job.settings.bbox
        notes.append(note := drafts.note("dated", inputs))
        work = partial(
            _date_place, note, results, place.own, picks, near, left_out, job.grid, job.area, job.buildings.card.reader
        )
        tasks.append(noted(note, work))
    return [DatedPlace(note, **counts) for note, counts in zip(notes, compute(tasks), strict=True)]


def _handed_over(places: list[Place], groups: list[list[Any]]) -> list[Picks]:
    """All tracks of a site that crosses between places go to one of those places."""
    tracks = sorted({(name, track) for group in groups for name, track in group})
    numbers, home = {track: n for n, track in enumerate(tracks)}, {c: n for n, p in enumerate(places) for c in p.own}
    pairs = np.array([(numbers[tuple(group[0])], numbers[tuple(track)]) for group in groups for track in group], int)
    picks = [Picks(defaultdict(list), defaultdict(list)) for _ in places]
    owners: dict[int, int] = {}
    for (name, track), building in zip(tracks, components(pairs.reshape(-1, 2).T, len(tracks)).tolist(), strict=True):
        if (owner := owners.setdefault(building, home[name])) != home[name]:
            picks[owner].only[name].append(track)
            picks[home[name]].without[name].append(track)
    return picks


def _date_place(
    note: Location,
    results: Location,
    own: list[str],
    picks: Picks,
    sheets: pd.DataFrame,
    omitted: Omissions,
    grid: Grid,
    area: BaseGeometry | None,
    by_reader: bool,
) -> dict[str, Any]:
    named = sheets.dropna(subset="id").drop_duplicates("id").set_index("id")[_OF_SHEET]
    rows = join_seams(read_picked(results, own, picks), grid.resolution_m, tracked=not by_reader)
    rows = rows.join(named, on="sheet_id")
    omission = np.where(rows["presence_only"], 1, omission_of(omitted, rows["sheet_id"], rows["side_m"]))
    lineage = trace_lineage(observations := decoded(rows.assign(omission=omission)))
    buildings = gpd.GeoDataFrame(date_buildings(observations, lineage), crs=grid.crs)
    if area is not None:
        buildings = buildings[buildings.intersects(area)]
    if len(buildings):
        buildings = buildings.iloc[buildings.hilbert_distance(buildings.total_bounds).argsort(kind="stable")]
    observations = observations[observations["building"].isin(buildings.index)]
    scores = scores_by_sheet(observations)
    observations = with_uncovered_years(observations, buildings.geometry, sheets, _NEARBY_PX * grid.resolution_m)
    observations["building_id"] = buildings.index.get_indexer(observations["building"])
    observations = observations.sort_values(["building_id", "year"])[
        ["building_id", "year", "sheet", "state", "score", "geometry", "reason"]
    ].astype({"year": "int32", "sheet": "str", "state": "str", "score": "float32", "reason": "str"})
    buildings["building_id"] = np.arange(len(buildings))
    seen = as_rows(gpd.GeoDataFrame(observations, crs=grid.crs))
    write_rows(beside(note, "observations"), seen)
    write_rows(beside(note, "buildings"), as_rows(buildings[_COLUMNS]))
    lineage = lineage.assign(**{column: buildings.index.get_indexer(lineage[column]) for column in _RELATIVES})
    lineage = lineage[lineage[_RELATIVES].min(axis=1) >= 0].sort_values(["child_id", "parent_id"])
    write_rows(beside(note, "lineage"), pa.Table.from_pandas(lineage, LINEAGE, preserve_index=False))
    counts = {"buildings": len(buildings), "observations": len(seen), "lineage": len(lineage), "scores": scores}
    return counts | {"demolished": int(are_demolished(buildings).sum()), "bounds": bounds_of(seen)}


def _sheets(plan: Plan) -> pd.DataFrame:
    """With each one's ground. A scan that did not open is taken to lie where its namesakes do, or else anywhere."""
    job, failed = plan.job, set(plan.placing.sheets) - set(plan.placed)
    rows: list[dict[str, Any]] = []
    for sheet, ground in zip(job.sheets, job.footprints, strict=True):
        zoom = cube_zoom(plan.placed.get(sheet) or PlacedSheet(sheet, job.grid.crs), job.buildings.card, job.grid)
        own = _described(sheet.row) | {"id": sheet.id, "zoom": zoom, "unreadable": sheet in failed}
        rows.append(own | {"ground": ground, "inputs": own})
    for row in job.unreadable:
        namesakes = [sheet.footprint(job.grid.crs) for sheet in job.sheets if sheet.row.name == row.name]
        bounds = shapely.total_bounds(namesakes or job.footprints).tolist()
        rows.append(
            _described(row) | {"unreadable": True, "ground": shapely.box(*bounds), "inputs": (row.year, bounds)}
        )
    return pd.DataFrame(rows).astype({"scale": float})


def _described(row: Row) -> dict[str, Any]:
    return {"sheet": row.name} | {name: getattr(row, name) for name in ("year", "year_from", "presence_only", "scale")}


def building_writers(
    places: list[DatedPlace], new: Publication, previous: Publication | None, compute: Compute
) -> Iterator[Callable[[], None]]:
    """Settle the ids, and yield the work of writing `buildings`, `observations`, `lineage` and the ledger."""
    ledger = Ledger(previous)
    asking = {
        place: task(partial(claim_ids, place.table("buildings"), place.table("observations"), parts, place.bounds))
        for place in places
        if place.bounds and (parts := ledger.parts_on(place.bounds))
    }
    claims = dict(zip(asking, compute(list(asking.values())), strict=True))
    ids = settled_ids([claims.pop(place, None) or Claims.none(place.buildings) for place in places], ledger.highest)
    for table, source, columns in (
        ("observations", "observations", None),
        ("buildings", "buildings", None),
        ("ledger", "buildings", KEPT),
        ("lineage", "lineage", None),
    ):
        drafts = [
            Draft(place.table(source), getattr(place, source), partial(_with_ids, own, columns))
            for place, own in zip(places, ids, strict=True)
        ]
        yield from part_writers(new, table, drafts)
    in_use = np.zeros(ledger.highest + 1, bool)
    for own in ids:
        in_use[own[own <= ledger.highest]] = True
    if not in_use[1:].all():
        yield partial(keep_retired, ledger.parts, np.packbits(in_use), new.path / "ledger")


def _with_ids(ids: NDArray[np.int64], columns: list[str] | None, rows: pa.Table) -> pa.Table:
    rows = rows.select(columns or rows.column_names)
    for column in {"building_id", *_RELATIVES}.intersection(rows.column_names):
        rows = with_column(rows, column, ids[rows[column].to_numpy()])
    return rows
