"""The flow that a schedule starts, in a new process each time. Deployments name it by its module path."""

import traceback
from datetime import UTC, datetime
from typing import Any

from prefect import Flow, flow, runtime
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelled, Completed, Failed

from flows.archive_run import run_archive
from flows.progress import say, show_log
from model_core.errors import BadInput
from pipeline.catalogue.secrets import redacted
from pipeline.errors import RunAtWork, WorkFailed
from pipeline.run.settings import read_settings


def _tell(_: Flow, run: FlowRun, state: State) -> None:
    outcome = f"{state.name}: {state.message}" if state.message else state.name
    say(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {run.name}  {outcome}")


@flow(
    name="mapstrata",
    persist_result=False,
    on_running=[_tell],
    on_completion=[_tell],
    on_failure=[_tell],
    on_crashed=[_tell],
)
def scheduled_run(catalogue: str, out: str, settings: dict[str, Any] | None = None) -> State:
    """Bring the run at `out` up to date with the catalogue. `settings` takes the keys of a `--config` file."""
    show_log()
    _cancel_backlog()
    try:
        run_archive(catalogue, out, read_settings(None, **settings or {}))
    except RunAtWork:
        say("Skipped: another run is at work.")
        return Cancelled(name="Skipped", message="Another run is at work.")
    except (BadInput, WorkFailed) as error:
        return Failed(message=redacted(str(error)))
    except Exception as error:
        if isinstance(error.__cause__, TerminationSignal):
            raise error.__cause__ from None  # Ray makes a SystemError of a cancellation that arrives in its wait.
        # Left to Prefect, it would be stored with any signed URL that it quotes.
        say(redacted(traceback.format_exc()))
        return Failed(message=redacted(f"{type(error).__name__}: {error}"))
    return Completed()


def _cancel_backlog() -> None:
    """This run reads the catalogue as it is now, so it does the work of all that the cron has missed."""
    if not (deployment_id := runtime.deployment.id):
        return
    with get_client(sync_client=True) as client:
        now, more = datetime.now(UTC), True
        while more:
            due = client.get_scheduled_flow_runs_for_deployments([deployment_id], scheduled_before=now)
            missed = [run for run in due if run.auto_scheduled]
            for run in missed:
                client.set_flow_run_state(run.id, Cancelled(name="Skipped", message="A run began since."), force=True)
            more = bool(missed)
