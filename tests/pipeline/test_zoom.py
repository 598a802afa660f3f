"""The zoom comes from the map. Whole runs with the real model."""

import json
import re

import cv2
import pytest
from affine import Affine

from flows.summary import summary
from model_core.errors import BadInput
from model_core.reading import model
from pipeline.run.folder import RunFolder
from pipeline.run.forecast import forecast
from pipeline.run.job import check_job
from pipeline.run.serial import run_serially
from pipeline.run.settings import Settings
from pipeline.synthetic_archive import TRANSFORM, SyntheticArchive, write_scan
from pipeline.tables.query import query


def scanned(folder, image, dpi, columns="", cells=""):
    side = round(len(image) * dpi / 500)
    pixels = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if dpi < 500 else cv2.INTER_CUBIC)
    if not (folder / "a.tif").exists():
        write_scan(folder / "a.tif", pixels, TRANSFORM @ Affine.scale(len(image) / side))
    (folder / "c.csv").write_text(f"path,year{columns}\na.tif,1900{cells}\n")
    return folder / "c.csv"


def planned(catalogue):
    (sheet,) = forecast(catalogue, Settings())["zooms"]
    return sheet["zoom"], sheet["basis"]


@pytest.mark.parametrize("dpi", [150, 300, 1200])
def test_a_scan_of_any_resolution_is_read_with_no_scale(archive, tmp_path, dpi):
    run_serially(catalogue := scanned(tmp_path, archive.editions[-1].image, dpi), tmp_path / "out")
    assert SyntheticArchive(archive.editions[-1:], [1900]).score(tmp_path / "out").f1 > 0.85
    assert query(tmp_path / "out")[["built_after", "gone_by"]].isna().all(axis=None)
    (record,) = (tmp_path / "out/state/align").iterdir()
    zoom = json.loads(record.read_text())["survey"]["zoom"]
    assert 0.7 < zoom * dpi / 400 < 1.4 and f"<td>{zoom:.2g}×" in (tmp_path / "out/report.html").read_text()
    assert planned(catalogue) == (zoom, "measured")


def test_a_scale_that_the_map_does_not_bear_out_changes_nothing(archive, tmp_path):
    image = archive.editions[-1].image
    assert planned(scanned(tmp_path, image, 500, ",scale", ",3000")) == planned(scanned(tmp_path, image, 500))


def test_a_stated_zoom_wins_and_changing_it_only_reads_again(archive, tmp_path):
    image, out = archive.editions[-1].image, RunFolder(tmp_path / "out")
    run_serially(scanned(tmp_path, image, 500), tmp_path / "out")
    before, found = {stage: out.records(stage) for stage in ("align", "ingest")}, len(query(tmp_path / "out"))
    run_serially(catalogue := scanned(tmp_path, image, 500, ",Zoom", ',"0,2x"'), tmp_path / "out")
    assert planned(catalogue) == (0.2, "stated") and "0.2×, stated" in (tmp_path / "out/report.html").read_text()
    assert len(query(tmp_path / "out")) < found / 2 and all(out.records(stage) == own for stage, own in before.items())


@pytest.mark.parametrize("zoom", ["0", "150", "big"])
def test_an_impossible_zoom_is_refused(archive, tmp_path, zoom):
    with pytest.raises(BadInput, match=f"line 2: '{zoom}' is not a"):
        run_serially(scanned(tmp_path, archive.editions[-1].image, 500, ",zoom", f",{zoom}"), tmp_path / "out")


def test_a_sheet_whose_buildings_are_mostly_doubtful_is_named_with_the_remedy(catalogue, tmp_path, monkeypatch):
    def doubtful(maps, real=model.instances):
        return (instance._replace(score=min(instance.score, 0.7)) for instance in real(maps))

    said = []
    for out in (tmp_path / "sure", tmp_path / "doubtful"):
        run_serially(catalogue, out)
        said.append((summary(check_job(catalogue, out, Settings()), str(out)), (out / "report.html").read_text()))
        monkeypatch.setattr(model, "instances", doubtful)
    assert not any("doubtful on" in text for text in said[0])
    assert all(re.search(r"doubtful on:? \w+\.tif", text) and "mapstrata train" in text for text in said[1])
