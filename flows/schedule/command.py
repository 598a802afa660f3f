"""Start and remove schedules. Prefect reads its settings on import, so it is imported once the server is chosen."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from flows.embedded_prefect import QUIET, check_server
from flows.progress import say
from flows.schedule.server import OwnServer, configured_server
from flows.schedule.timetable import Timetable
from pipeline.catalogue.secrets import public, without_secrets
from pipeline.errors import BadSettings
from pipeline.run.job import check_job
from pipeline.run.settings import Settings


def start_schedule(
    catalogue: str, out: str, settings: Settings, timetable: Timetable, *, work_pool: str | None, port: int | None
) -> None:
    """Returns at once if a work pool takes the runs, and otherwise when it is told to stop."""
    parameters = flow_parameters(catalogue, out, settings)
    check_job(catalogue, out, settings)
    os.environ.update(QUIET)
    url = configured_server()
    if work_pool and not url:
        raise BadSettings("--work-pool: no Prefect server is configured. Set PREFECT_API_URL to the pool's server.")
    if port and url:
        raise BadSettings(f"--port: the Prefect server at {public(url)} is used. Leave out --port.")
    with ExitStack() as stack:
        own = None if url else OwnServer(stack, port)
        timetable.next_run()  # A bad cron is refused before a server starts.
        if own:
            own.start()
        else:
            check_server()
        from flows.schedule.deployment import deploy, describe
        from flows.schedule.serve import serve

        deployment = describe(parameters, timetable, work_pool)
        deploy(deployment)
        first = f"{timetable.next_run():%Y-%m-%d %H:%M:%S} {timetable.timezone}"
        print(f"Scheduled {deployment.full_name}. The next run is at {first}.")
        print(own.directions() if own else f"Prefect server: {public(url)}", flush=True)
        if work_pool:
            say(f"A worker of the pool {work_pool} makes the runs. `mapstrata schedule --remove --out OUT` ends them.")
        else:
            say("Runs are made for as long as this command lives. Ctrl-C stops it.")
            serve(deployment)


def remove_schedule(out: str) -> None:
    os.environ.update(QUIET)
    if not configured_server():
        raise BadSettings(
            "--remove: no Prefect server is configured. Set PREFECT_API_URL, or stop the command that serves the "
            "schedule."
        )
    check_server()
    from flows.schedule.deployment import remove

    print(f"Removed {remove(_anchored(out))}. The run's results are kept.")


def flow_parameters(catalogue: str, out: str, settings: Settings) -> dict[str, Any]:
    """What the server stores and shows. Runs start in another folder, so every path is absolute."""
    settings = settings.model_copy(update={"model": tuple(folder.absolute() for folder in settings.model)})
    chosen = settings.model_dump(mode="json", exclude_defaults=True)
    for text in (catalogue, out, *map(str, chosen.values())):
        if "://" in text and without_secrets(text) != text:
            raise BadSettings(
                f"{public(text)}: the address holds a password or a query, which Prefect would store and show. "
                "Give credentials in the environment."
            )
    return {"catalogue": _anchored(catalogue, follow_links=False), "out": _anchored(out), "settings": chosen}


def _anchored(location: str, *, follow_links: bool = True) -> str:
    """One OUT has one spelling. A link to a catalogue stays a link, so that it can be pointed at a newer one."""
    if "://" in location:
        return location.rstrip("/")
    return str(Path(location).resolve() if follow_links else Path(location).absolute())
