import shlex
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import NewModelOption
from pipeline.errors import BadSettings


def train_starter(
    out: NewModelOption,
    sheets: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Real scans to learn from as well.")] = None,
    effort: Annotated[float, typer.Option(min=0, max=1000, help="Multiplies the number of training steps.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the maps and the weights.")] = 0,
    mapsam2: Annotated[bool, typer.Option("--mapsam2", help="Train the detector and tracker instead.")] = False,
    linker: Annotated[
        bool, typer.Option("--linker", help="Train the linker, which all models share, instead.")
    ] = False,
) -> None:
    """Train the starter model again, with no labels."""
    from flows.progress import show_log
    from pipeline.labels.real_sheets import read_real_sheets

    show_log()
    if mapsam2 + linker + bool(sheets) > 1:
        raise BadSettings("--sheets, --mapsam2 and --linker: each is for another network. Give one of them at most.")
    if linker:
        from model_core.training.linker import train_linker

        print(f"Weights: {train_linker(out, effort=effort, seed=seed)}")
        return
    real = read_real_sheets(sheets) if sheets else []
    if mapsam2:
        from model_core.training.mapsam2 import train_mapsam2

        train_mapsam2(out, effort=effort, seed=seed)
    else:
        from model_core.training import starter

        starter.train_starter(out, real, effort=effort, seed=seed)
    print(f"Model: {out}. Use it with: mapstrata run CATALOGUE --out OUT --model {shlex.quote(str(out))}")
