"""The stitch stage: read the chunk results, and publish the tables."""

from importlib.metadata import version

import geopandas as gpd
import pandas as pd
import shapely

from pipeline.files import write_json
from pipeline.run.job import ModelFolder, listed_sheets
from pipeline.run.plan import Plan
from pipeline.stitch.dating import YEARS, date_buildings, with_uncovered_years
from pipeline.stitch.identity import assign_ids, updated_ledger
from pipeline.stitch.layers import stitch_layer
from pipeline.stitch.seams import join_seams, read_chunks
from pipeline.tables.publish import publish, read_ledger

# A year with no sheet this near is another region's edition, and gets no row. Without a limit, a
# national series would give each building a row for each of its hundred years.
_NEARBY_PX = 2048


def stitch(plan: Plan) -> None:
    job = plan.job
    rows = read_chunks([unit.record for unit in plan.building_units])
    observations = join_seams(rows, job.grid.resolution_m).join(_sheets(plan), on="sheet_id")
    buildings = gpd.GeoDataFrame(date_buildings(observations), crs=job.grid.crs)
    if job.area is not None:
        buildings = buildings[buildings.intersects(job.area)]
    observations = observations[observations["building"].isin(buildings.index)]
    if len(buildings):
        buildings = buildings.iloc[buildings.hilbert_distance(buildings.total_bounds).argsort(kind="stable")]

    ledger = read_ledger(job.folder)
    buildings["building_id"] = assign_ids(buildings, observations[observations["state"] == "present"], ledger)
    reach_m = _NEARBY_PX * job.grid.resolution_m
    observations = with_uncovered_years(observations, buildings.geometry, _grounds(plan), reach_m)
    place = buildings.index.get_indexer(observations["building"])
    observations = observations.assign(place=place, building_id=buildings["building_id"].to_numpy()[place])
    observations = observations.sort_values(["place", "year"])[
        ["building_id", "year", "sheet", "state", "score", "geometry", "reason"]
    ].astype({"sheet": "str", "reason": "str"})
    tables = {
        "buildings": buildings[["building_id", "geometry", *YEARS, "confidence", "flags"]],
        "observations": gpd.GeoDataFrame(observations, crs=job.grid.crs),
        "ledger": updated_ledger(buildings, ledger),
    }
    for name, units in plan.layer_units.items():
        tables[f"layers/{name}"] = stitch_layer(((year, unit.record) for year, unit in units), job.grid, job.area)
    provenance = {
        "mapstrata": version("mapstrata"),
        "model": _named(job.buildings),
        "layers": {name: _named(model) for name, model in job.layers.items()},
        "settings": job.settings.model_dump(mode="json", exclude={"model", "workers"}),
        "catalogue": {
            "name": job.catalogue.name,
            "sheets": listed_sheets(job, {s: p.ground for s, p in plan.placed.items()}),
        },
    }
    publish(job.folder, tables, provenance)
    write_json(plan.tables_record, {"buildings": len(buildings), "demolished": int(buildings["gone_by"].count())})


def _named(model: ModelFolder) -> dict[str, str]:
    return {"name": model.path.name, "digest": model.digest}


def _sheets(plan: Plan) -> pd.DataFrame:
    rows = {sheet.id: (sheet.row.name, sheet.row.year_from) for sheet in plan.placed}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["sheet", "year_from"])


def _grounds(plan: Plan) -> pd.DataFrame:
    """Each sheet's ground. A scan that did not open is taken to lie where its namesakes do, or else anywhere."""
    job, failed = plan.job, set(plan.placing.sheets) - set(plan.placed)
    rows = [(s.year, ground, s in failed) for s, ground in zip(job.sheets, job.footprints, strict=True)]
    for row in job.unreadable:
        namesakes = [sheet.footprint(job.grid.crs) for sheet in job.sheets if sheet.row.name == row.name]
        rows.append((row.year, shapely.box(*shapely.total_bounds(namesakes or job.footprints)), True))
    return pd.DataFrame(rows, columns=["year", "ground", "unreadable"])
