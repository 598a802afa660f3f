"""Make a deployment's runs in this process's children, until told to stop."""

import asyncio
import contextlib
import signal
import tempfile
import threading
import time

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner

from flows.progress import say
from flows.schedule.deployment import deploy

_POLL_S = 5
_RECONNECT_S = 30


def serve(deployment: RunnerDeployment) -> None:
    """A run at work is cancelled at the end, and the schedule is paused, so that no runs queue up for nobody."""
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    # Prefect imports a flow from the working folder first, where a user may keep a flows.py.
    with tempfile.TemporaryDirectory(prefix="mapstrata-") as empty, contextlib.chdir(empty):
        thread = threading.Thread(target=_keep_running, args=(deployment, stop))
        thread.start()
        try:
            while thread.is_alive():
                time.sleep(0.2)  # A join that Ctrl-C interrupts takes the thread for ended.
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The runner kills a run that takes over 30 s to end.
            stop.set()
            thread.join()
            with contextlib.suppress(httpx.HTTPError), get_client(sync_client=True) as client:
                if stored := _still_ours(deployment):
                    client.pause_deployment(stored.id)


def _keep_running(deployment: RunnerDeployment, stop: threading.Event) -> None:
    # Children inherit this. Ctrl-C then reaches a run once, as a cancellation, and cannot cut its clean-up short.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    lost = False
    while not stop.is_set():
        try:
            if lost:
                deploy(deployment)
                say("The Prefect server is back.")
            asyncio.run(_run(deployment, stop))
        except Exception:  # The runner has printed the cause.
            lost = True
            say("Lost the Prefect server. Trying again.")
            stop.wait(_RECONNECT_S)


async def _run(deployment: RunnerDeployment, stop: threading.Event) -> None:
    # With no limit here, a run that falls due during another is cancelled by the server and does not wait.
    runner = Runner(query_seconds=_POLL_S, prefetch_seconds=0, limit=None, pause_on_shutdown=False)
    await runner.aadd_deployment(deployment)
    running = asyncio.create_task(runner.start())
    while not running.done() and not await asyncio.to_thread(stop.wait, _POLL_S):
        with contextlib.suppress(httpx.HTTPError):  # The runner bears a short outage, and ends on a long one.
            if not await asyncio.to_thread(_still_ours, deployment):
                say("The schedule was removed, or given to a work pool.")
                stop.set()
    while not (running.done() or runner.started):
        await asyncio.sleep(0.05)
    if not running.done():
        await runner.astop()
    await running


def _still_ours(deployment: RunnerDeployment) -> DeploymentResponse | None:
    with contextlib.suppress(ObjectNotFound), get_client(sync_client=True) as client:
        stored = client.read_deployment_by_name(deployment.full_name)
        return None if stored.work_pool_name else stored
    return None
