import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from flows.cli.options import BoxOption, RunArgument
from pipeline.errors import BadSettings
from pipeline.run.folder import RunFolder

Years = tuple[int, int] | None


def query(
    out: RunArgument,
    point: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LON LAT", help="Only buildings on this point, in WGS 84 degrees."),
    ] = None,
    bbox: BoxOption = None,
    within: Annotated[Path | None, typer.Option(metavar="FILE", help="Only what touches this file's polygons.")] = None,
    built_between: Annotated[
        Years, typer.Option(metavar="A B", help="Shown absent in A or later, then seen by B.")
    ] = None,
    gone_between: Annotated[
        Years, typer.Option(metavar="A B", help="Seen in A or later, then shown absent by B.")
    ] = None,
    standing_in: Annotated[
        int | None, typer.Option(metavar="YEAR", help="Seen in this year, or before and after; with its outline then.")
    ] = None,
    possibly: Annotated[
        bool,
        typer.Option("--possibly", help="Also what the maps leave open about those years. Adds a column, certain."),
    ] = False,
    min_confidence: Annotated[float | None, typer.Option(metavar="P", help="From 0 to 1.")] = None,
    min_built_confidence: Annotated[
        float | None, typer.Option(metavar="P", help="Only constructions that are at least this sure.")
    ] = None,
    min_gone_confidence: Annotated[
        float | None, typer.Option(metavar="P", help="Only buildings whose going is at least this sure.")
    ] = None,
    fate: Annotated[
        str | None, typer.Option(metavar="NAME", help="standing, demolished, merged, split, replaced or unknown.")
    ] = None,
    count: Annotated[
        Literal["all", "built", "gone"] | None, typer.Option(help="Count them: in all, or by interval.")
    ] = None,
    regions: Annotated[Path | None, typer.Option(metavar="FILE", help="Count them in each of its polygons.")] = None,
    layer: Annotated[str | None, typer.Option(metavar="NAME", help="Of the --within or --regions file.")] = None,
    form: Annotated[Literal["table", "csv", "json"], typer.Option("--format", help="How to print the rows.")] = "table",
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .csv, .json, .geojson, .gpkg or .parquet file instead.")
    ] = None,
) -> None:
    """List or count the buildings that meet every condition given."""
    from flows.progress import show_log
    from pipeline.tables import export
    from pipeline.tables import query as tables
    from pipeline.tables.count import count as counted

    show_log()
    if to:
        check_to(out, to)
        if form != "table" and to.suffix.lower().lstrip(".") not in (form, f"geo{form}"):
            raise BadSettings(f"{to}: its ending chooses the format, and is not .{form}. Leave out --format.")
        if to.resolve() in [own.resolve() for own in (within, regions) if own]:
            raise BadSettings(f"{to}: this holds the polygons that you gave. Choose another --to.")
    conditions: dict[str, Any] = {"point": point, "bbox": bbox, "within": within, "min_confidence": min_confidence}
    conditions |= {"min_built_confidence": min_built_confidence, "min_gone_confidence": min_gone_confidence}
    conditions |= {"layer": layer, "fate": fate and fate.lower()}
    conditions |= {"built_between": built_between, "gone_between": gone_between, "standing_in": standing_in}
    if count or regions:
        found, name, as_list = (
            counted(out, count or "all", regions, possibly=possibly, **conditions),
            "row",
            export.without_shapes,
        )
    else:
        found, name, as_list = tables.query(out, possibly=possibly, **conditions), "building", export.listed
    if to:
        export.save(found, to, "buildings" if name == "building" else "counts", as_list)
    else:
        sys.stdout.write(export.as_text(as_list(found), form))
    print(f"{len(found):,} {name}{'s' * (len(found) != 1)}" + (f" written to {to}" if to else ""), file=sys.stderr)
    warn_if_partial(out)


def check_to(out: str, to: Path) -> None:
    from pipeline.tables.export import check_destination

    if to.parts[0].endswith(":") if to.parts else False:
        raise BadSettings("--to: takes a file on this machine, not an address. Write it here, and upload it.")
    if RunFolder(out).owns(to):
        raise BadSettings(f"{to}: this is one of the run's own files. Choose another --to.")
    check_destination(to)


def warn_if_partial(out: str) -> None:
    if not (folder := RunFolder(out)).is_finished("stitch"):
        print("These are the tables of an earlier run. The latest one is not finished.", file=sys.stderr)
    if count := folder.provenance().get("missing_chunks"):
        print(f"The tables lack the ground of {count:,} failed chunks: {folder.path / 'missing'}", file=sys.stderr)
