from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from flows.cli.options import RunArgument
from flows.cli.query import check_to, warn_if_partial


def date(
    out: RunArgument,
    register: Annotated[
        Path, typer.Argument(metavar="REGISTER", help="A CSV, xlsx or GIS file of points or footprints.")
    ],
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .gpkg or .parquet file for the dated rows.")],
    crs: Annotated[str | None, typer.Option(help="The register's CRS. Default: the file's own, or WGS 84.")] = None,
    xy: Annotated[
        tuple[str, str] | None, typer.Option(metavar="EAST NORTH", help="The columns of its coordinates.")
    ] = None,
    layer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workbook's sheet, or the file's layer.")
    ] = None,
    known: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Known years of construction, to check the intervals against.")
    ] = None,
    max_distance: Annotated[float, typer.Option(metavar="METRES", help="How far a row's building may be.")] = 10,
    standing_in: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The year of a register that is not of today.")
    ] = None,
) -> None:
    """Give each row of a building register the interval in which it was built."""
    from flows.progress import show_log
    from pipeline.errors import BadSettings
    from pipeline.register.known import agreement
    from pipeline.register.match import ADDED, ON_IT_M, date_register
    from pipeline.tables.export import save

    show_log()
    check_to(out, to)
    if to.resolve() == register.resolve():
        raise BadSettings(f"{to}: this is the register itself. Choose another --to.")
    dated = date_register(
        out, register, crs=crs, xy=xy, layer=layer, max_distance=max_distance, standing_in=standing_in
    )
    checked = agreement(dated, known) if known else None
    save(dated, to, "register")
    reasons = dated.iloc[:, ADDED.index("reason") - len(ADDED)].value_counts()
    print(f"{len(dated) - reasons.sum():,} of {len(dated):,} rows dated, and all written to {to}")
    if beside := (dated.iloc[:, ADDED.index("distance_m") - len(ADDED)] > ON_IT_M).sum():
        print(f"{beside:>9,}  of those lie over {ON_IT_M:g} m from their building, which may be a neighbour")
    for reason, count in reasons.items():
        print(f"{count:>9,}  {reason}")
    if checked:
        print("\n".join(_agreement(checked)))
    warn_if_partial(out)


def _agreement(found: dict[str, Any]) -> Iterator[str]:
    if found["unread"]:
        yield f"{found['unread']:,} cells of --known hold no single year, and are left out."
    if not (compared := found["compared"]):
        yield f"None of the {found['known']:,} rows with a known year has a building."
        return
    yield (
        f"Known year inside the interval: {found['inside'] / compared:.1%} of {compared:,} dated rows "
        f"({found['earlier']:,} earlier, {found['later']:,} later; {found['known'] - compared:,} more have no building)"
    )
    if closed := found["closed"]:
        yield (
            f"{closed:>9,}  closed intervals: {found['closed_inside'] / closed:.1%} inside; "
            f"width {found['median_width']:g} years (median), {found['mean_width']:.1f} (mean)"
        )
    if unbounded := compared - closed:
        share = (found["inside"] - found["closed_inside"]) / unbounded
        yield f"{unbounded:>9,}  open intervals, for buildings on their first map: {share:.1%} inside"
