"""Whole runs with the real model, in this process."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from affine import Affine

from benchmarks.seams import SIDE_PX, seam_archive
from model_core.metrics import tally
from pipeline.grid import LON_LAT, reprojected
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import CRS, NORTH, TRANSFORM, WEST, YEARS, SyntheticArchive, found_labels, write_scan
from pipeline.tables.query import query
from tests.conftest import MISSING


def records(out):
    return {path: path.stat().st_mtime_ns for path in (out / "state").glob("*/*")}


def test_buildings_are_found_linked_and_dated(archive, tmp_path):
    run_serially(archive.write(tmp_path / "scans", across=2), tmp_path / "out")
    score = archive.score(tmp_path / "out")
    assert score.f1 > 0.88 and score.dated_share > 0.85
    assert query(tmp_path / "out")["gone_by"].count() >= 5


def test_ground_that_an_edition_does_not_cover_is_unknown(finished):
    hole = shapely.box(WEST + 330, NORTH - 640, WEST + 640, NORTH - 330)
    buildings, observations = query(finished), gpd.read_parquet(finished / "observations")
    inside = buildings[buildings.within(hole)]
    there = observations[observations["building_id"].isin(inside["building_id"]) & (observations["year"] == MISSING[0])]
    assert len(there) == len(inside) > 3 and set(there["state"]) == {"unknown"}
    assert not inside[["built_after", "first_seen", "last_seen", "gone_by"]].isin([MISSING[0]]).any(axis=None)
    assert (observations.geometry.notna() == (observations["state"] == "present")).all()


@pytest.mark.parametrize("table", ["buildings", "observations"])
def test_tables_are_valid_geoparquet_that_duckdb_reads(finished, table):
    (part,) = (finished / table).iterdir()
    subprocess.run([Path(sys.executable).with_name("geoparquet-validator"), "check", part], check=True)
    assert json.loads(pq.read_schema(part).metadata[b"geo"])["version"] == "1.1.0"
    count = duckdb.execute("select count(distinct building_id) from read_parquet(?)", [f"{finished}/{table}/*.parquet"])
    assert count.fetchall()[0][0] == len(query(finished))
    assert gpd.read_parquet(finished / table).geometry.dropna().is_valid.all()


def test_small_chunks_give_the_buildings_of_one_chunk_with_none_cut_or_doubled(tmp_path):
    archive, planted = seam_archive(21, buildings=60)
    archive = SyntheticArchive(archive.editions[2:], YEARS[2:])
    labels = []
    for chunk in (256, 4096):
        run_serially(archive.write(tmp_path / "scans"), tmp_path / f"{chunk}", chunk=chunk)
        labels.append(found_labels(tmp_path / f"{chunk}", archive.years, (SIDE_PX, SIDE_PX)))
    agreement = tally(*labels)
    assert agreement.dated >= 0.99 * max(agreement.predicted, agreement.true)
    truth = archive.editions[-1].labels
    for identity in range(1, planted + 1):
        assert np.bincount(labels[0][-1][truth == identity])[1:].max() > 0.85 * (truth == identity).sum()


def test_a_series_with_no_building_is_a_normal_run(tmp_path):
    for name in "ab":
        write_scan(tmp_path / f"{name}.tif", np.full((200, 300, 3), 235, np.uint8))
    (tmp_path / "c.csv").write_text("path,year,sheet\na.tif,1900,<script>x</script>\nb.tif,1950,B\n")
    for chunk in (256, 512):
        run_serially(tmp_path / "c.csv", tmp_path / "out", chunk=chunk)
    assert RunFolder(tmp_path / "out").status()["complete"]
    assert query(tmp_path / "out", standing_in=1900).empty and gpd.read_parquet(tmp_path / "out/observations").empty
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;x" in page and "<script>x" not in page


def test_a_rerun_redoes_nothing_even_after_the_folders_have_moved(catalogue, finished, tmp_path):
    scans, out = (
        shutil.copytree(catalogue.parent, tmp_path / "s"),
        shutil.copytree(finished, tmp_path / "o", symlinks=True),
    )
    before = records(out)
    run_serially(scans / catalogue.name, out)
    assert records(out) == before


def test_buildings_keep_their_ids_when_an_edition_is_added_or_the_box_changes(catalogue, finished, tmp_path):
    scans, out = shutil.copytree(catalogue.parent, tmp_path / "s"), tmp_path / "out"
    lines = catalogue.read_text().splitlines()
    (scans / "newer.csv").write_text("\n".join(line for line in lines if str(YEARS[0]) not in line))
    corner = reprojected(shapely.box(WEST, NORTH - 640, WEST + 400, NORTH), CRS, LON_LAT).bounds
    run_serially(scans / "newer.csv", out, bbox=corner)
    before = query(out, standing_in=YEARS[-1]).set_index("building_id")
    run_serially(scans / catalogue.name, out)
    after = query(out).set_index("building_id")
    assert 5 < len(before) < len(after) == len(query(finished))
    assert (before.centroid.distance(after.loc[before.index].centroid) < 1).all()


def test_query_selects_by_place_and_by_what_the_maps_prove(finished):
    every = query(finished)
    one = every.iloc[[3]]
    point = one.representative_point().to_crs(LON_LAT).iloc[0]
    assert query(finished, point=(point.x, point.y))["building_id"].tolist() == one["building_id"].tolist()
    assert len(query(finished, bbox=(-180, -90, 180, 90))) == len(every)
    west = query(finished, bbox=(7, 46, point.x, 48))
    assert set(west["building_id"]) == set(every[every.to_crs(LON_LAT).bounds["minx"] <= point.x]["building_id"])
    built = query(finished, built_between=(1900, 1940))
    assert len(built) and set(zip(built["built_after"], built["first_seen"], strict=True)) == {(1904, 1932)}
    assert (
        len(query(finished, standing_in=1920)) == ((every["first_seen"] <= 1904) & (every["last_seen"] >= 1932)).sum()
    )


def test_the_report_is_one_offline_page_with_a_map_and_strips(finished):
    page = (finished / "report.html").read_text()
    assert f"{len(query(finished))} buildings on 15 sheets" in page and "Built 1904 to 1932" in page
    assert page.count("<figure") > 30 and "http:" not in page and "https:" not in page


def test_sheets_of_one_year_and_two_scales_are_each_searched_at_their_own_zoom(archive, tmp_path):
    edition, beside = archive.editions[-1], TRANSFORM @ Affine.translation(512, 0) @ Affine.scale(2.5)
    write_scan(tmp_path / "a.tif", edition.image)
    write_scan(tmp_path / "b.tif", edition.image, beside)
    (tmp_path / "c.csv").write_text("path,year,scale\na.tif,1900,25000\nb.tif,1900,62500\n")
    run_serially(tmp_path / "c.csv", tmp_path / "out")
    for place in (TRANSFORM, beside):
        assert tally(found_labels(tmp_path / "out", [1900], (512, 512), place), edition.labels[None], 20).f1 > 0.85
