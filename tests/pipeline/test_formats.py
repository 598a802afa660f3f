"""Encodings, places to read from, and scans that cannot be read."""

import subprocess
import sys
from contextlib import contextmanager

import geopandas as gpd
import numpy as np
import pytest
from PIL import Image

from benchmarks.encodings import ENCODINGS, pixels_for, write_catalogue
from model_core.errors import BadInput
from pipeline.cube.store import Cube
from pipeline.run.folder import RunFolder
from pipeline.run.job import check_job, claimed
from pipeline.run.serial import fill_cube, run_serially
from pipeline.run.settings import Settings
from pipeline.scans.placement import read_placement
from pipeline.synthetic_archive import TRANSFORM, YEARS, write_scan
from pipeline.tables.query import query
from tests.pipeline.cubes import SHEET, difference, ingest

FILE_SERVER = """
import socket, uvicorn
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.staticfiles import StaticFiles

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1])
uvicorn.Server(uvicorn.Config(ExceptionMiddleware(StaticFiles(directory=".")), log_level="critical")).run([listener])
"""


@contextmanager
def serving(folder):
    arguments = [sys.executable, "-uc", FILE_SERVER]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_lossless_encoding_gives_the_cube_that_rgb_does(archive, tmp_path, encoding):
    cubes = []
    for kind in ("rgb", encoding):
        catalogue = write_catalogue(kind, [pixels_for(encoding, archive.editions[-1].image)], tmp_path / kind)
        with claimed(job := check_job(catalogue, tmp_path / kind / "out", Settings(resolution=1.625))):
            fill_cube(job)
        cubes.append(Cube(job.folder.cube))
    plain, encoded = (cube.read(YEARS[0], cubes[0].extent).pixels for cube in cubes)
    assert plain.std() > 10 and difference(plain, encoded) < 0.2


def test_a_scan_is_read_from_a_url_and_its_secrets_reach_no_output(archive, tmp_path):
    write_scan(tmp_path / "o'a.tif", archive.editions[-1].image[:200, :200])
    with serving(tmp_path) as host:
        url = f"http://me:SECRET@{host}/o'NAME.tif?token=a/b.SECRET.c"
        (tmp_path / "c.csv").write_text(
            f"path,year\n{url.replace('NAME', 'a')},1900\n{url.replace('NAME', 'gone map')},1950"
        )
        with pytest.raises(BadInput, match="gone map.tif") as failure:
            run_serially(tmp_path / "c.csv", tmp_path / "out")
    assert "SECRET" not in str(failure.value) and len(query(tmp_path / "out"))
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()]


def test_a_scan_and_its_world_file_are_read_from_s3(archive, tmp_path, monkeypatch):
    (tmp_path / "maps").mkdir()
    Image.fromarray(image := archive.editions[-1].image).save(tmp_path / "maps/a.png")
    (tmp_path / "maps/a.pgw").write_text(f"1.25\n0\n0\n-1.25\n{TRANSFORM.c + 0.625}\n{TRANSFORM.f - 0.625}\n")
    with serving(tmp_path) as host:
        settings = {"S3_ENDPOINT": host, "HTTPS": "NO", "VIRTUAL_HOSTING": "FALSE", "EC2_METADATA_DISABLED": "true"}
        for name, value in (settings | {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        cube, _ = ingest(tmp_path, ["s3://maps/a.png,1900,EPSG:2056"], "path,year,crs")
    assert np.array_equal(cube.read(1900, SHEET).pixels, image)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("mapX,mapY,pixelX,pixelY\n0,0,0,0\n1,1,1,-1\n2,2,2,-2", "lie on one line"), ("x;y\n1;2", "as QGIS saves them")],
)
def test_unusable_control_points_are_refused(tmp_path, text, cause):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    (tmp_path / "a.png.points").write_text(text)
    with pytest.raises(BadInput, match=cause):
        read_placement(str(tmp_path / "a.png"), "EPSG:2056")


@pytest.mark.parametrize("harm", ["cut short", "not an image", "scrambled JPEG"])
def test_a_damaged_scan_fails_alone_and_its_ground_is_unknown_until_it_is_mended(archive, tmp_path, harm):
    for year, edition in zip(YEARS[1:], archive.editions[1:], strict=True):
        write_scan(tmp_path / f"{year}.tif", edition.image[:256, :256])
    name = f"{YEARS[2]}.{'jpg' if 'JPEG' in harm else 'tif'}"
    Image.fromarray(archive.editions[2].image[:256, :256]).save(tmp_path / f"{YEARS[2]}.jpg", quality=95)
    (tmp_path / f"{YEARS[2]}.jgw").write_text(f"1.25\n0\n0\n-1.25\n{TRANSFORM.c}\n{TRANSFORM.f}\n")
    whole = (tmp_path / name).read_bytes()
    broken = {"cut short": whole[:50_000], "not an image": b"text"}.get(harm, whole[:5000] + whole[9000:])
    (tmp_path / name).write_bytes(broken)
    rows = [f"{path},{path[:4]},2056" for path in (f"{YEARS[1]}.tif", name, f"{YEARS[3]}.tif")]
    (tmp_path / "c.csv").write_text("\n".join(["path,year,crs", *rows]))
    with pytest.raises(BadInput, match=f"{name}: not a readable image"):
        run_serially(tmp_path / "c.csv", tmp_path / "out")
    status, seen = RunFolder(tmp_path / "out").status(), gpd.read_parquet(tmp_path / "out/observations")
    assert not status["complete"] and [error["unit"] for error in status["errors"]] == [name]
    assert seen.loc[seen["year"] == YEARS[2], "reason"].tolist() == ["unreadable"] * len(query(tmp_path / "out")) != []
    assert f"{name} could not be read" in (tmp_path / "out/report.html").read_text()
    (tmp_path / name).write_bytes(whole)
    run_serially(tmp_path / "c.csv", tmp_path / "out")
    assert RunFolder(tmp_path / "out").status()["complete"] and len(query(tmp_path / "out", standing_in=YEARS[2]))
