from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import (
    BoxOption,
    CatalogueArgument,
    ChunkOption,
    ConfigOption,
    CrsOption,
    ModelsOption,
    ResolutionOption,
    WorkersOption,
)


def run(
    catalogue: CatalogueArgument,
    out: Annotated[Path, typer.Option(metavar="OUT", help="A new folder, or an earlier run to resume or extend.")],
    model: ModelsOption = None,
    workers: WorkersOption = None,
    chunk: ChunkOption = None,
    bbox: BoxOption = None,
    crs: CrsOption = None,
    resolution: ResolutionOption = None,
    config: ConfigOption = None,
) -> None:
    """Find, link and date the buildings on every sheet of a catalogue."""
    from flows.local_run import refuse_failed_scans, run_locally
    from flows.progress import show_log
    from pipeline.run.settings import read_settings

    show_log()
    settings = read_settings(
        config, model=model or None, workers=workers, chunk=chunk, bbox=bbox, crs=crs, resolution=resolution
    )
    print(run_locally(catalogue, out, settings))
    refuse_failed_scans(out)
