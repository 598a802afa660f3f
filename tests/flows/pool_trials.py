"""Run as a program, since a process can join Ray only once: trials of the pool on a real cluster."""

import json
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.rig.cluster import running_cluster
from flows.cluster import joined_cluster
from model_core.batches import batch_size
from pipeline.errors import WorkFailed
from pipeline.run.settings import Settings
from pipeline.segment import models


def tried(log, outcomes):
    """Notes each try, and then does as that try's letter says."""
    with log.open("a") as file:
        file.write("x")
    outcome = outcomes[len(log.read_text()) - 1]
    if outcome == "k":
        os.kill(os.getpid(), signal.SIGKILL)
    if outcome == "h":
        os.kill(os.getpid(), signal.SIGSTOP)
    if outcome == "e":
        raise ValueError(f"failed with {os.environ['AWS_SECRET_ACCESS_KEY']}")
    time.sleep(0.3)
    return batch_size(8)


def on_gpu():
    """Reads for as long as it computes."""
    time.sleep(0.1)
    with models._TURN:
        started = time.time()
        time.sleep(0.1)
        return os.environ["NODE"] + os.environ["CUDA_VISIBLE_DEVICES"], started


def not_on_b():
    if os.environ["NODE"] == "b":
        raise WorkFailed("this node is broken")
    time.sleep(0.2)


def gpus_demanded():
    """What an autoscaler would see."""
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    requests = get_cluster_resource_state(ray._private.worker.global_worker.gcs_client).pending_resource_requests
    return sum(own.count * own.request.resources_bundle.get("GPU", 0) for own in requests)


def ended(future):
    return str(future.exception() or future.result())


def main(folder):
    with running_cluster(AWS_SECRET_ACCESS_KEY="hunter2hunter2") as cluster:
        os.environ.update(cluster.environment)
        with joined_cluster(cluster.address):
            from flows import pool

            pool.PAUSES_S = (0.1, 0.1)
            with pool.Pool(Settings(ray_address="auto", gpus=3), lambda: True, None, (None, None)).working() as own:
                found = {}
                calls = [own.start(on_gpu, needs_model=True) for _ in range(90)]  # No node is there yet.
                time.sleep(4)
                found["demand"] = gpus_demanded()
                first = cluster.add(cpus=2, gpus=2, NODE="a")
                calls[0].result()
                cluster.add(gpus=1, NODE="b")
                calls += [own.start(on_gpu, needs_model=True) for _ in range(60)]
                found["gpus"] = [call.result() for call in calls]
                cases = {name: partial(tried, folder / name, name) for name in ("eo", "eee", "ko", "kko", "ho")}
                started = {name: own.start(case, deadline_s=4) for name, case in cases.items()}
                found["tries"] = {
                    name: (ended(call), len((folder / name).read_text())) for name, call in started.items()
                }
                calls = [own.start(on_gpu, needs_model=True) for _ in range(20)]
                calls[0].result()
                cluster.kill(first)
                poison = own.start(partial(tried, folder / "poison", "kkkk"), needs_model=True)
                found["survivors"], found["poison"] = [call.result()[0] for call in calls], ended(poison)
                cluster.add(gpus=1, NODE="c")
                time.sleep(2)
                found["spared"] = [ended(call) for call in [own.start(not_on_b, needs_model=True) for _ in range(15)]]
        time.sleep(2)
        (folder / "found.json").write_text(json.dumps(found | {"left": len(cluster.actors())}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
