"""The stitch, cut into places, on generated chunk results."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from scipy.ndimage import gaussian_filter

from benchmarks.rig.nation import CHUNK_PX, ingested, write_nation
from benchmarks.rig.results import write_results
from pipeline.grid import Grid, Region
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.run.workers import InProcess
from pipeline.segment.chunk import CHUNK_RESULT
from pipeline.segment.frames import Chunk
from pipeline.segment.layer import pieces
from pipeline.stitch import layers, places
from pipeline.stitch.stage import stitch
from pipeline.stitch.tasks import Drafts
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.synthetic_archive import CRS, NORTH, WEST, YEARS
from pipeline.tables import parts
from pipeline.tables.geoparquet import as_frame, joined
from pipeline.tables.query import query
from tests.pipeline.measurements import measured

LONG = shapely.box(WEST + 200, NORTH - 5, WEST + 4900, NORTH - 1)  # Through four chunks, beside the plots.


@pytest.fixture(scope="module")
def nation(tmp_path_factory):
    return write_nation(tmp_path_factory.mktemp("nation"), 2, 1, (2048, 3072), list(YEARS))


def generated(nation, out):
    plan = ingested(nation, out)
    count = write_results(plan, 60)
    for unit in plan.segment_units:
        chunk = plan.chunks[None][unit.record.name]
        if part := LONG & plan.job.grid.outline_of(chunk.core.padded(40)):
            sheet = next(sheet.id for sheet in plan.job.sheets if sheet.year == YEARS[0])
            row = measured("P", roof(part).wkb, track=9999, year=YEARS[0], partial=True, sheet_id=sheet)
            write_rows(
                unit.record, pa.concat_tables([read_rows(unit.record), pa.Table.from_pylist([row], CHUNK_RESULT)])
            )
    return plan, count + 1


def roof(part):
    """Wide enough not to be taken for a street."""
    west, _, east, north = part.bounds
    return shapely.box(west, north, east, north + 100)


def by_outline(out):
    """The tables without their ids, which follow the order of the places."""
    buildings = gpd.read_parquet(out / "buildings").to_wkb().set_index("building_id")
    seen = gpd.read_parquet(out / "observations").to_wkb().join(buildings.add_suffix("_newest"), on="building_id")
    return seen.drop(columns="building_id").sort_values(["geometry_newest", "year"], ignore_index=True)


def test_many_places_give_the_tables_of_one_and_keep_its_ids(nation, tmp_path, monkeypatch):
    one, count = generated(nation, tmp_path / "one")
    stitch(one, InProcess())
    before = query(tmp_path / "one")
    assert len(before) == count and before.bounds.eval("maxx - minx").max() == 4700
    monkeypatch.setattr(places, "MOST_LOAD", 4)
    monkeypatch.setattr(parts, "ROWS_A_PART", 400)
    stitch(generated(nation, tmp_path / "many")[0], InProcess())
    assert len(list((tmp_path / "many/observations").iterdir())) > 4
    pd.testing.assert_frame_equal(by_outline(tmp_path / "many"), by_outline(tmp_path / "one"))
    stitch(one, InProcess())
    assert query(tmp_path / "one").equals(before)


def test_ids_outlast_new_outlines_and_an_absence_and_are_not_given_again(nation, tmp_path, monkeypatch):
    monkeypatch.setattr(places, "MOST_LOAD", 8)
    plan, out = generated(nation, tmp_path / "out")[0], tmp_path / "out"
    stitch(plan, InProcess())
    first = query(out)
    plan.failed[list(plan.chunks[None])[5]] = "it failed"
    stitch(plan, InProcess())
    assert set(query(out)["building_id"]) < set(first["building_id"])
    plan.failed.clear()
    for unit in plan.segment_units:  # As another model would draw them.
        rows = read_rows(unit.record)
        moved = shapely.transform(shapely.from_wkb(rows["geometry"].to_numpy()), lambda xy: xy + 0.5)
        write_rows(unit.record, parts.with_column(rows, "geometry", shapely.to_wkb(moved)))
    shutil.rmtree(out / "state/places")
    stitch(plan, InProcess())
    again = query(out)
    assert again["building_id"].equals(first["building_id"]) and np.allclose(again.bounds, first.bounds + 0.5)


def test_the_report_of_too_many_buildings_to_draw_counts_them_all(nation, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.report.tallies.MAX_OUTLINES", 10)
    generated(nation, tmp_path / "out")
    run_serially(nation, tmp_path / "out", chunk=CHUNK_PX)
    page, count = (tmp_path / "out/report.html").read_text(), len(query(tmp_path / "out", built_between=YEARS[1:3]))
    assert "commonest history" in page and f'1904 to 1932<td class="number">{count}\n' in page


@pytest.mark.parametrize("part_px", [128, 4096])
def test_a_layer_in_many_places_is_the_layer_of_one(anywhere, monkeypatch, part_px):
    grid, whole, folder, chunks = Grid(CRS, 0.7), Region(-128, 64, 128, 320), RunFolder(anywhere), {}
    logits = 200 * gaussian_filter(np.random.default_rng(1).normal(size=whole.padded(3).shape), 9) + 1
    for number, cell in enumerate(whole.cells(64)):
        chunks[f"{number}.parquet"], region = Chunk(cell, 8, [1900], {}), cell.padded(3)
        found = pieces(logits[region.within(whole.padded(3))], region, cell, 1, grid)
        write_rows(folder.state / f"{number}.parquet", found)
    monkeypatch.setattr(layers, "PART_PX", part_px)
    wholes = []
    for load in (700, 0.25):
        monkeypatch.setattr(places, "MOST_LOAD", load)
        drafts = layers.layer_drafts(folder.state, chunks, grid, None, Drafts(folder), InProcess().compute)
        table = as_frame(joined([draft.finish(read_rows(draft.file)) for draft in drafts]))
        assert table["feature_id"].tolist() == list(range(1, len(table) + 1))
        assert table.groupby("whole_id")["feature_id"].min().pipe(lambda firsts: (firsts == firsts.index).all())
        wholes.append(sorted(sorted(own.to_wkb()) for _, own in table.geometry.groupby(table["whole_id"])))
    assert wholes[0] == wholes[1] and (max(map(len, wholes[0])) > 1) == (part_px == 128)
