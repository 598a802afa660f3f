from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import BoxOption


def run(
    catalogue: Annotated[Path, typer.Argument(help="A CSV with the columns path and year.")],
    out: Annotated[Path, typer.Option(metavar="OUT", help="A new folder, or an earlier run to resume or extend.")],
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="A model folder; repeat it for layers. Default for buildings: the starter."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Default: one for each GPU, or else each core.")
    ] = None,
    chunk: Annotated[
        int | None, typer.Option(metavar="PX", help="Side of a unit of work. Default: 1024, less for coarse scans.")
    ] = None,
    bbox: BoxOption = None,
    crs: Annotated[str | None, typer.Option(help="The grid's CRS. Default: the sheets' own, or UTM.")] = None,
    resolution: Annotated[float | None, typer.Option(metavar="METRES", help="Default: the finest sheet's.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file with any of these settings.")] = None,
) -> None:
    """Find, link and date the buildings on every sheet of a catalogue."""
    from flows.local_run import run_locally
    from flows.progress import show_log
    from pipeline.run.settings import read_settings

    show_log()
    settings = read_settings(
        config,
        model=model or None,
        workers=workers,
        chunk=chunk,
        bbox=bbox,
        crs=crs,
        resolution=resolution,
    )
    print(run_locally(catalogue, out, settings))
