import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import AreasOption, BufferOption, DatasetArgument, DpiOption, LabelsOption, ValueOption


def train(
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new folder, or an interrupted training to resume.")],
    layer: Annotated[str | None, typer.Option(metavar="NAME", help="Learn this layer, and not buildings.")] = None,
    value: ValueOption = None,
    minutes: Annotated[float, typer.Option(metavar="N", help="The command ends within this time.")] = 10,
    labels: LabelsOption = None,
    areas: AreasOption = None,
    buffer: BufferOption = None,
    dpi: DpiOption = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A model to refine.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, metavar="N", help="Seeds the split and the training.")] = 0,
    steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after so many, to be repeatable.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model in --out.")] = False,
) -> None:
    """Learn a map series' buildings, or a layer such as roads, from a few labelled tiles."""
    started = time.monotonic()
    from flows.progress import show_log
    from model_core.card import PICTURE_FILE
    from pipeline import learning
    from pipeline.labels.source import Source

    show_log()
    source = Source(dataset, value=value, dpi=dpi, labels=labels, areas=areas, buffer=buffer)
    card = learning.train(
        source,
        out,
        layer=layer,
        model=model,
        minutes=minutes,
        steps=steps,
        seed=seed,
        overwrite=overwrite,
        started=started,
    )
    from model_core.evaluation import summary

    if not card.training["kept_step"]:
        print("Training made validation worse, so the model is as it began. Check the labels, or give more --minutes.")
    print(f"Validation: {summary(card.training['scores'])}. Picture: {out / PICTURE_FILE}")
    print(f"Use it with: mapstrata run CATALOGUE --out OUT --model {shlex.quote(str(out))}")
