from typing import Annotated

import typer

from flows.cli.options import (
    CatalogueArgument,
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


def run(
    catalogue: CatalogueArgument,
    out: Annotated[str, typer.Option(metavar="OUT", help="A folder or s3:// address: new, or a run to go on with.")],
    model: ModelsOption = None,
    workers: WorkersOption = None,
    chunk: ChunkOption = None,
    bbox: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="W S E N", help="Work only on this box, in WGS 84 degrees. Results outside it are kept."),
    ] = None,
    crs: CrsOption = None,
    resolution: ResolutionOption = None,
    ray_address: RayAddressOption = None,
    gpus: GpusOption = None,
    deadline: DeadlineOption = None,
    drop_sheets: Annotated[
        bool, typer.Option("--drop-sheets", help="Drop the sheets that the catalogue no longer lists, however many.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Find, link and date the buildings on every sheet of a catalogue."""
    from flows.archive_run import run_archive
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
        ray_address=ray_address,
        gpus=gpus,
        deadline=deadline,
        drop_sheets=drop_sheets or None,
    )
    run_archive(catalogue, out, settings)
