import time
from pathlib import Path
from typing import Annotated

import typer

from flows.cli.options import (
    BufferOption,
    CatalogueArgument,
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


def adapt(
    catalogue: CatalogueArgument,
    vectors: Annotated[
        Path, typer.Option(metavar="FILE", help="Today's features: GeoPackage, GeoJSON, Shapefile or GeoParquet.")
    ],
    out: NewModelOption,
    contemporary: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The catalogue's edition that shows what the vectors do.")
    ] = None,
    layer: LayerOption = None,
    buffer: BufferOption = None,
    value: ValueOption = None,
    minutes: MinutesOption = 15,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="print, overlay, cut, cyclegan, pix2pix or none. Default: the best that fits."
        ),
    ] = None,
    segmenter: SegmenterOption = None,
    keep: Annotated[bool, typer.Option(help="Make a translator keep the ink of the features.")] = True,
    seed: SeedOption = 0,
    steps: StepsOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Learn a map series' buildings, or a layer, from today's vector data and no labels."""
    started = time.monotonic()
    from flows.progress import show_log
    from model_core.card import PAIRS_FILE
    from pipeline.adaptation.adapt import adapt

    show_log()
    card = adapt(
        catalogue,
        vectors,
        out,
        contemporary=contemporary,
        layer=layer,
        buffer=buffer,
        value=value,
        method=method,
        segmenter=segmenter,
        keep=keep,
        minutes=minutes,
        steps=steps,
        seed=seed,
        overwrite=overwrite,
        started=started,
    )
    from model_core.evaluation import summary

    print(f"Method: {card.training['data']['method']}. Check its training pairs in {out / PAIRS_FILE}")
    print(f"On some of the pairs, which says little of the old maps: {summary(card.training['scores'])}")
    print(advice(card, out, catalogue, steps))
