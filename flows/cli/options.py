"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunArgument = Annotated[Path, typer.Argument(metavar="OUT", help="A run's folder.")]
BoxOption = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(metavar="W S E N", help="Only buildings that touch this box, in WGS 84 degrees."),
]
