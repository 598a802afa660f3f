import json
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import (
    AreasOption,
    BufferOption,
    DatasetArgument,
    DpiOption,
    JsonOption,
    LabelsOption,
    ValueOption,
)
from model_core.card import STARTER


def evaluate(
    dataset: DatasetArgument,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="A model folder. Default: the starter.")] = None,
    value: ValueOption = None,
    labels: LabelsOption = None,
    areas: AreasOption = None,
    buffer: BufferOption = None,
    dpi: DpiOption = None,
    min_area: Annotated[int, typer.Option(min=0, metavar="PX", help="Leave out buildings of fewer pixels.")] = 0,
    pictures: Annotated[Path, typer.Option(metavar="FILE", help="A PNG of the worst errors.")] = Path(
        "mapstrata-errors.png"
    ),
    as_json: JsonOption = False,
) -> None:
    """Score a model against labels that it was not trained on."""
    from flows.progress import say, show_log
    from pipeline import learning
    from pipeline.labels.source import Source

    show_log()
    source = Source(dataset, value=value, dpi=dpi, labels=labels, areas=areas, buffer=buffer)
    figures = learning.evaluate(source, model or STARTER, min_area=min_area, pictures=pictures)
    from model_core.evaluation import HEADINGS

    if as_json:
        print(json.dumps(figures))
    else:
        for name, figure in figures.items():
            if figure is not None:
                shown = f"{figure:.3f}" if isinstance(figure, float) else figure
                print(f"{HEADINGS.get(name, name.replace('_', ' ')):<22}{shown:>9}")
    say(f"The worst errors: {pictures}")
