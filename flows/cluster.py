"""Joining an existing Ray cluster, and making sure that its nodes can do this run's work."""

import contextlib
import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from concurrent.futures import wait
from importlib.metadata import version
from textwrap import shorten
from typing import Any
from uuid import uuid4

from flows.worker import Fitness, can_read
from pipeline.errors import BadSettings
from pipeline.run.folder import BEACON
from pipeline.run.job import Job
from pipeline.run.workers import explained

_ANSWER_S = 60
_SCANS_CHECKED = 8


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    """Enter this before `ray` is imported, which reads its environment once."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    if address != "auto":  # Ray itself would try for many minutes.
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        except (OSError, OverflowError) as error:
            raise BadSettings(
                f"--ray-address: nothing answers at {address} ({error}). Start Ray's head there."
            ) from None
    import ray

    try:
        # Workers import from the driver's working folder, where a user may keep a pipeline.py.
        with tempfile.TemporaryDirectory(prefix="mapstrata-") as nowhere, contextlib.chdir(nowhere):
            ray.init(address=address, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:
        cause = shorten(explained(error).partition(". ")[0], 200)
        raise BadSettings(
            f"--ray-address: could not join {address} ({cause}). Run this on one of its nodes, "
            "with the same Ray and the cluster's RAY_AUTH_MODE and RAY_AUTH_TOKEN."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def checked_nodes(job: Job) -> Fitness:
    """Refuse the run if a node that would work on it cannot. Returns the check, for the nodes that join later."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    from flows.crew import lack_of

    for name in (state := job.folder.state).names():
        if name.startswith(BEACON):
            (state / name).remove()
    by_folder = list({os.path.dirname(sheet.row.source): sheet.row.location for sheet in job.sheets}.values())
    scans = list(filter(can_read, by_folder[:: len(by_folder) // _SCANS_CHECKED + 1]))
    fitness = Fitness(version("mapstrata"), state / (BEACON + uuid4().hex), scans)
    fitness.beacon.write(b"")
    examine: Any = ray.remote(num_cpus=0)(lambda own: own.lack())
    nodes = [node for node in ray.nodes() if node["Alive"] and {"CPU", "GPU"} & set(node["Resources"])]
    results = [
        examine.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(fitness)
        for node in nodes
    ]
    wait(answers := [result.future() for result in results], _ANSWER_S)
    for node, answer in zip(nodes, answers, strict=True):
        # A node that gives no answer may be on its way out. It is asked again before it gets work.
        has_answered = answer.done() and isinstance(answer.exception(), ray.exceptions.RayTaskError | None)
        if has_answered and (lack := lack_of(answer)):
            raise BadSettings(f"--ray-address: node {node['NodeManagerHostname']} {lack}")
    return fitness
