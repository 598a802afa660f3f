import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from flows.cli.options import (
    BoxOption,
    CatalogueArgument,
    ChunkOption,
    ConfigOption,
    CrsOption,
    JsonOption,
    ModelsOption,
    ResolutionOption,
    WorkersOption,
)
from flows.progress import some
from pipeline.errors import BadCatalogue


def plan(
    catalogue: CatalogueArgument,
    model: ModelsOption = None,
    workers: WorkersOption = None,
    chunk: ChunkOption = None,
    bbox: BoxOption = None,
    crs: CrsOption = None,
    resolution: ResolutionOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a run would do and cost, and every problem of the catalogue."""
    from pipeline.run.forecast import forecast
    from pipeline.run.settings import read_settings

    settings = read_settings(
        config, model=model or None, workers=workers, chunk=chunk, bbox=bbox, crs=crs, resolution=resolution
    )
    found = forecast(catalogue, settings)
    print(json.dumps(found) if as_json else "\n".join(_lines(found)))
    if count := len(found["problems"]):
        raise BadCatalogue(f"{catalogue}: has {_counted(count, 'problem')}. Correct what is listed, and plan again.")


def _lines(found: dict[str, Any]) -> Iterator[str]:
    from pipeline.run.remarks import shortened

    if "sheets" in found:
        grid = f"{found['crs'][:60]} at {found['resolution_m']:g} m"
        yield f"{_counted(found['sheets'], 'sheet')} of {_counted(len(found['years']), 'year')}, on a grid in {grid}\n"
        yield f"{'year':<6}{'sheets':>8}{'km²':>12}  zoom"
        zooms = defaultdict(list)
        for sheet in found["zooms"]:
            zooms[sheet["year"]].append(sheet)
        for row in found["years"]:
            yield f"{row['year']:<6}{row['sheets']:>8,}{row['km2']:>12,.1f}  {_zooms(zooms[row['year']])}"
        yield ""
        yield from _gaps(found["gaps"])
        if found["without_scale"] and any(sheet["basis"] == "by scale" for sheet in found["zooms"]):
            yield f"No scale is given for {_counted(found['without_scale'], 'sheet')}: taken as scans of about 500 dpi."
        low, usual, high = (_duration(seconds) for seconds in found["seconds"].values())
        yield f"Chunks: {found['chunks']:,}"
        yield f"Disk: about {_size(found['disk_bytes'])}"
        yield f"Time: about {usual} on {_counted(found['workers'], 'core')} ({low} for open country, {high} for town)"
        yield from (f"Warning: {warning}" for warning in shortened(found["warnings"]))
    yield f"Problems: {len(found['problems']) or 'none'}"
    yield from (f"  {problem}" for problem in found["problems"])


def _zooms(sheets: list[dict[str, Any]]) -> str:
    least, most = (pick(sheet["zoom"] for sheet in sheets) for pick in (min, max))
    span = f"{least:g}" if least == most else f"{least:g} to {most:g}"
    return f"{span} ({', '.join(sorted({sheet['basis'] for sheet in sheets}))})"


def _gaps(gaps: dict[str, Any]) -> Iterator[str]:
    missing = [f"{gap['sheet']} in {gap['year']}" for gap in gaps["missing"]]
    yield f"Gaps: no sheet for {some(missing)}" if missing else "Gaps: none"
    if gaps["one_edition"]:
        yield f"One edition only, which dates nothing: {some(gaps['one_edition'])}"
    if wait := gaps["longest_wait"]:
        yield f"Longest wait between editions: {wait['from']} to {wait['to']}, on {wait['sheet']}"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _duration(seconds: float) -> str:
    size, unit = next(
        (pair for pair in ((86400, "days"), (3600, "h"), (60, "min")) if seconds >= 2 * pair[0]), (1, "s")
    )
    return f"{seconds / size:,.0f} {unit}"


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size > 1e9 else f"{max(size / 1e6, 1):.0f} MB"
