import time
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import (
    AreasOption,
    BufferOption,
    DatasetArgument,
    DpiOption,
    LabelsOption,
    LayerOption,
    MinutesOption,
    NewModelOption,
    OverwriteOption,
    SeedOption,
    SegmenterOption,
    StepsOption,
    ValueOption,
)
from flows.cli.trained import advice


def train(
    dataset: DatasetArgument,
    out: NewModelOption,
    layer: LayerOption = None,
    segmenter: SegmenterOption = None,
    value: ValueOption = None,
    minutes: MinutesOption = 10,
    labels: LabelsOption = None,
    areas: AreasOption = None,
    buffer: BufferOption = None,
    dpi: DpiOption = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A model to refine.")] = None,
    seed: SeedOption = 0,
    steps: StepsOption = None,
    overwrite: OverwriteOption = False,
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
        segmenter=segmenter,
        model=model,
        minutes=minutes,
        steps=steps,
        seed=seed,
        overwrite=overwrite,
        started=started,
    )
    from model_core.evaluation import summary

    print(f"Validation: {summary(card.training['scores'])}. Picture: {out / PICTURE_FILE}")
    print(advice(card, out, "CATALOGUE", steps))
