"""The commands that start no server."""

import csv
import io
import json
import shutil

import geopandas as gpd
import numpy as np
import pytest
from affine import Affine
from filelock import FileLock
from PIL import Image

from model_core.card import STARTER
from pipeline.synthetic_archive import TRANSFORM, write_scan


@pytest.fixture
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("flows.archive_run.embedded_prefect", lambda: pytest.fail("heavy work was started"))
    pixels = np.random.default_rng(0).integers(0, 255, (600, 600, 3), np.uint8)
    write_scan(tmp_path / "good.tif", pixels)
    write_scan(tmp_path / "good2.tif", pixels)
    write_scan(tmp_path / "swapped.tif", pixels, Affine(1.25, 0, TRANSFORM.f, 0, -1.25, TRANSFORM.c))
    write_scan(tmp_path / "metres-as-degrees.tif", pixels, crs="EPSG:4326")
    write_scan(tmp_path / "elsewhere.tif", pixels, TRANSFORM @ Affine.translation(9000, 0))
    write_scan(tmp_path / "world.tif", pixels, Affine(0.6, 0, -180, 0, -0.3, 90), crs="EPSG:4326")
    for name in ("plain.png", "no-crs.png"):
        Image.fromarray(pixels).save(tmp_path / name)
    (tmp_path / "no-crs.pgw").write_text("1\n0\n0\n-1\n2600000\n1200000\n")
    (tmp_path / "text.tif").write_text("not an image")
    (tmp_path / "typo.toml").write_text("chunks = 256")
    shutil.copytree(STARTER, tmp_path / "damaged")
    (tmp_path / "damaged/reader.safetensors").write_text("not weights")
    return tmp_path


@pytest.mark.parametrize(
    ("row", "flags", "cause"),
    [
        ("gone.tif,1900", "", "gone.tif: no such file"),
        ("text.tif,1900", "", "text.tif: not a readable image"),
        ("good.tif,1900\ngood2.tif,1910\nswapped.tif,1920", "", "swapped.tif: it lies at"),
        ("good.tif,1900\ngood2.tif,1910\ngone.tif,1920\nplain.png,1920", "", "lists this and 1 more"),
        ("plain.png,1900", "", "plain.png: the scan is not georeferenced"),
        ("no-crs.png,1900", "", "no-crs.png: the scan has no CRS"),
        ("metres-as-degrees.tif,1900", "", "nowhere on Earth"),
        ("world.tif,1900", "", "spans more than 15°"),
        ("good.tif,1900,,250", "", "a scan of 5 dpi"),
        ("good.tif,1900", "--bbox 8 47 7 46", "out of order"),
        ("good.tif,", "", "line 2: good.tif has no year"),
        ("good.tif,9100", "", "not a possible year"),
        ("", "", "lists no sheet"),
        ("good.tif,1900", "--bbox -122.5 37.7 -122.4 37.8", "outside every sheet"),
        ("good.tif,1900", "--bbox 2600000 1199000 2601000 1200000", "not longitude and latitude"),
        ("good.tif,1900", "--crs EPSG:4326", "not projected in metres"),
        ("good.tif,1900", "--chunk 3", "--chunk"),
        ("good.tif,1900", "--model nowhere", "not a model folder"),
        ("good.tif,1900", "--model damaged", "reader.safetensors: damaged"),
        ("good.tif,1900", "--config typo.toml", "chunks: no such setting"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2_and_nothing_is_written(mapstrata, scans, row, flags, cause):
    (scans / "c.csv").write_text(f"path,year,crs,scale\n{row}\n")
    code, out, error = mapstrata("run", "c.csv", "--out", "out", *flags.split())
    assert (code, out, error.count("\n")) == (2, "", 1) and cause in error
    assert not (scans / "out").exists()


@pytest.mark.parametrize("command", ["run c.csv --out", "demo", "status", "query"])
@pytest.mark.parametrize("out", [".", "good.tif"])
def test_an_out_that_holds_something_else_is_left_alone(mapstrata, scans, command, out):
    (scans / "c.csv").write_text("path,year\ngood.tif,1900\n")
    before = {path: path.stat().st_mtime_ns for path in scans.rglob("*")}
    code, _, error = mapstrata(*command.split(), out)
    assert code == 2 and "not a Mapstrata run" in error
    assert before == {path: path.stat().st_mtime_ns for path in scans.rglob("*")}


def test_a_run_is_not_taken_over_by_another_archive_another_grid_or_a_second_process(
    mapstrata, scans, catalogue, finished
):
    (scans / "c.csv").write_text("path,year\nelsewhere.tif,1900\n")
    assert "another archive" in mapstrata("run", "c.csv", "--out", finished)[2]
    assert "grid is fixed" in mapstrata("run", catalogue, "--out", finished, "--resolution", 2)[2]
    with FileLock(finished / "state/lock"):
        assert "another run is at work" in mapstrata("run", catalogue, "--out", finished)[2]
    assert mapstrata("run", catalogue, "--out", finished)[0] == 0


def test_status_counts_what_is_left(mapstrata, finished, tmp_path):
    assert mapstrata("status", finished)[0] == 0
    out = shutil.copytree(finished, tmp_path / "out", symlinks=True)
    first, *others = (out / "state/segment").iterdir()
    first.unlink()
    code, printed, _ = mapstrata("status", out, "--json")
    assert (code, json.loads(printed)["complete"]) == (1, False)
    assert json.loads(printed)["stages"]["segment"] == {"done": len(others), "failed": 0, "left": 1}


def test_query_gives_the_same_rows_in_every_format(mapstrata, finished, tmp_path):
    question = "query", finished, "--built-between", 1904, 1932
    rows = json.loads(mapstrata(*question, "--format", "json")[1])
    ids = [row["building_id"] for row in rows]
    assert ids and {(row["built_after"], row["first_seen"]) for row in rows} == {(1904, 1932)}
    assert [
        int(row["building_id"]) for row in csv.DictReader(io.StringIO(mapstrata(*question, "--format", "csv")[1]))
    ] == ids
    assert [int(line.split()[0]) for line in mapstrata(*question)[1].splitlines()[1:]] == ids
    for name, read in (("a.gpkg", gpd.read_file), ("a.geojson", gpd.read_file), ("a.parquet", gpd.read_parquet)):
        assert mapstrata(*question, "--to", tmp_path / name)[0] == 0
        assert read(tmp_path / name)["building_id"].tolist() == ids
    assert (
        json.loads(mapstrata("query", finished, "--point", rows[0]["lon"], rows[0]["lat"], "--format", "json")[1])[0]
        == rows[0]
    )
    assert mapstrata("query", finished, "--point", -122.4, 37.8, "--format", "json")[:2] == (2, "")
    assert mapstrata("query", finished, "--built-between", 1, 2, "--format", "json")[:2] == (0, "[]\n")


def test_neither_the_demo_nor_an_export_writes_over_a_run(mapstrata, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out", symlinks=True)
    (out / "scans").mkdir()
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    assert mapstrata("demo", out)[0] == 2
    for own in ("run.json", "buildings/part-0.parquet"):
        assert mapstrata("query", out, "--to", out / own)[0] == 2
    assert before == {path: path.stat().st_mtime_ns for path in out.rglob("*")}
