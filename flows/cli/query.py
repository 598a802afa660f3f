import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from flows.cli.options import BoxOption, RunArgument


def query(
    out: RunArgument,
    point: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LON LAT", help="Only buildings on this point, in WGS 84 degrees."),
    ] = None,
    bbox: BoxOption = None,
    built_between: Annotated[
        tuple[int, int] | None, typer.Option(metavar="A B", help="Shown absent in A or later, and then seen by B.")
    ] = None,
    standing_in: Annotated[
        int | None, typer.Option(metavar="YEAR", help="Seen in this year, or both before and after it.")
    ] = None,
    form: Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to print the rows.")] = "table",
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .csv, .json, .geojson, .gpkg or .parquet file instead.")
    ] = None,
) -> None:
    """List the buildings that meet every condition given."""
    from pipeline.errors import BadSettings
    from pipeline.run.folder import RunFolder
    from pipeline.tables import export
    from pipeline.tables import query as tables

    folder = RunFolder(out)
    if to and folder.owns(to):
        raise BadSettings(f"{to}: this is one of the run's own files. Choose another --to.")
    if to and form != "table" and to.suffix.lower().lstrip(".") not in (form, f"geo{form}"):
        raise BadSettings(f"{to}: its ending chooses the format, and is not .{form}. Leave out --format.")
    found = tables.query(out, point=point, bbox=bbox, built_between=built_between, standing_in=standing_in)
    if to:
        export.save(found, to)
    else:
        sys.stdout.write(export.as_text(found, form))
    print(f"{len(found):,} building{'s' * (len(found) != 1)}" + (f" written to {to}" if to else ""), file=sys.stderr)
    if not folder.is_finished("stitch"):
        print("These are the tables of an earlier run. The latest one is not finished.", file=sys.stderr)
    if count := folder.manifest.read_json().get("missing_chunks"):
        print(f"The tables lack the ground of {count:,} failed chunks: {folder.path / 'missing'}", file=sys.stderr)
