"""The installed command, with the real Ray, Prefect and SAM2."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from ipaddress import ip_address

import geopandas as gpd
import psutil
import pytest

from benchmarks.command import MAPSTRATA
from model_core.card import STARTER
from model_core.metrics import tally
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import YEARS, found_labels

# Every Python process of a run loads this. It stops and notes any attempt to reach another host.
WATCHMAN = """
import os, sys

def watch(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "socket.getaddrinfo":
        host = args[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.environ["CONTACTS"], "a") as log:
            print(event, host, sys.argv[0], file=log)
        raise OSError("this test allows loopback only")

sys.addaudithook(watch)
"""


class Command:
    """A running `mapstrata`, with every process and listening address that it was seen to have."""

    def __init__(self, folder, *arguments):
        (folder / "site").mkdir(exist_ok=True)
        (folder / "site/sitecustomize.py").write_text(WATCHMAN)
        for ours in ("pipeline.py", "flows.py"):
            (folder / ours).write_text("raise SystemExit('a file of the user was imported')")
        self.folder, self.children, self.addresses = folder, set(), set()
        environment = os.environ | {"PYTHONPATH": str(folder / "site"), "CONTACTS": str(folder / "contacts")}
        with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as error:
            self.process = psutil.Popen(
                [MAPSTRATA, *map(str, arguments)],
                cwd=folder,
                env=environment,
                stdout=out,
                stderr=error,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def watch(self, until=lambda: False):
        deadline = time.monotonic() + 400
        while self.process.poll() is None and not until():
            if time.monotonic() > deadline:
                self.process.kill()
            with suppress(psutil.Error):
                self.children.update(self.process.children(recursive=True))
                for process in [self.process, *self.process.children(recursive=True)]:
                    self.addresses.update(c.laddr.ip for c in process.net_connections("tcp") if c.status == "LISTEN")
            time.sleep(0.4)

    def finish(self, patience_s=5):
        self.watch()
        alive = psutil.wait_procs(self.children, timeout=patience_s)[1]
        assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
        assert not (self.folder / "contacts").exists(), (self.folder / "contacts").read_text()
        assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in self.addresses)
        out, error = ((self.folder / name).read_text() for name in ("stdout", "stderr"))
        assert not any(noise in error for noise in ("Traceback", "INFO", "WARNING", "Warning")), error
        return self.process.returncode, out, error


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
    arguments = "run", catalogue, "--out", out, "--chunk", 256, "--workers", workers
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
    command.finish(patience_s=90)  # After a kill, two of Ray's agents take a minute to give up.


def test_a_chunk_that_fails_is_reported_and_the_others_are_kept(catalogue, finished, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out", symlinks=True)
    stored = sorted(path for path in (out / "cube.zarr/pixels/c/0").rglob("*") if path.is_file())
    stored[0].write_bytes(b"damaged")
    code, _, error = Command(tmp_path, "run", catalogue, "--out", out, "--chunk", 256).finish()
    status = RunFolder(out).status()
    assert code == 1 and "segment failed" in error
    assert status["stages"]["segment"]["failed"] == len(status["errors"]) > 0 == status["stages"]["segment"]["left"]
    assert len(gpd.read_parquet(out / "buildings")) == len(gpd.read_parquet(finished / "buildings"))


def test_a_truncated_scan_is_named_and_the_rest_is_published(catalogue, finished, tmp_path):
    scans, name = shutil.copytree(catalogue.parent, tmp_path / "scans"), f"A1_{YEARS[-1]}.tif"
    (scans / name).write_bytes((scans / name).read_bytes()[:50_000])
    code, out, error = Command(tmp_path, "run", scans / catalogue.name, "--out", tmp_path / "out").finish()
    assert code == 1 and f"{name}: not a readable image" in error and "buildings in 4 editions" in out
    assert len(gpd.read_parquet(tmp_path / "out/buildings")) > 0.8 * len(gpd.read_parquet(finished / "buildings"))


def test_each_model_actor_is_pinned_to_its_own_gpu(tmp_path):
    script = """
import os, pathlib, sys
from flows.embedded_ray import embedded_ray

with embedded_ray():
    from flows.pool import start_pools
    from pipeline.run.plan import Unit

    def note_gpu(record):
        record.write_text(os.environ["CUDA_VISIBLE_DEVICES"])

    _, models = start_pools(workers=None, most_units=9)
    assert not any(error for _, error in models.run([Unit(n, pathlib.Path(sys.argv[1], n), note_gpu) for n in "ab"]))
"""
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    environment["RAY_OVERRIDE_RESOURCES"] = json.dumps({"GPU": 2})
    subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, check=True, timeout=200)
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["0", "1"]


def test_the_actors_run_a_building_model_and_a_layer_model_as_one_process_does(marshland, marsh_model, tmp_path):
    catalogue = marshland.write(tmp_path / "scans")
    flags = "--model", STARTER, "--model", marsh_model, "--chunk", 256
    code, out, error = Command(tmp_path, "run", catalogue, "--out", "out", *flags).finish()
    assert code == 0 and "Layer: out/layers/marsh" in out, error
    run_serially(catalogue, tmp_path / "serial", model=marsh_model)
    ours, theirs = (gpd.read_parquet(tmp_path / name / "layers/marsh").dissolve("year") for name in ("out", "serial"))
    assert (
        list(ours.index) == list(marshland.years) and (ours.symmetric_difference(theirs).area < 0.02 * ours.area).all()
    )
