"""A Ray cluster whose nodes are process groups on this machine. Run as a program, this is one node."""

import json
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from flows.embedded_ray import ON_LOOPBACK, private_home


class Cluster:
    """Its head has no core, so all work is done on the nodes that are added. A driver needs its `environment`."""

    def __init__(self, home: str, environment: dict[str, str]) -> None:
        self._home, self.nodes = home, list[psutil.Popen]()
        self.environment = environment | ON_LOOPBACK | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.address: str | None = None
        self.head = self.add(cpus=0)
        self.nodes.clear()

    def add(self, cpus: int = 1, gpus: int = 0, core: int | None = None, **environment: str) -> psutil.Popen:
        """`gpus` are logical: the machine needs none. `core` pins the node and all its workers."""
        options = {"num_cpus": cpus, "num_gpus": gpus, "gcs_address": self.address, "temp_dir": self._home}
        inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        node = psutil.Popen(
            [sys.executable, "-P", __file__, json.dumps(options)],
            cwd=self._home,
            env=inherited | self.environment | {"HOME": self._home} | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
            preexec_fn=None if core is None else lambda: os.sched_setaffinity(0, {core}),
        )
        self.address = node.stdout.readline().strip()
        assert self.address, "a Ray node did not start"
        self.nodes.append(node)
        return node

    def actors(self, node: psutil.Popen | None = None) -> list[psutil.Process]:
        """The processes of Mapstrata's actors."""
        return [actor for own in ([node] if node else self.nodes) for actor in actors_under(own)]

    def kill(self, node: psutil.Popen) -> None:
        """As a power cut would."""
        with suppress(psutil.Error):
            for process in [*node.children(recursive=True), node]:
                with suppress(psutil.Error):
                    process.kill()
        node.communicate()
        self.nodes = [other for other in self.nodes if other is not node]


def actors_under(parent: psutil.Process, doing: str = "") -> list[psutil.Process]:
    found = []
    with suppress(psutil.Error):
        for process in parent.children(recursive=True):
            with suppress(psutil.Error, IndexError):
                found += [process] * process.cmdline()[0].startswith(f"ray::Worker{doing}")
    return found


@contextmanager
def running_cluster(**environment: str) -> Iterator[Cluster]:
    with private_home() as home:
        cluster = Cluster(home, environment)
        try:
            yield cluster
        finally:
            for node in [*cluster.nodes, cluster.head]:
                cluster.kill(node)


def _be_a_node(options: dict) -> None:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    is_head = options["gcs_address"] is None
    ports = dict.fromkeys(("min_worker_port", "max_worker_port", "node_manager_port", "dashboard_agent_listen_port"), 0)
    quiet = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
    sizes = {"object_store_memory": 100 * 2**20, "memory": 4 * 10**9 * max(options["num_cpus"], 1)}
    node = Node(RayParams(**options, **ports, **quiet, **sizes), head=is_head, spawn_reaper=False)
    print(node.gcs_address, flush=True)
    sys.stdin.read()  # Until whoever started it has gone.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _be_a_node(json.loads(sys.argv[1]))
