"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from model_core.card import SEGMENTERS

# Text, since a `Path` would make one slash of the two in an address.
RunArgument = Annotated[str, typer.Argument(metavar="OUT", help="A run's folder, on a disk or at s3://BUCKET/FOLDER.")]
CatalogueArgument = Annotated[str, typer.Argument(help="A CSV with the columns path and year, on a disk or on S3.")]
ModelsOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A model folder; repeat it for layers. Default for buildings: the starter."),
]
WorkersOption = Annotated[int | None, typer.Option(metavar="N", help="Default: one for each GPU, or else each core.")]
ChunkOption = Annotated[
    int | None, typer.Option(metavar="PX", help="Side of a unit of work. Default: 2048, less for coarse scans.")
]
CrsOption = Annotated[str | None, typer.Option(help="The grid's CRS. Default: the sheets' own, or UTM.")]
ResolutionOption = Annotated[float | None, typer.Option(metavar="METRES", help="Default: the finest sheet's.")]
RayAddressOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on an existing Ray cluster: auto, or its head's HOST:PORT.")
]
GpusOption = Annotated[int | None, typer.Option(metavar="N", help="Ask the cluster's autoscaler for so many GPUs.")]
DeadlineOption = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="A unit that takes longer is hung. Default: 900, or by its size."),
]
ConfigOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file with any of these settings.")]
BoxOption = Annotated[
    tuple[float, float, float, float] | None,
    typer.Option(metavar="W S E N", help="Only what touches this box, in WGS 84 degrees."),
]
DatasetArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATASET", help="A folder of images/ and labels/, or MapSAM's; or a run, with corrections or --labels."
    ),
]
ValueOption = Annotated[
    str | None,
    typer.Option(metavar="CLASS", help="The class to pick: a mask's value or '#rrggbb', or a GIS file's class."),
]
DpiOption = Annotated[float | None, typer.Option(metavar="N", help="The resolution at which the images were scanned.")]
LabelsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Polygons drawn over the run: GeoPackage, GeoJSON, Shapefile or GeoParquet."),
]
AreasOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The ground that was labelled. Default: the labels' layer 'areas'.")
]
BufferOption = Annotated[
    float | None, typer.Option(metavar="METRES", help="Widen lines and points by this on each side.")
]
NewModelOption = Annotated[
    Path, typer.Option(metavar="MODEL", help="A new folder, or an interrupted training to resume.")
]
LayerOption = Annotated[str | None, typer.Option(metavar="NAME", help="Learn this layer. Default: buildings.")]
SegmenterOption = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"A layer's network: {', '.join(SEGMENTERS)}. Default: the first.")
]
MinutesOption = Annotated[float, typer.Option(metavar="N", help="The command ends within this time.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32, metavar="N", help="Seeds the split and the training.")]
StepsOption = Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after so many, to be repeatable.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace the model in --out.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
