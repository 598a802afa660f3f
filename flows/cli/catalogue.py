"""`mapstrata catalogue`, with a subcommand for each source of scans."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows.cli.options import BoxOption
from pipeline.errors import WorkFailed

if TYPE_CHECKING:
    from pipeline.sources.downloads import Downloads
    from pipeline.sources.listing import Listing

catalogue = typer.Typer(help="Write a catalogue from a folder or a map service.", no_args_is_help=True)

_OUT = Path("catalogue.csv")
_RATE = 10.0
Out = Annotated[Path, typer.Option(metavar="FILE", help="The catalogue to write.")]
Scans = Annotated[Path | None, typer.Option(metavar="DIR", help="Where downloads go. Default: scans/ beside --out.")]
Rate = Annotated[float, typer.Option(metavar="N", help="The most requests in a second.")]
Box = Annotated[
    tuple[float, float, float, float], typer.Option(metavar="W S E N", help="The ground to cover, in WGS 84 degrees.")
]
Scale = Annotated[int | None, typer.Option(metavar="N", min=100, max=5_000_000, help="The maps' scale, like 25000.")]
Span = Annotated[tuple[int, int] | None, typer.Option(metavar="FIRST LAST", help="Only content of these years.")]
Link = Annotated[bool, typer.Option("--link", help="List the scans' addresses, and download nothing.")]


@catalogue.command()
def folder(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of georeferenced scans, at any depth.")],
    out: Out = _OUT,
    pattern: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="Finds the groups year, and optionally year_from and sheet, in each path."),
    ] = None,
    year: Annotated[int | None, typer.Option(metavar="N", help="The year of scans whose names have none.")] = None,
    scale: Scale = None,
    crs: Annotated[str | None, typer.Option(help="The CRS of scans that name none, like EPSG:2056.")] = None,
    index: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A sheet index in any GIS format, for neatlines and years.")
    ] = None,
    usgs: Annotated[
        Path | None, typer.Option(metavar="CSV", help="USGS's inventory, to date files with USGS's names.")
    ] = None,
) -> None:
    """List the scans in a folder, dated by their names or by a sheet index."""
    from pipeline.catalogue.rows import parse_crs
    from pipeline.errors import BadSettings
    from pipeline.sources.folder import list_folder
    from pipeline.sources.years import checked_year

    try:
        known = parse_crs(crs) if crs else None
    except ValueError as error:
        raise BadSettings(f"--crs: {error}") from None
    dated = None if year is None else checked_year(year)
    _write(
        out,
        lambda: list_folder(
            directory, pattern=pattern, year=dated, scale=scale, crs=known, index_file=index, inventory=usgs
        ),
    )


@catalogue.command()
def usgs(
    inventory: Annotated[Path, typer.Argument(metavar="CSV", help="USGS's inventory, historicaltopo.csv.")],
    scale: Annotated[list[int], typer.Option(metavar="N", help="Like 24000. Repeat it for several series.")],
    bbox: BoxOption = None,
    name: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A quadrangle's name. Repeat it for several.")
    ] = None,
    years: Span = None,
    out: Out = _OUT,
    scans: Scans = None,
    link: Link = False,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A copy of USGS's GeoTIFF folder, with a folder for each state.")
    ] = None,
    rate: Rate = _RATE,
) -> None:
    """Download sheets of the USGS Historical Topographic Map Collection."""
    from pipeline.grid import checked_box
    from pipeline.sources.usgs import list_usgs
    from pipeline.sources.years import checked_span

    box, span, downloads = bbox and checked_box(bbox), checked_span(years), _downloads(out, scans, rate)
    _write(
        out,
        lambda: list_usgs(
            inventory, downloads, box=box, scales=scale, names=name or [], years=span, mirror=mirror, link=link
        ),
    )


@catalogue.command()
def zeitreihen(
    bbox: Box,
    years: Span = None,
    zoom: Annotated[int, typer.Option(metavar="LEVEL", min=22, max=26, help="From 2.5 m a pixel to 0.5 m.")] = 25,
    out: Out = _OUT,
    scans: Scans = None,
    wmts: Annotated[
        str, typer.Option(metavar="URL", help="The WMTS capabilities for EPSG:2056.")
    ] = "https://wmts.geo.admin.ch/EPSG/2056/1.0.0/WMTSCapabilities.xml",
    api: Annotated[str, typer.Option(metavar="URL", help="The geoportal's API.")] = "https://api3.geo.admin.ch",
    rate: Rate = _RATE,
) -> None:
    """Download every edition of the Dufour, Siegfried and Swiss national maps, each with its own year and scale."""
    from pipeline.grid import checked_box
    from pipeline.sources.years import checked_span
    from pipeline.sources.zeitreihen import list_zeitreihen

    box, span, downloads = checked_box(bbox), checked_span(years), _downloads(out, scans, rate)
    _write(out, lambda: list_zeitreihen(wmts, api, downloads, box=box, years=span, zoom=zoom))


@catalogue.command()
def swisstopo(
    bbox: Box,
    collection: Annotated[str, typer.Option(metavar="ID")] = "ch.swisstopo.pixelkarte-farbe-pk25.noscale",
    years: Span = None,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: komb, or else krel, or else kgrs.")
    ] = None,
    scale: Scale = None,
    out: Out = _OUT,
    scans: Scans = None,
    api: Annotated[str, typer.Option(metavar="URL", help="The STAC API.")] = "https://data.geo.admin.ch/api/stac/v1",
    rate: Rate = _RATE,
) -> None:
    """Download recent sheets of the Swiss national maps. For a historical series, use zeitreihen."""
    from pipeline.grid import checked_box
    from pipeline.sources.swisstopo import list_swisstopo
    from pipeline.sources.years import checked_span

    box, span, downloads = checked_box(bbox), checked_span(years), _downloads(out, scans, rate)
    _write(
        out,
        lambda: list_swisstopo(
            api, downloads, collection=collection, box=box, years=span, variant=variant, scale=scale
        ),
    )


@catalogue.command()
def wmts(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="[YEAR=]URL...", help="WMTS capabilities, or XYZ templates with {z}, {x} and {y}."),
    ],
    bbox: Box,
    zoom: Annotated[str, typer.Option(metavar="LEVEL", help="The zoom level, or a tile matrix's name.")],
    layer: Annotated[
        list[str] | None, typer.Option(metavar="[YEAR=]NAME", help="A WMTS layer. Repeat it for one layer a year.")
    ] = None,
    year: Annotated[
        list[int] | None, typer.Option(metavar="N", help="A year of the time dimension or for {year}. Repeat it.")
    ] = None,
    years: Span = None,
    matrix_set: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the layer's first.")] = None,
    missing: Annotated[
        list[int] | None, typer.Option(metavar="STATUS", help="An HTTP status that means 'no tile here', like 403.")
    ] = None,
    scale: Scale = None,
    out: Out = _OUT,
    scans: Scans = None,
    rate: Rate = _RATE,
) -> None:
    """Put the tiles of WMTS or XYZ layers together into scans, year by year."""
    from flows.progress import say
    from pipeline.grid import checked_box
    from pipeline.sources.mosaics import list_tiles
    from pipeline.sources.wmts import ZEITREIHEN, find_layers
    from pipeline.sources.years import checked_span, checked_year

    box, downloads = checked_box(bbox), _downloads(out, scans, rate)
    picked = sorted({*map(checked_year, year or ()), *(checked_span(years) if years else ())})

    def listed() -> Listing:
        layers = find_layers(
            sources, downloads, box=box, zoom=zoom, names=layer or [], years=picked, matrix_set=matrix_set
        )
        if any(found.name == ZEITREIHEN for found in layers):
            say(f"{ZEITREIHEN} mixes years and scales. `mapstrata catalogue zeitreihen` gives each sheet its own.")
        return list_tiles(layers, downloads, scale, missing or [])

    _write(out, listed)


@catalogue.command()
def allmaps(
    sources: Annotated[
        list[str], typer.Argument(metavar="[YEAR=]SOURCE...", help="Files or addresses of Georeference Annotations.")
    ],
    year: Annotated[
        int | None, typer.Option(metavar="N", help="The maps' year. Default: from their IIIF metadata.")
    ] = None,
    scale: Scale = None,
    out: Out = _OUT,
    scans: Scans = None,
    rate: Rate = _RATE,
) -> None:
    """Download IIIF scans, and place them by their Allmaps annotations."""
    from pipeline.sources.allmaps import list_allmaps
    from pipeline.sources.years import checked_year

    dated, downloads = None if year is None else checked_year(year), _downloads(out, scans, rate)
    _write(out, lambda: list_allmaps(sources, downloads, year=dated, scale=scale))


def _downloads(out: Path, scans: Path | None, rate: float) -> Downloads:
    from pipeline.sources.downloads import Downloads

    return Downloads(scans or out.parent / "scans", rate)


def _write(out: Path, find: Callable[[], Listing]) -> None:
    from flows.progress import say, show_log
    from pipeline.errors import BadSettings
    from pipeline.sources.downloads import DownloadFailed
    from pipeline.sources.listing import check_replaceable, write_catalogue

    show_log()
    try:
        check_replaceable(out)
        listing = find()
        for failure in listing.failures:
            say(failure)
        if listing.entries:
            write_catalogue(out, listing.entries)
    except DownloadFailed as error:
        if error.refused:
            raise BadSettings(f"{error} Check the address, and any key or name that goes with it.") from None
        raise WorkFailed(str(error)) from None
    except OSError as error:
        raise WorkFailed(f"{error.filename or out}: {error.strerror or 'cannot be written'}.") from None
    if years := sorted({entry.years.last for entry in listing.entries}):
        dated = f"{years[0]} to {years[-1]}" if years[1:] else years[0]
        print(f"{out}: {len(listing.entries):,} {'scans' if listing.entries[1:] else 'scan'}, of {dated}")
    if listing.failures:
        raise WorkFailed(f"{out} {'lacks what is named above' if years else 'was not written, as nothing succeeded'}.")
    if not years:
        raise BadSettings(f"{out}: not written, as no sheet fits. Check the box and the names.")
