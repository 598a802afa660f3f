"""A Ray of our own, on loopback, that contacts nobody and ends with the command."""

import contextlib
import logging
import os
import secrets
import site
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flows.gpus import keep_usable_gpus
from flows.janitor import private_folder

_OBJECT_STORE_BYTES = 128 * 2**20  # Pixels go through the cube, never through Ray.

ON_LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this is what keeps Ray on loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_local_fs_capacity_threshold": "1",  # Nothing spills, so a nearly full /tmp is no concern.
    "RAY_worker_niceness": "0",  # At Ray's default of 15, any other busy program starves the run.
    "PYTHONSAFEPATH": "1",
}


@contextlib.contextmanager
def private_home() -> Iterator[str]:
    """A home and working folder for Ray."""
    with private_folder() as home:
        # A head node asks cloud metadata addresses where it is, even with usage statistics off,
        # unless its home folder has this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield home


@contextlib.contextmanager
def embedded_ray() -> Iterator[None]:
    """Enter this before `ray` is imported, which reads its environment once."""
    os.environ.update(ON_LOOPBACK)
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    import ray

    # The autoscaler, the log relay and the dashboard's head each take half a second to start, and would do nothing.
    for idler in ("start_monitor", "start_log_monitor", "start_api_server"):
        setattr(ray._private.node.Node, idler, lambda *_, **__: None)
    user_home, gpus = str(Path.home()), keep_usable_gpus()
    with private_home() as home:
        try:
            os.environ["HOME"] = home
            try:
                # Workers import from the driver's working folder, where a user may keep a pipeline.py.
                with contextlib.chdir(home):
                    ray.init(
                        address="local",
                        num_gpus=gpus,
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.CRITICAL,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        _temp_dir=home,
                    )
            finally:
                os.environ["HOME"] = user_home
            yield
            # All work has ended, so the second that Ray would give its processes to wind down is wasted.
            with contextlib.suppress(AttributeError):
                node: Any = ray._private.worker._global_node
                kill = node.kill_all_processes
                node.kill_all_processes = lambda **given: kill(**given | {"allow_graceful": False})
        finally:
            ray.shutdown(wait_for_processes=True)
