"""Make a deployment's runs in this process's children, until told to stop."""

import asyncio
import contextlib
import signal
import tempfile
import threading
from uuid import UUID

import httpx
from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner

from flows.progress import say

_POLL_S = 5


def serve(deployment: RunnerDeployment, deployment_id: UUID) -> None:
    """A run at work is cancelled at the end, and the schedule is paused, so that no runs queue up for nobody."""
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    # Prefect imports a flow from the working folder first, where a user may keep a flows.py.
    with tempfile.TemporaryDirectory(prefix="mapstrata-") as empty, contextlib.chdir(empty):
        thread = threading.Thread(target=_keep_running, args=(deployment, deployment_id, stop))
        thread.start()
        try:
            while thread.is_alive() and not stop.wait(0.2):
                pass
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The runner kills a run that takes over 30 s to end.
            stop.set()
            thread.join()
            with (
                contextlib.suppress(httpx.HTTPError, ObjectNotFound, RuntimeError),
                get_client(sync_client=True) as client,
            ):
                client.pause_deployment(deployment_id)


def _keep_running(deployment: RunnerDeployment, deployment_id: UUID, stop: threading.Event) -> None:
    # Children inherit this. Ctrl-C then reaches a run once, as a cancellation, and cannot cut its clean-up short.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    while not stop.is_set():
        try:
            asyncio.run(_run(deployment, deployment_id, stop))
        except Exception as error:
            say(f"Lost the Prefect server ({type(error).__name__}). Trying again.")
            stop.wait(6 * _POLL_S)


async def _run(deployment: RunnerDeployment, deployment_id: UUID, stop: threading.Event) -> None:
    # With no limit here, a run that falls due during another is cancelled by the server and does not wait.
    runner = Runner(query_seconds=_POLL_S, prefetch_seconds=0, limit=None, pause_on_shutdown=False)
    await runner.aadd_deployment(deployment)
    running = asyncio.create_task(runner.start())
    async with get_client() as client:
        while not running.done() and not await asyncio.to_thread(stop.wait, _POLL_S):
            try:
                await client.read_deployment(deployment_id)
            except ObjectNotFound:
                say("The schedule was removed.")
                stop.set()
            except httpx.HTTPError:
                pass  # The runner bears a short outage, and ends on a long one.
    while not (running.done() or runner.started):
        await asyncio.sleep(0.05)
    if not running.done():
        await runner.astop()
    await running
