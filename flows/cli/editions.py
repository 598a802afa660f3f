from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import RunArgument


def editions(
    out: RunArgument,
    to: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    bbox: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(metavar="W S E N", help="Only this box, in WGS 84 degrees."),
    ] = None,
) -> None:
    """Write a run's aligned maps as GeoTIFFs, with an empty GeoPackage to draw labels in."""
    from pipeline.cube.editions import write_editions

    for path in write_editions(out, to, bbox):
        print(path)
