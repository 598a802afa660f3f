"""An edition's absences are worth what it shows."""

import geopandas as gpd
import pyarrow as pa
import pytest
import shapely

from benchmarks.rig.nation import ingested, write_nation
from pipeline.run.workers import InProcess
from pipeline.segment.chunk import CHUNK_RESULT
from pipeline.stitch.stage import stitch
from pipeline.storage.parquet import write_rows
from pipeline.synthetic_archive import NORTH, WEST, YEARS
from pipeline.tables.query import query
from tests.pipeline.measurements import measured

SHED, HOUSE = 5.0, 14.0


@pytest.fixture(scope="module")
def nation(tmp_path_factory):
    return write_nation(tmp_path_factory.mktemp("nation"), 1, 1, (1024, 1024), list(YEARS))


def stitched(catalogue, out, *groups):
    """Each group is a count, the side of its buildings, and a letter for each edition."""
    plan, rows = ingested(catalogue, out), []
    sheets = {sheet.year: sheet.id for sheet in plan.job.sheets}
    for track, (side, letters) in enumerate((side, own) for count, side, own in groups for _ in range(count)):
        x, y = WEST + 50 + 20 * (track % 20), NORTH - 50 - 20 * (track // 20)
        for year, letter in zip(YEARS, letters, strict=True):
            outline = shapely.box(x, y, x + side, y + side).wkb if letter == "P" else None
            rows.append(measured(letter, outline, track=track, year=year, sheet_id=sheets[year], side_m=side))
    for number, unit in enumerate(plan.segment_units):
        write_rows(unit.record, pa.Table.from_pylist([] if number else rows, CHUNK_RESULT))
    stitch(plan, InProcess())
    return query(out), gpd.read_parquet(out / "observations")


def test_a_last_edition_that_lacks_nearly_all_demolishes_none(nation, tmp_path):
    buildings, seen = stitched(nation, tmp_path, (113, HOUSE, "PPP-"), (11, HOUSE, "PPPP"))
    assert buildings["fate"].value_counts().to_dict() == {"unknown": 113, "standing": 11}
    assert set(seen["reason"].dropna()) == {"omitted"} and buildings["gone_confidence"].isna().all()


def test_editions_that_leave_out_sheds_still_demolish_houses(nation, tmp_path):
    buildings, _ = stitched(nation, tmp_path, (40, SHED, "PP--"), (80, HOUSE, "PPPP"), (20, HOUSE, "PP--"))
    gone = buildings[buildings["fate"] == "demolished"]
    assert gone.area.round().tolist() == [HOUSE**2] * 20 and (gone["gone_by"] == YEARS[2]).all()
    assert (gone["gone_confidence"] > 0.95).all()


def test_an_edition_that_misses_what_both_sides_show_bounds_no_interval(nation, tmp_path):
    buildings, _ = stitched(nation, tmp_path, (30, HOUSE, "P-PP"), (40, HOUSE, "PPPP"), (5, HOUSE, "--PP"))
    assert buildings["built_after"].dropna().tolist() == [YEARS[0]] * 5


def test_a_sheet_that_proves_presence_only_dates_nothing(nation, tmp_path):
    header, *lines = nation.read_text().splitlines()
    marked = [f"{line},{'presence' * (str(YEARS[-1]) in line)}" for line in lines]
    (catalogue := nation.with_name("marked.csv")).write_text("\n".join([f"{header},proves", *marked]))
    groups = (3, HOUSE, "PPP-"), (2, HOUSE, "---P"), (40, HOUSE, "PPPP")
    assert stitched(nation, tmp_path / "plain", *groups)[0]["gone_by"].count() == 3
    buildings, _ = stitched(catalogue, tmp_path / "marked", *groups)
    assert (buildings["gone_by"].count(), buildings["built_after"].count()) == (0, 2)
