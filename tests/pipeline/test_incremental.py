"""What a change to the archive redoes, what a failure spares, and runs of earlier releases."""

import shutil
import tarfile
from itertools import count
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import torch
import xarray
from affine import Affine
from PIL import Image

from model_core import batches
from model_core.metrics import tally
from model_core.reading import maps
from pipeline.catalogue.rows import read_rows
from pipeline.cube.store import Cube
from pipeline.errors import BadSettings, DamagedCube, DiskFull
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.storage.disk import OnDisk
from pipeline.synthetic_archive import NORTH, TRANSFORM, WEST, YEARS, found_labels, write_scan
from pipeline.tables import count as counting
from pipeline.tables.query import query
from tests.pipeline.cubes import SHEET, ingest


@pytest.fixture
def image(archive):
    return archive.editions[-1].image


def test_adding_replacing_and_removing_a_sheet_touch_only_its_own_chunks(tmp_path, image):
    for name, left in (("a", 0), ("b", 6144), ("west", -6144), ("older", 0)):
        write_scan(tmp_path / f"{name}.tif", image, TRANSFORM @ Affine.translation(left, 0))

    def chunks(*rows):
        plan = ingest(tmp_path, ["a.tif,1900", *rows])[1]
        return {name: chunk.core.left // 1024 - SHEET.left // 1024 for name, chunk in plan.chunks[None].items()}

    def touched(before, after):
        return {round(column / 6) for name, column in after.items() if name not in before}

    first, wider = chunks("b.tif,1900"), chunks("b.tif,1900", "west.tif,1900")
    earlier = chunks("b.tif,1900", "west.tif,1900", "older.tif,1850")
    write_scan(tmp_path / "b.tif", image[::-1], TRANSFORM @ Affine.translation(6144, 0))
    replaced, removed = chunks("b.tif,1900", "west.tif,1900", "older.tif,1850"), chunks("b.tif,1900")
    assert [touched(first, wider), touched(wider, earlier), touched(earlier, replaced)] == [{-1}, {0}, {1}]
    assert removed.keys() <= first.keys() | replaced.keys()


def test_what_a_sheet_proves_changes_only_the_tables(tmp_path, image):
    write_scan(tmp_path / "a.tif", image)
    both, presence = (ingest(tmp_path, [f"a.tif,1900,{own}"], "path,year,proves")[1] for own in ("", "presence"))
    before, after = both.announce(), presence.announce()
    assert {stage for stage in before if before[stage] != after[stage]} == {"stitch", "report"}
    assert both.job.inputs != presence.job.inputs


@pytest.mark.parametrize("steps", [0, 3, 5, 9, 30])
def test_a_cube_that_is_interrupted_as_it_grows_loses_nothing(anywhere, tmp_path, image, monkeypatch, steps):
    write_scan(tmp_path / "a.tif", np.tile(image, (1, 2, 1)))
    write_scan(tmp_path / "west.tif", image, TRANSFORM @ Affine.translation(-3072, -512))
    ingest(tmp_path, ["a.tif,1900"], out=anywhere)
    done, calls = (anywhere / "state/ingest").stamps(), count()
    with monkeypatch.context() as patch:
        for name in ("write", "move", "remove"):

            def failing(self, *arguments, real=getattr(type(anywhere), name)):  # noqa: B008
                if "cube.zarr" in str(self) and next(calls) >= steps:
                    raise KeyboardInterrupt
                real(self, *arguments)

            patch.setattr(type(anywhere), name, failing)
        with pytest.raises(KeyboardInterrupt):
            ingest(tmp_path, ["a.tif,1900", "west.tif,1850"], out=anywhere)
    cube, _ = ingest(tmp_path, ["a.tif,1900", "west.tif,1850"], out=anywhere)
    assert done.items() <= (anywhere / "state/ingest").stamps().items()
    assert np.array_equal(cube.read(1900, SHEET.moved(512, 0)).pixels, image)
    assert [int((cube.read(year, cube.extent).sheets > 0).sum()) for year in cube.years] == [512**2, 2 * 512**2]


def test_a_sheet_that_comes_back_after_its_removal_was_interrupted_is_whole(tmp_path, image, monkeypatch):
    for name in "ab":
        write_scan(tmp_path / f"{name}.tif", image)
    ingest(tmp_path, both := ["a.tif,1900", "b.tif,1850"])

    def erase(*arguments, real=Cube.erase):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cube, "erase", erase)
        ingest(tmp_path, both[:1])
    assert (ingest(tmp_path, both)[0].read(1850, SHEET).sheets > 0).mean() > 0.99


def test_a_scan_whose_server_is_down_keeps_what_was_made_of_it(bucket, store, tmp_path, image, caplog):
    write_scan(tmp_path / "a.tif", image)
    (bucket / "a.tif").write((tmp_path / "a.tif").read_bytes())
    ingest(tmp_path, rows := ["a.tif,1950", f"{bucket / 'a.tif'},1900"])
    store.fail(1, 403)
    with pytest.MonkeyPatch.context() as patch:  # GDAL remembers the header for as long as this process lives.
        patch.setenv("CPL_VSIL_CURL_ALLOWED_EXTENSIONS", ".none")
        cube, plan = ingest(tmp_path, rows)
    assert "taken to be unchanged" in caplog.text and not plan.job.unreadable and cube.read(1900, SHEET).sheets.any()


def test_overviews_follow_the_cube_as_it_grows_and_shrinks(tmp_path):
    for name, left, grey in (("a", 0, 200), ("b", -9000, 100)):
        write_scan(
            tmp_path / f"{name}.tif", np.full((64, 64, 3), grey, np.uint8), TRANSFORM @ Affine.translation(left, 0)
        )
    for rows, mapped in ((["a.tif,1900"], 1), (["a.tif,1900", "b.tif,1850"], 2), (["a.tif,1900"], 1)):
        (tmp_path / "c.csv").write_text("\n".join(["path,year", *rows]))
        run_serially(tmp_path / "c.csv", tmp_path / "out")
        for level in (levels := Cube(tmp_path / "out/cube.zarr").levels):
            overview = xarray.open_zarr(tmp_path / "out/cube.zarr", group=f"overviews/{level}")
            assert (overview["pixels"].sel(year=1900).sel(x=WEST + 40, y=NORTH - 40, method="nearest") == 200).all()
            assert int((overview["sheet"] > 0).sum()) == mapped * (64 // level) ** 2
    assert levels == [4, 16]


def test_a_catalogue_on_s3_notices_a_scan_that_is_replaced_under_its_name(bucket, tmp_path, image):
    (bucket / "lists/c.csv").write(b"path,year\n../a.tif,1900\n")
    ids = []
    for pixels in (image, image, image[::-1]):
        write_scan(tmp_path / "a.tif", pixels)
        (bucket / "a.tif").write((tmp_path / "a.tif").read_bytes())
        assert read_rows(bucket / "lists/c.csv")[0].location == str(bucket / "a.tif")
        ids.append(ingest(tmp_path, [f"{bucket / 'a.tif'},1900"])[1].job.sheets[0].id)
    assert ids[0] == ids[1] != ids[2]


def test_a_changed_world_file_is_noticed_although_its_scan_is_not_opened_otherwise(tmp_path, image, monkeypatch):
    Image.fromarray(image).save(tmp_path / "a.png")
    lefts = []
    for left in (WEST, WEST + 100):
        (tmp_path / "a.pgw").write_text(f"1.25\n0\n0\n-1.25\n{left + 0.625}\n{NORTH}\n")
        lefts.append(ingest(tmp_path, ["a.png,1900,EPSG:2056"], "path,year,crs")[1].job.footprints[0].bounds[0])
    monkeypatch.setattr(rasterio, "open", lambda *_: pytest.fail("a scan was opened"))
    assert lefts == [WEST, WEST + 100] and ingest(tmp_path, ["a.png,1900,EPSG:2056"], "path,year,crs")


def test_a_chunk_that_always_fails_is_set_aside_and_only_it_is_retried(tmp_path, image):
    for name, left in (("a", 0), ("b", 4096)):
        write_scan(tmp_path / f"{name}.tif", image[:256, :256], TRANSFORM @ Affine.translation(left + 300, 128))
    ingest(tmp_path, ["a.tif,1900", "b.tif,1900"])
    catalogue, folder = tmp_path / "c.csv", RunFolder(out := tmp_path / "out")
    whole = (stored := out / "cube.zarr/pixels/c/0/0/0/0").read_bytes()
    stored.write_bytes(whole[:5000] + bytes(8) + whole[5008:])  # Of the same size, so it is found only by reading.
    with pytest.raises(DamagedCube, match="its 1900 is damaged"):
        run_serially(catalogue, out)
    assert folder.status()["stages"]["segment"] == {"done": 1, "failed": 1, "left": 0}
    missing, before, records = gpd.read_parquet(out / "missing"), query(out), (folder.state / "segment").stamps()
    assert len(missing) == 1 and len(before) > 3 and not before.intersects(missing.geometry[0]).any()

    run_serially(catalogue, out)
    assert stored.read_bytes() == whole
    added = (after := query(out))[~after["building_id"].isin(before["building_id"])]
    assert folder.status()["complete"] and gpd.read_parquet(out / "missing").empty
    assert after.head(len(before)).equals(before) and len(added) == len(before)
    assert added.intersects(missing.geometry[0]).all()
    assert records.items() <= (folder.state / "segment").stamps().items()


def test_a_full_disk_stops_the_run_and_blames_no_chunk(catalogue, finished, tmp_path, monkeypatch):
    out = shutil.copytree(finished, tmp_path / "out", symlinks=True)
    shutil.rmtree(out / "state/ingest")

    def full(self, content, real=OnDisk.write):
        with self.explained():
            Path("/dev/full").write_bytes(b"x") if "/pixels/c/" in str(self) else real(self, content)

    with monkeypatch.context() as patch, pytest.raises(DiskFull, match="Make room"):
        patch.setattr(OnDisk, "write", full)
        run_serially(catalogue, out)
    assert not RunFolder(out).status()["errors"] and query(out).equals(query(finished))
    run_serially(catalogue, out)
    assert np.array_equal(*(Cube(run / "cube.zarr").read(YEARS[0], SHEET).pixels for run in (out, finished)))


def test_running_out_of_memory_halves_the_batch_and_finds_the_same(catalogue, finished, tmp_path, monkeypatch):
    out = shutil.copytree(finished, tmp_path / "out", symlinks=True)
    for stage in ("segment", "stitch"):
        shutil.rmtree(out / "state" / stage)

    def read(network, images, real=maps.run_reader):
        if max(images.shape) > 400:
            torch.empty(2**60, dtype=torch.uint8)
        return real(network, images)

    monkeypatch.setattr(batches, "_halvings", 0)
    monkeypatch.setattr(maps, "run_reader", read)
    run_serially(catalogue, out)
    score = tally(*(found_labels(run, YEARS, (512, 512)) for run in (out, finished)))
    assert batches.batch_size(1024) <= 512 and score.dated == score.predicted == score.true


def test_a_run_of_format_1_opens_and_goes_on_with_its_cube_and_ids(tmp_path):
    """The archive holds synthetic scans and their run, as release 0.3.0 wrote it."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as stored:
        stored.extractall(tmp_path, filter="data")
    folder, catalogue = RunFolder(out := tmp_path / "out"), tmp_path / "scans/catalogue.csv"
    before, pixels = query(out), Cube(folder.cube).read(YEARS[0], SHEET).pixels
    assert folder.existing()["mapstrata_format"] == 1 and folder.status()["complete"] and len(before) > 3
    assert counting.count(out, "gone")["buildings"].sum() == len(before)
    with pytest.raises(BadSettings, match="have no fate"):
        query(out, fate="demolished")
    run_serially(catalogue, out)
    kept = ["building_id", "first_seen", "last_seen", "gone_by"]
    assert query(out)[kept].equals(before[kept])
    assert (query(out).centroid.distance(before.centroid) < 1).all()
    assert np.array_equal(Cube(folder.cube).read(YEARS[0], SHEET).pixels, pixels)
    assert folder.status()["complete"] and Cube(folder.cube, level=4).read(YEARS[0], SHEET.reduced(4)).sheets.any()
