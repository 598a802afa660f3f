"""A box updates its own ground and keeps the rest, and a catalogue that has lost rows erases nothing."""

import re
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine

from pipeline.corrections.book import Book
from pipeline.cube.store import Cube
from pipeline.errors import BadCatalogue
from pipeline.grid import LON_LAT, reprojected
from pipeline.run.folder import RunFolder
from pipeline.run.job import check_job, describe
from pipeline.run.serial import run_serially
from pipeline.run.settings import Settings
from pipeline.synthetic_archive import CRS, NORTH, TRANSFORM, WEST, YEARS, write_scan
from pipeline.tables.query import query
from tests.pipeline.cubes import SHEET

WESTERN = reprojected(shapely.box(WEST - 50, NORTH - 700, WEST + 300, NORTH + 50), CRS, LON_LAT).bounds


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out", symlinks=True)


@pytest.fixture
def edited(catalogue, tmp_path):
    """Writes the catalogue again, with its rows changed by a function."""
    copy = shutil.copytree(catalogue.parent, tmp_path / "scans") / catalogue.name
    header, *rows = catalogue.read_text().splitlines()

    def write(change):
        copy.write_text("\n".join([header, *change(rows)]))
        return copy

    return write


def test_a_box_within_a_finished_run_has_nothing_to_do(catalogue, out):
    assert check_job(catalogue, out, Settings(bbox=WESTERN)).is_up_to_date()


def test_a_box_takes_up_a_change_and_the_rest_keeps_its_rows_and_corrections(edited, out):
    before, seen = query(out), gpd.read_parquet(out / "observations")
    outside = before[~before["building_id"].isin(query(out, bbox=WESTERN)["building_id"])]
    Book(RunFolder(out)).reject(int(outside["building_id"].iloc[0]))
    newer = edited(lambda rows: [row for row in rows if str(YEARS[0]) not in row])
    run_serially(newer, out, bbox=WESTERN, drop_sheets=True)
    after, inside, kept = query(out), query(out, bbox=WESTERN), outside[1:].reset_index(drop=True)
    assert after[~after["building_id"].isin(inside["building_id"])].reset_index(drop=True).equals(kept)
    assert inside.cx[: WEST + 295, :]["first_seen"].min() == YEARS[1] and kept["first_seen"].min() == YEARS[0]
    standing = inside[inside["last_seen"] == YEARS[-1]].set_index("building_id").centroid
    assert after["building_id"].is_unique and len(standing) > 10
    assert (standing.distance(before.set_index("building_id").centroid[standing.index]) < 1).all()
    tables = [own.sort_values(["building_id", "year"]) for own in (seen, gpd.read_parquet(out / "observations"))]
    was, now = (own[own["building_id"].isin(kept["building_id"])].reset_index(drop=True) for own in tables)
    assert was.equals(now) and set(tables[1]["building_id"]) == set(after["building_id"])
    assert f"{len(after)} buildings on" in (out / "report.html").read_text()
    assert check_job(newer, out, Settings(bbox=WESTERN)).is_up_to_date()


def test_boxes_add_up_and_leave_the_cube_of_other_ground_alone(archive, tmp_path):
    lefts, out = {"a": 0, "b": 8192}, tmp_path / "out"
    for name, left in lefts.items():
        write_scan(tmp_path / f"{name}.tif", archive.editions[-1].image[:256], TRANSFORM @ Affine.translation(left, 0))
    counts = []
    for listed, left in (("a.tif,1900\nb.tif,1950", 8192), ("a.tif,1900", 0)):
        (tmp_path / "c.csv").write_text(f"path,year\n{listed}")
        box = shapely.box(*(TRANSFORM @ (left - 9, 600)), *(TRANSFORM @ (left + 600, -9)))
        run_serially(tmp_path / "c.csv", out, bbox=reprojected(box, CRS, LON_LAT).bounds)
        counts.append(query(out)["first_seen"].value_counts().to_dict())
    assert counts[1] == {1900: counts[0][1950], 1950: counts[0][1950]}
    for level in (1, 4):
        assert Cube(out / "cube.zarr", level=level).read(1950, SHEET.moved(8192, 0).reduced(level)).sheets.any()
    run_serially(tmp_path / "c.csv", out)
    assert set(query(out)["first_seen"]) == {1900} and Cube(out / "cube.zarr").years == [1900]


def test_a_catalogue_that_has_lost_rows_is_refused_and_changes_nothing(edited, out, finished):
    with pytest.raises(BadCatalogue, match=r"no longer lists 3 of the run's 15 sheets: .*_1945.tif.*--drop-sheets"):
        run_serially(edited(lambda rows: rows[:-3]), out)
    assert RunFolder(out).status()["complete"] and query(out).equals(query(finished))
    assert np.all(Cube(out / "cube.zarr").read(YEARS[-1], SHEET.padded(-16)).sheets[-1])


def test_a_few_dropped_sheets_are_named_and_those_with_another_name_or_year_are_not_lost(edited, out, caplog):
    check_job(edited(lambda rows: [row.replace(",1896,", ",1897,") for row in rows]), out, Settings())
    check_job(edited(lambda rows: [row.replace(",A", ",North ") for row in rows]), out, Settings())
    assert not caplog.text
    check_job(edited(lambda rows: rows[1:]), out, Settings())
    assert "A1_1896.tif (1896). They are dropped" in caplog.text


def test_scans_that_get_another_name_and_year_at_once_are_not_lost(edited, out, caplog):
    renamed = edited(lambda rows: [re.sub(r"\.tif,(\w+),(\d+)", r"b.tif,\1,\2 (rev. 1990)", row) for row in rows])
    for scan in list(renamed.parent.glob("*.tif")):
        scan.rename(scan.with_stem(f"{scan.stem}b"))
    check_job(renamed, out, Settings())
    assert not caplog.text


@pytest.mark.parametrize("change", [(",1896,", ",1896/97,"), (",B", ",South ")])
def test_sheets_whose_rows_changed_during_a_run_on_a_box_elsewhere_are_not_lost(edited, out, caplog, change):
    changed = edited(lambda rows: [row.replace(*change) for row in rows])
    corner = reprojected(shapely.box(WEST, NORTH - 50, WEST + 50, NORTH), CRS, LON_LAT).bounds
    describe(check_job(changed, out, Settings(bbox=corner)), {})
    check_job(changed, out, Settings())
    assert not caplog.text
