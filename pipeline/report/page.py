"""Gather what the report shows, and write it as one page that needs no network."""

from pathlib import Path
from typing import Any

import geopandas as gpd
import jinja2
import numpy as np
import pandas as pd
import shapely
from matplotlib import colormaps
from matplotlib.colors import to_hex
from pyproj import CRS

from pipeline.cube.store import Cube
from pipeline.files import replacing, write_json
from pipeline.report.pictures import MapView
from pipeline.run.plan import Plan

_ALREADY_THERE = "#4a5568"
_STRIPS = 12
_MAPS_A_LAYER = 4
_EDITIONS_A_STRIP = 10
_SHEETS_LISTED = 200
_CONTEXT_MODEL_PX = 26


def write_report(plan: Plan) -> None:
    job = plan.job
    buildings = gpd.read_parquet(job.folder.path / "buildings")
    mapped = shapely.box(*shapely.total_bounds([own.ground for own in plan.placed.values()] or job.footprints))
    view = MapView(
        Cube(job.folder.cube),
        job.grid,
        job.grid.region_of(mapped if job.area is None else (mapped & job.area) or job.area),
    )
    gone = buildings[buildings["gone_by"].notna()]
    placed = sorted(map(plan.placed.__getitem__, plan.used_sheets), key=lambda own: own.shift.in_frame)
    page = jinja2.Environment(loader=jinja2.PackageLoader("pipeline.report", "."), autoescape=True).get_template(
        "page.html"
    )
    html = page.render(
        title=job.folder.path.name,
        years=sorted({sheet.year for sheet in plan.used_sheets}),
        crs=CRS(job.grid.crs).name,
        resolution_m=job.grid.resolution_m,
        model=job.buildings.path.name,
        total=len(buildings),
        size=view.region.shape[::-1],
        backdrop=view.backdrop(),
        built=_built(buildings, view),
        gone=[{"label": f"{a} to {b}", "count": len(own)} for (a, b), own in gone.groupby(["last_seen", "gone_by"])],
        gone_path=view.path(gone.geometry, len(buildings)),
        layers=[_layer(job.folder.layers / name, view) for name in job.layers],
        strips=_strips(plan, buildings, view),
        sheets=placed[:_SHEETS_LISTED],
        sheet_count=len(placed),
        failures=[failure for failure in job.folder.status()["errors"] if failure["stage"] == "align"][:_SHEETS_LISTED],
        editions=_editions(job.folder.path / "observations"),
    )
    with replacing(job.folder.report) as draft:
        draft.write_text(html, encoding="utf-8")
    write_json(plan.report_record, {})


def _built(buildings: gpd.GeoDataFrame, view: MapView) -> list[dict[str, Any]]:
    """The buildings of each construction interval, coloured by the year in which they were first seen."""
    years = sorted(buildings.loc[buildings["built_after"].notna(), "first_seen"].unique())
    colours = dict(zip(years, colormaps["turbo"](np.linspace(0.12, 0.8, len(years))), strict=True))
    return [
        {
            "label": _built_label(after or None, first),
            "count": len(own),
            "colour": to_hex(colours[first]) if after else _ALREADY_THERE,
            "path": view.path(own.geometry, len(buildings)),
        }
        for (first, after), own in buildings.groupby(["first_seen", buildings["built_after"].fillna(0)])
    ]


def _editions(observations: Path) -> list[dict[str, Any]]:
    """What each year says of the buildings, and why it says nothing of some."""
    years = []
    for year, own in pd.read_parquet(observations, columns=["year", "state", "reason"]).groupby("year"):
        years.append({"year": year, "states": own["state"].value_counts(), "reasons": own["reason"].value_counts()})
    return years


def _layer(table: Path, view: MapView) -> dict[str, Any]:
    """Its extent in each year, and the outlines of the latest years."""
    features = gpd.read_parquet(table)
    years = [
        {"year": year, "count": own["whole_id"].nunique(), "hectares": own.area.sum() / 1e4, "shapes": own.geometry}
        for year, own in features.groupby("year")
    ]
    maps = [{"year": row["year"], "path": view.coarse_path(row["shapes"])} for row in years[-_MAPS_A_LAYER:]]
    return {"name": table.name, "years": years, "maps": maps}


def _built_label(after: int | None, first: int) -> str:
    return f"by {first}" if pd.isna(after) else f"{after} to {first}"


def _strips(plan: Plan, buildings: gpd.GeoDataFrame, view: MapView) -> list[dict[str, Any]]:
    """A random building of each kind of history, commonest kinds first. None is picked for its looks."""
    if buildings.empty:
        return []
    shuffled = buildings.sample(frac=1, random_state=0)
    kinds = shuffled.groupby(["first_seen", "last_seen"])["building_id"]
    order = np.lexsort([-kinds.transform("size"), kinds.cumcount()])
    sample = shuffled.iloc[order[:_STRIPS]].sort_values(["first_seen", "last_seen"])
    job, wanted = plan.job, [("building_id", "in", sample["building_id"].tolist())]
    observations = gpd.read_parquet(job.folder.path / "observations", filters=wanted)
    zoom = max(job.buildings.card.zoom_from(sheet.scale_on(job.grid)) for sheet in plan.used_sheets)
    context_px = round(_CONTEXT_MODEL_PX / zoom) + 4
    strips = []
    for building in sample.itertuples():
        own = observations[(observations["building_id"] == building.building_id) & observations["sheet"].notna()]
        from_change = np.minimum(abs(own["year"] - building.first_seen), abs(own["year"] - building.last_seen))
        shown = own.loc[from_change.nsmallest(_EDITIONS_A_STRIP).index].sort_values("year")
        crops = [
            view.crop(seen.year, building.geometry, seen.geometry, context_px)
            | {"year": seen.year, "state": seen.state, "reason": seen.reason if seen.state == "unknown" else ""}
            for seen in shown.itertuples()
        ]
        gone = None if pd.isna(building.gone_by) else f"{building.last_seen} to {building.gone_by}"
        built = _built_label(building.built_after, building.first_seen)
        strips.append({"building": building, "built": built, "gone": gone, "crops": crops})
    return strips
