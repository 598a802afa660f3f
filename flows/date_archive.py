"""The Prefect flow. Its tasks are the stages; the run's own records decide what they redo."""

import string
import time
from contextlib import suppress
from contextvars import copy_context

from prefect import flow, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from flows.stages import ShownStages
from flows.summary import summary
from pipeline.errors import WorkFailed
from pipeline.run.folder import STAGES

_UPDATE_S = 5
_FAILURES_LISTED = 50


def run_stages(stages: ShownStages) -> None:
    """As tasks of the flow run that this is called in, if there is one, such as a scheduled run."""
    (date_archive.fn if FlowRunContext.get() else date_archive)(stages)


@flow(name="date-archive", validate_parameters=False, persist_result=False)
def date_archive(stages: ShownStages) -> None:
    try:
        for name in STAGES:
            task(name=name, cache_policy=NO_CACHE, persist_result=False)(_stage)(stages, name)
    finally:
        with suppress(Exception):  # Neither Prefect's page nor a store that is down may hide the run's own error.
            create_markdown_artifact(_page(stages), key="mapstrata-summary", description="What the run found")
    if any(stage["failed"] for stage in stages.job.folder.status()["stages"].values()):
        raise SetAside("some units failed and were set aside. The summary lists them.")


class SetAside(WorkFailed):
    """Marks the flow run as failed, although its tables are published."""


def _stage(stages: ShownStages, name: str) -> None:
    artifact, shown = None, time.monotonic()

    def show(share: float) -> None:
        nonlocal artifact, shown
        if share == 1 or time.monotonic() - shown > _UPDATE_S:
            with suppress(Exception):  # Hours of work must not end because Prefect's server is restarting.
                if artifact:
                    update_progress_artifact(artifact, round(100 * share, 1))
                else:
                    artifact = create_progress_artifact(round(100 * share, 1), description=name)
            shown = time.monotonic()

    context = copy_context()
    stages.watcher = lambda share: context.run(show, share)  # It may be called from another thread.
    getattr(stages, name)()


def _page(stages: ShownStages) -> str:
    status = stages.job.folder.status()
    lines = ["| Stage | Done | Failed | Left |", "|---|--:|--:|--:|"]
    lines += [f"| {name} | {n['done']:,} | {n['failed']:,} | {n['left']:,} |" for name, n in status["stages"].items()]
    said = summary(stages.job, stages.out).splitlines() if status["stages"]["stitch"]["done"] else []
    failures = [f"{error['stage']}, {error['unit']}: {error['error']}" for error in status["errors"][:_FAILURES_LISTED]]
    return "\n\n".join([*map(_as_text, said), "\n".join(lines), *map(_as_text, failures)])


def _as_text(line: str) -> str:
    return "".join(f"\\{mark}" if mark in string.punctuation and mark not in ",;" else mark for mark in line)
