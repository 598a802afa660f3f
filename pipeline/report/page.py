"""Gather what the report shows, and write it as one page that needs no network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import geopandas as gpd
import jinja2
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from pipeline.grid import Grid, Region
from pipeline.report import tallies
from pipeline.report.pictures import MapView
from pipeline.run.folder import RunFolder
from pipeline.run.plan import Plan
from pipeline.run.zooms import cube_zoom, scan_zoom
from pipeline.storage.location import Location
from pipeline.tables.colours import ALREADY_THERE, colours_of
from pipeline.tables.geoparquet import as_frame, joined, rows_with, scan
from pipeline.tables.processed import read_processed
from pipeline.tables.publish import Publication

_STRIPS = 12
_EDITIONS_A_STRIP = 10
_SHEETS_LISTED = 200
_CONTEXT_MODEL_PX = 26


def report_writer(plan: Plan) -> Callable[[Location], None]:
    """The work, for a worker: it takes along what only the plan knows."""
    job = plan.job
    placed = sorted(map(plan.placed.__getitem__, plan.used_sheets), key=lambda own: own.shift.in_frame)
    zoom = max(cube_zoom(own, job.buildings.card, job.grid) for own in placed)
    stitched = plan.tables_record.read_json()
    facts = {
        "title": job.folder.path.name,
        "years": stitched["years"],
        "total": stitched["buildings"],
        "model": job.buildings.path.name,
        "sheets": [(own, scan_zoom(own, job.buildings.card, job.grid)) for own in placed[:_SHEETS_LISTED]],
        "doubtful": stitched["doubtful"],
        "sheet_count": len(placed),
        "failures": [failure for failure in job.folder.status()["errors"] if failure["stage"] == "align"],
    }
    processed = read_processed(Publication.required(job.folder), job.grid.crs)
    region = job.grid.region_of(shapely.box(*processed.total_bounds) if len(processed) else job.area)
    return partial(_write, job.folder, job.grid, region, facts, list(job.layers), round(_CONTEXT_MODEL_PX / zoom) + 4)


def _write(
    folder: RunFolder,
    grid: Grid,
    region: Region,
    facts: dict[str, Any],
    layers: list[str],
    context_px: int,
    record: Location,
) -> None:
    tables, view = Publication.required(folder), MapView(folder.cube, grid, region)
    histories = tallies.histories(tables.parts("buildings"), facts["total"], view)
    gone, missing = histories[histories["demolished"]], as_frame(joined(list(scan(tables.parts("missing")))))
    pages = jinja2.Environment(loader=jinja2.PackageLoader("pipeline.report", "."), autoescape=True)
    html = pages.get_template("page.html").render(
        facts,
        crs=CRS(grid.crs).name,
        resolution_m=grid.resolution_m,
        size=region.shape[::-1],
        backdrop=view.backdrop(),
        in_squares=facts["total"] > tallies.MAX_OUTLINES,
        built=_built(histories, view),
        gone=[
            {"label": f"{a} to {b}", "count": own["count"].sum()}
            for (a, b), own in gone.groupby(["last_seen", "gone_by"])
        ],
        gone_path=view.path(gone.geometry),
        missing_count=len(missing),
        missing_path=view.path(missing.geometry.drop_duplicates()),
        layers=[tallies.layer(name, tables.parts(f"layers/{name}"), view) for name in layers],
        strips=_strips(tables, histories, view, context_px),
        editions=tallies.editions(tables.parts("observations")),
    )
    folder.report.write(html.encode())
    record.write_json({})


def _built(histories: gpd.GeoDataFrame, view: MapView) -> list[dict[str, Any]]:
    """The buildings of each construction interval, coloured by the year in which they were first seen."""
    colours = colours_of(histories.loc[histories["built_after"] > 0, "first_seen"].unique())
    return [
        {
            "label": _built_label(after or None, first),
            "count": own["count"].sum(),
            "colour": colours[first] if after else ALREADY_THERE,
            "path": view.path(own.geometry),
        }
        for (first, after), own in histories.groupby(["first_seen", "built_after"])
    ]


def _built_label(after: int | None, first: int) -> str:
    return f"by {first}" if pd.isna(after) else f"{after} to {first}"


def _strips(tables: Publication, histories: gpd.GeoDataFrame, view: MapView, context_px: int) -> list[dict[str, Any]]:
    """A random building of each kind of history, commonest kinds first. None is picked for its looks."""
    if histories.empty:
        return []
    shuffled = histories.sample(frac=1, random_state=0)
    kinds = shuffled.groupby(["first_seen", "last_seen"])["count"]
    ids = shuffled["building_id"].to_numpy()[np.lexsort([-kinds.transform("sum"), kinds.cumcount()])[:_STRIPS]]
    sample, observations = (
        as_frame(rows_with(tables.parts(table), "building_id", ids)) for table in ("buildings", "observations")
    )
    strips = []
    for building in sample.sort_values(["first_seen", "last_seen"]).itertuples():
        own = observations[(observations["building_id"] == building.building_id) & observations["sheet"].notna()]
        from_change = np.minimum(abs(own["year"] - building.first_seen), abs(own["year"] - building.last_seen))
        shown = own.loc[from_change.nsmallest(_EDITIONS_A_STRIP).index].sort_values("year")
        crops = [
            view.crop(seen.year, building.geometry, seen.geometry, context_px)
            | {"year": seen.year, "state": seen.state, "reason": seen.reason if seen.state == "unknown" else ""}
            for seen in shown.itertuples()
        ]
        fate = fate if isinstance(fate := getattr(building, "fate", None), str) else "gone"
        gone = None if pd.isna(building.gone_by) else f"{fate} {building.last_seen} to {building.gone_by}"
        built = _built_label(building.built_after, building.first_seen)
        strips.append({"building": building, "built": built, "gone": gone, "crops": crops})
    return strips
