import shutil

import numpy as np
from affine import Affine

from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.archive import read_archive
from pipeline.run import stages
from pipeline.run.forecast import forecast
from pipeline.run.remarks import remarks
from pipeline.run.settings import Settings
from pipeline.synthetic_archive import CRS, TRANSFORM, write_scan
from tests.pipeline.cubes import ingest


def blank(folder, name, left=0, width=64, grey=200):
    write_scan(folder / name, np.full((64, width, 3), grey, np.uint8), TRANSFORM @ Affine.translation(left, 0))


def said(folder, *rows):
    (folder / "c.csv").write_text("\n".join(["path,year,scale", *rows]))
    return remarks([PlacedSheet(sheet, CRS) for sheet in read_archive(folder / "c.csv").sheets])


def test_plan_and_run_name_one_scan_under_two_years(tmp_path, monkeypatch):
    blank(tmp_path, "a.tif")
    blank(tmp_path, "other.tif", grey=201)
    shutil.copyfile(tmp_path / "a.tif", tmp_path / "b.tif")
    logged = []
    monkeypatch.setattr(stages.log, "warning", lambda _, remark: logged.append(remark))
    ingest(tmp_path, ["a.tif,1900", "other.tif,1920", "b.tif,1950"])
    (warning,) = forecast(tmp_path / "c.csv", Settings())["warnings"]
    assert logged == [warning] and warning.startswith("a.tif (1900) and b.tif (1950) are the same scan")


def test_scans_that_differ_only_between_the_samples_are_no_copies(tmp_path):
    write_scan(tmp_path / "a.tif", np.random.default_rng(0).integers(0, 255, (400, 400, 3), np.uint8))
    content = bytearray((tmp_path / "a.tif").read_bytes())
    content[100_000] ^= 1
    (tmp_path / "b.tif").write_bytes(content)
    assert not said(tmp_path, "a.tif,1900", "b.tif,1950")


def test_a_sheet_is_named_if_others_of_its_year_hide_all_of_it(tmp_path):
    for name, left, width in (("wide", 0, 128), ("west", 0, 64), ("east", 64, 64), ("again", 0, 64)):
        blank(tmp_path, f"{name}.tif", left, width, grey=200 + len(name))

    def hidden(*rows):
        return [
            remark.partition(", also")[0].replace("lies wholly on the ground of", "<")
            for remark in said(tmp_path, *rows)
        ]

    assert hidden("west.tif,1900", "again.tif,1900") == ["west.tif < again.tif"]
    assert hidden("west.tif,1900", "wide.tif,1900") == ["west.tif < wide.tif"]
    assert hidden("wide.tif,1900,50000", "west.tif,1900,25000", "east.tif,1900,25000") == [
        "wide.tif < east.tif, west.tif"
    ]
    assert not hidden("wide.tif,1900,50000", "west.tif,1900,25000")
    assert not hidden("west.tif,1900", "east.tif,1900", "wide.tif,1950")
