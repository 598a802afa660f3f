from typing import Annotated

import typer

from flows.cli.options import (
    BoxOption,
    ChunkOption,
    ConfigOption,
    CrsOption,
    DeadlineOption,
    GpusOption,
    ModelsOption,
    RayAddressOption,
    ResolutionOption,
    WorkersOption,
)
from pipeline.errors import BadSettings


def schedule(
    out: Annotated[str, typer.Option("--out", metavar="OUT", help="The run to keep up to date. It has one schedule.")],
    catalogue: Annotated[
        str | None, typer.Argument(metavar="CATALOGUE", help="A CSV of scans, which every run reads anew.")
    ] = None,
    cron: Annotated[str | None, typer.Option(metavar="EXPR", help="When to run: '0 3 * * *' is daily at 3:00.")] = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The cron's zone, such as Europe/Zurich.")] = "UTC",
    work_pool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Leave the runs to this Prefect work pool, and exit.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=65535, help="For the command's own Prefect server. Default: a free one."),
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Delete OUT's schedule from the Prefect server.")] = False,
    model: ModelsOption = None,
    workers: WorkersOption = None,
    chunk: ChunkOption = None,
    bbox: BoxOption = None,
    crs: CrsOption = None,
    resolution: ResolutionOption = None,
    ray_address: RayAddressOption = None,
    gpus: GpusOption = None,
    deadline: DeadlineOption = None,
    config: ConfigOption = None,
) -> None:
    """Repeat a run on a cron schedule, so that it takes up new sheets."""
    from flows.schedule.command import remove_schedule, start_schedule
    from flows.schedule.timetable import Timetable
    from pipeline.run.settings import read_settings

    if remove:
        remove_schedule(out)
        return
    if catalogue is None or cron is None:
        raise BadSettings("a schedule needs a CATALOGUE and --cron, such as --cron '0 3 * * *' for daily at 3:00.")
    settings = read_settings(
        config,
        model=model or None,
        workers=workers,
        chunk=chunk,
        bbox=bbox,
        crs=crs,
        resolution=resolution,
        ray_address=ray_address,
        gpus=gpus,
        deadline=deadline,
    )
    start_schedule(catalogue, out, settings, Timetable(cron, timezone), work_pool=work_pool, port=port)
