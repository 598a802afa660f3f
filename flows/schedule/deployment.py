"""The Prefect deployment of a schedule. There is one for each OUT."""

import hashlib
import re
from contextlib import suppress
from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from flows.embedded_prefect import NO_TELEMETRY
from flows.schedule.flow import scheduled_run
from flows.schedule.timetable import Timetable
from pipeline.catalogue.secrets import public
from pipeline.errors import BadSettings


def deployment_name(out: str) -> str:
    """OUT's last part, in characters that Prefect allows, and a digest that tells it from its namesakes."""
    readable = re.sub(r"\W+", "-", out.rpartition("/")[2]).strip("-")[:40] or "run"
    return f"{readable}-{hashlib.sha256(out.encode()).hexdigest()[:8]}"


def describe(parameters: dict[str, Any], timetable: Timetable, work_pool: str | None) -> RunnerDeployment:
    return RunnerDeployment.from_flow(
        scheduled_run,
        name=deployment_name(parameters["out"]),
        schedule=Cron(timetable.cron, timezone=timetable.timezone),
        paused=False,
        concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
        parameters=parameters,
        work_pool_name=work_pool,
        job_variables={"env": NO_TELEMETRY} if work_pool else None,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def deploy(deployment: RunnerDeployment) -> None:
    with get_client(sync_client=True) as client:
        if pool := deployment.work_pool_name:
            pools = [found.name for found in client.read_work_pools()]
            if pool not in pools:
                raise BadSettings(
                    f"--work-pool: the server has no pool {pool!r}. "
                    + (f"Name one of {', '.join(pools)}." if pools else "`prefect work-pool create` makes one.")
                )
        else:
            with suppress(ObjectNotFound):  # An update cannot take a deployment out of its pool.
                if (earlier := client.read_deployment_by_name(deployment.full_name)).work_pool_name:
                    client.delete_deployment(earlier.id)
        try:
            deployment.apply()
        except DeploymentApplyError as error:
            raise BadSettings(f"the Prefect server refused the deployment: {error}") from error
        # A server that went down with a run forgets the slot's lease, and would keep the slot taken for ever.
        # Freeing it is safe, since a run that still lives holds OUT's lock.
        limit = client.read_deployment_by_name(deployment.full_name).global_concurrency_limit
        if limit and limit.active_slots:
            client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))


def remove(out: str) -> str:
    """Returns the deployment's name."""
    name = f"{scheduled_run.name}/{deployment_name(out)}"
    with get_client(sync_client=True) as client:
        try:
            client.delete_deployment(client.read_deployment_by_name(name).id)
        except ObjectNotFound as error:
            raise BadSettings(
                f"{public(out)}: has no schedule on this server. `prefect deployment ls` lists those that do."
            ) from error
    return name
