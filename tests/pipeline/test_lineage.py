"""Merges, splits, replacements and extensions."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from shapely import box
from shapely.affinity import translate

from benchmarks.lineage import KINDS, score
from benchmarks.rig.nation import ingested, write_nation
from model_core.synthetic.series import make_series
from pipeline.run.serial import run_serially
from pipeline.run.workers import InProcess
from pipeline.segment.chunk import CHUNK_RESULT
from pipeline.stitch import places
from pipeline.stitch.dating import are_demolished, date_buildings
from pipeline.stitch.histories import decoded
from pipeline.stitch.lineage import LINEAGE, trace_lineage
from pipeline.stitch.stage import stitch
from pipeline.storage.parquet import write_rows
from pipeline.synthetic_archive import NORTH, WEST, YEARS, SyntheticArchive
from tests.conftest import legible
from tests.pipeline.measurements import measured

SHAPES = {
    "L": box(0, 0, 20, 10),  # The left house,
    "R": box(25, 0, 45, 10),  # the right one,
    "W": box(0, 0, 45, 10),  # and the whole of the two.
    "T": box(5, -8, 15, 18),  # Across the left one.
    "E": box(0, 0, 28, 10),  # The left one extended,
}


def observed(tracks, years=YEARS):
    """A letter for each edition: a shape, or absent (-), changed (x) or hidden (?)."""
    return [
        measured(letter, SHAPES.get(letter), track=number, year=year)
        for number, track in enumerate(tracks.split())
        for year, letter in zip(years, track, strict=True)
    ]


def traced(tracks, **sheets):
    rows = pd.DataFrame(observed(tracks, range(4))).rename(columns={"track": "building"})
    rows = decoded(rows.assign(year_from=rows["year"], sheet="a", scale=np.nan, zoom=1, omission=0).assign(**sheets))
    return date_buildings(rows, lineage := trace_lineage(rows)), lineage


@pytest.mark.parametrize(
    ("tracks", "kind", "fate", "count"),
    [(tracks, "merge", "merged", 2) for tracks in ("LLxx RRxx xxWW", "LL-- RR-- --WW", "L?xx R?xx x?WW")]
    + [("WWxx xxLL xxRR", "split", "split", 2)]
    + [(tracks, "replacement", "replaced", 1) for tracks in ("LLxx xxTT", "L?xx x?TT")],
)
def test_parents_end_and_children_get_their_own_dates(tracks, kind, fate, count):
    buildings, lineage = traced(tracks)
    assert lineage[["kind", "year"]].to_numpy().tolist() == [[kind, 2]] * count and len(buildings) == count + 1
    parents, children = (buildings.loc[lineage[column]] for column in ("parent_id", "child_id"))
    assert parents["gone_by"].tolist() == children["first_seen"].tolist() == [2] * count
    assert children["built_after"].tolist() == parents["last_seen"].tolist()
    assert set(parents["fate"]) == {fate} and set(children["fate"]) == {"standing"}
    assert not are_demolished(buildings).any()


@pytest.mark.parametrize("tracks", ["L--x x-TT", "LL-- --RR"])
def test_a_cleared_site_and_a_new_neighbour_are_a_demolition_and_a_construction(tracks):
    buildings, lineage = traced(tracks)
    assert lineage.empty and buildings["fate"].tolist() == ["demolished", "standing"]


def test_an_extension_keeps_its_building_and_is_flagged():
    buildings, lineage = traced("LLEE")
    assert lineage.empty and buildings["flags"].tolist() == ["extended"]


@pytest.mark.parametrize("sheets", [{"scale": [62500, 62500, 24000, 24000] * 3}, {"zoom": [1, 1, 2.6, 2.6] * 3}])
def test_another_scale_gives_no_lineage_and_no_demolition(sheets):
    buildings, lineage = traced("WWxx xxLL xxRR", **sheets)
    assert lineage.empty and buildings["fate"].tolist() == ["replaced", "standing", "standing"]


def stitched(nation, out):
    """Sites strewn along the seams, where a chunk knows only the tracks that touch it."""
    plan, rng, rows = ingested(nation, out), np.random.default_rng(0), []
    for site, along in enumerate(range(30, 2500, 40)):
        tracks = rng.choice(["LLxx RRxx xxWW", "Lxx- Rxx- xWWx ---T", "WWxx xxLL xxRR", "LLxx xxTT", "LEEE"])
        x, y = WEST + 1280 * rng.integers(1, 4) - rng.uniform(0, 45), NORTH - along
        for row in observed(tracks):
            shape = row["geometry"] and translate(row["geometry"], x, y)
            rows.append(row | {"track": 10 * site + row["track"], "geometry": shape})
    sheets = {sheet.year: sheet.id for sheet in plan.job.sheets}
    for unit in plan.segment_units:
        core = plan.job.grid.outline_of(plan.chunks[None][unit.record.name].core)
        touching = {row["track"] for row in rows if core.intersects(row["geometry"])}
        own = [
            row | {"sheet_id": sheets[row["year"]], "geometry": shapely.to_wkb(row["geometry"])}
            for row in rows
            if row["track"] in touching
        ]
        write_rows(unit.record, pa.Table.from_pylist(own, CHUNK_RESULT))
    stitch(plan, InProcess())
    buildings = gpd.read_parquet(out / "buildings").to_wkb().set_index("building_id")
    lineage = pd.read_parquet(out / "lineage")
    lineage = lineage.join(buildings, on="parent_id").join(buildings.add_suffix("_child"), on="child_id")
    return lineage.drop(columns=["parent_id", "child_id"]).sort_values(
        ["geometry", "geometry_child"], ignore_index=True
    )


def test_many_places_give_the_lineage_of_one(tmp_path, monkeypatch):
    nation = write_nation(tmp_path, 1, 1, (4096, 2048), list(YEARS))
    one = stitched(nation, tmp_path / "one")
    assert set(one["kind"]) == set(KINDS) and (one["gone_by"] == one["year"]).all()
    monkeypatch.setattr(places, "MOST_LOAD", 4)
    pd.testing.assert_frame_equal(stitched(nation, tmp_path / "many"), one)


@pytest.mark.parametrize(("model", "least_f1"), [("starter", 0.55), ("mapsam2", 0.7)])
def test_a_run_finds_most_events_of_a_legible_series(tmp_path, model, least_f1):
    archive = SyntheticArchive(make_series(3, 384, 384, buildings=50, changes=0.6, family="plain", restyle=legible))
    run_serially(archive.write(tmp_path / "scans"), tmp_path / "out", model=model)
    assert pq.read_table(tmp_path / "out/lineage").schema.equals(LINEAGE)
    found = score(archive, tmp_path / "out")["all three"]
    assert found.true > 5 and found.f1 > least_f1
