"""A real Ray cluster of several nodes with logical GPUs, and a real S3 server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.rig.cluster import actors_under, running_cluster
from flows.seats import cpu_seats, gpu_seats
from model_core.metrics import tally
from pipeline.run.folder import RunFolder
from pipeline.synthetic_archive import YEARS, found_labels
from pipeline.tables.query import query
from tests.flows.watched import Command


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    program = [sys.executable, Path(__file__).with_name("pool_trials.py"), folder := tmp_path_factory.mktemp("pool")]
    subprocess.run(program, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}, check=True, timeout=300)
    return json.loads((folder / "found.json").read_text())


def test_each_gpu_of_each_node_that_joins_gets_an_actor_that_does_not_wait_for_reading(trials):
    assert {gpu for gpu, _ in trials["gpus"]} >= {"a0", "a1"} and trials["survivors"][-1] == "b0"
    assert np.median(np.diff(sorted(started for gpu, started in trials["gpus"] if gpu == "a0"))) < 0.15


def test_an_autoscaler_sees_demand_for_the_gpus_that_were_asked_for(trials):
    assert trials["demand"] == 3


def test_a_call_gets_three_tries_after_errors_deaths_and_hangs(trials):
    assert {name: count for name, (_, count) in trials["tries"].items()} == {
        name: len(name) for name in trials["tries"]
    }
    assert trials["tries"]["eee"][0].startswith("ValueError: failed with *** (last on node ")
    assert trials["tries"]["kko"][0] == "4"  # Twice killed, it is taken to be short of memory.


def test_neither_a_lost_node_nor_a_call_that_kills_its_actor_takes_others_along(trials):
    assert len(trials["survivors"]) == 20 and "its worker died" in trials["poison"] and trials["left"] == 0


def test_a_broken_node_costs_no_call_its_tries(trials):
    assert trials["spared"] == ["None"] * 15


@pytest.mark.parametrize("workers", [None, 1, 3, 7, 40])
def test_the_seats_fit_their_nodes(workers):
    nodes = {"head": {}, "a": {"CPU": 16, "GPU": 4, "memory": 2e10}, "b": {"CPU": 2, "GPU": 1, "memory": 1e9}}
    for seats, usual in ((cpu_seats(nodes, workers), 7), (gpu_seats(nodes, workers), 5)):
        assert len({seat.key for seat in seats}) == (workers or usual)
        for node in "ab":
            assert sum(seat.cpus for seat in seats if seat.node == node) <= nodes[node]["CPU"]
            assert sum(seat.gpus for seat in seats if seat.node == node) <= nodes[node]["GPU"]


def test_a_run_on_a_cluster_and_s3_outlasts_a_node_and_errors(catalogue, finished, bucket, store, tmp_path):
    with running_cluster(**store.environment) as cluster:
        doomed, _ = cluster.add(gpus=1), cluster.add(gpus=1)
        flags = "--chunk", 256, "--ray-address", cluster.address

        # This folder is another one in each process, as a disk is that the nodes do not share.
        command = Command(
            tmp_path, "run", catalogue, "--out", "/proc/self/cwd/own", *flags, environment=cluster.environment
        )
        code, _, error = command.finish()
        assert code == 2 and "cannot see /proc/self/cwd/own" in error and not (tmp_path / "own").exists()

        command = Command(tmp_path, "run", catalogue, "--out", bucket, *flags, environment=cluster.environment)
        command.watch(until=lambda: RunFolder(bucket).records("segment") and actors_under(doomed))
        cluster.kill(doomed)
        store.fail(0.02)
        code, out, error = command.finish()
        store.fail(0)
        assert code == 0 and out.splitlines()[1].startswith(f"Tables: {bucket}/buildings") and not cluster.actors(), (
            error
        )

    manifest = RunFolder(bucket).manifest.read_json()
    for table in ("buildings", "observations"):
        (part,) = manifest["tables"][table]
        assert (bucket / part).read() == (bucket / table / "part-0.parquet").read()
        (tmp_path / table).write_bytes((bucket / part).read())
    score = tally(*(found_labels(folder, YEARS, (512, 512)) for folder in (tmp_path, finished)))
    assert score.dated == score.predicted == score.true == len(query(bucket))
    assert not any(b"for-trials" in (bucket / name).read() for name in bucket.walk() if "safetensors" not in name)


@pytest.mark.parametrize("address", ["127.0.0.1:9", "ray://head:10001", "head"])
def test_an_address_with_no_cluster_is_refused_at_once(mapstrata, catalogue, finished, tmp_path, address):
    code, _, error = mapstrata("run", catalogue, "--out", tmp_path / "out", "--ray-address", address)
    assert code == 2 and "Error: --ray-address" in error and not (tmp_path / "out").exists()
