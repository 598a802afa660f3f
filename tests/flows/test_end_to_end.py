"""The installed command, with the real Ray, Prefect and SAM2."""

import os
import shutil
import signal

import geopandas as gpd
import pytest

from model_core.metrics import tally
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import YEARS, found_labels
from tests.flows.watched import Command


def records(out, stage):
    return {name: (out / "state" / stage / name).stat().st_mtime_ns for name in RunFolder(out).records(stage)}


@pytest.mark.usefixtures("finished")  # So that the weights are cached.
def test_the_demo_runs_on_loopback_and_leaves_nothing_running(tmp_path):
    command = Command(tmp_path, "demo")
    code, out, error = command.finish()
    assert code == 0, error
    assert command.addresses and len(command.children) > 3
    assert "--built-between 1904 1932" in out and "mapstrata-demo/report.html" in out and "left" in error
    assert len(gpd.read_parquet(tmp_path / "mapstrata-demo/buildings")) > 100


@pytest.mark.parametrize(("interruption", "workers"), [(signal.SIGINT, 2), (signal.SIGKILL, 1)])
def test_an_interrupted_run_resumes_to_the_same_buildings(catalogue, finished, tmp_path, interruption, workers):
    out = tmp_path / "out"
    arguments = "run", catalogue, "--out", out, "--chunk", 128, "--workers", workers
    command = Command(tmp_path, *arguments)
    command.watch(until=lambda: RunFolder(out).records("segment"))
    if interruption == signal.SIGINT:
        os.killpg(command.process.pid, interruption)  # As a terminal does on Ctrl-C.
        assert command.finish()[0] == 130
    else:
        command.process.kill()
        command.process.wait()
    done = {stage: records(out, stage) for stage in ("align", "ingest", "segment")}
    assert RunFolder(out).status()["stages"]["segment"]["left"] > 0

    code, _, error = Command(tmp_path, *arguments).finish()
    assert code == 0, error
    assert all(before.items() <= records(out, stage).items() for stage, before in done.items())
    score = tally(*(found_labels(folder, YEARS, (512, 512)) for folder in (out, finished)))
    assert score.dated == score.predicted == score.true
    command.finish()


def test_a_truncated_scan_is_named_and_the_rest_is_published(catalogue, finished, tmp_path):
    scans, name = shutil.copytree(catalogue.parent, tmp_path / "scans"), f"A1_{YEARS[-1]}.tif"
    (scans / name).write_bytes((scans / name).read_bytes()[:50_000])
    code, out, error = Command(tmp_path, "run", scans / catalogue.name, "--out", tmp_path / "out").finish()
    assert code == 1 and f"{name}: not a readable image" in error and "buildings in 4 editions" in out
    assert len(gpd.read_parquet(tmp_path / "out/buildings")) > 0.8 * len(gpd.read_parquet(finished / "buildings"))


def test_the_actors_run_a_building_model_and_a_layer_model_as_one_process_does(marshland, marsh_model, tmp_path):
    catalogue = marshland.write(tmp_path / "scans")
    flags = "--model", "mapsam2", "--model", marsh_model, "--chunk", 256
    code, out, error = Command(tmp_path, "run", catalogue, "--out", "out", *flags).finish()
    assert code == 0 and "Layer: out/layers/marsh" in out, error
    run_serially(catalogue, tmp_path / "serial", model=marsh_model)
    ours, theirs = (gpd.read_parquet(tmp_path / name / "layers/marsh").dissolve("year") for name in ("out", "serial"))
    assert (
        list(ours.index) == list(marshland.years) and (ours.symmetric_difference(theirs).area < 0.02 * ours.area).all()
    )
