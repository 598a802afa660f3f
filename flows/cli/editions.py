from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import BoxOption, RunArgument


def editions(
    out: RunArgument,
    to: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    bbox: BoxOption = None,
) -> None:
    """Write a run's aligned maps as GeoTIFFs, with an empty GeoPackage to draw labels in."""
    from pipeline.labels.editions import write_editions

    for path in write_editions(out, to, bbox):
        print(path)
