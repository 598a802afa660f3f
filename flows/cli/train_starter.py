from pathlib import Path
from typing import Annotated

import typer


def train_starter(
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new folder for the model.")],
    effort: Annotated[float, typer.Option(min=0, help="Multiplies the number of training steps.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the maps and the weights.")] = 0,
) -> None:
    """Train the starter model again, on synthetic maps alone."""
    from model_core.training import starter

    starter.train_starter(out, effort=effort, seed=seed)
    print(f"Model: {out}. Use it with: mapstrata run CATALOGUE --out OUT --model {out}")
