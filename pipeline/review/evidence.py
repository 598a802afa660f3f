"""One building as the page shows it: its dates, its strip across editions, and its relatives."""

from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.grid import LON_LAT, transformer
from pipeline.report.pictures import MapView
from pipeline.stitch.dating import EVENT_CONFIDENCES, YEARS

_CONTEXT_PX = 16


def dates(building: pd.Series) -> dict[str, int]:
    """With 0 for null, as in the tiles."""
    return {name: 0 if pd.isna(building[name]) else int(building[name]) for name in ("building_id", *YEARS)}


def evidence(view: MapView, building: pd.Series, observations: gpd.GeoDataFrame) -> dict[str, Any]:
    outline = building["geometry"]
    box, middle = view.grid.region_of(outline), outline.centroid
    seen = observations[observations["year"].isin(view.cube.years)].sort_values("year")
    context_px = max(_CONTEXT_PX, max(box.shape) // 4)
    editions, elsewhere = [], []
    for own in seen.astype(object).where(seen.notna(), None).to_dict("records"):
        facts = {name: own.get(name) for name in ("year", "sheet", "state", "reason", "score")}
        if own["sheet"] is None and own["state"] == "unknown":
            elsewhere.append(facts)
        else:
            editions.append(facts | view.crop(own["year"], outline, own["geometry"], context_px))
    return dates(building) | {
        "confidence": float(building["confidence"]),
        **{name: None if pd.isna(own := building.get(name)) else float(own) for name in EVENT_CONFIDENCES},
        "fate": None if pd.isna(fate := building.get("fate")) else fate,
        "flags": list(filter(None, building["flags"].split(","))),
        "box": box.edges,
        "lon_lat": transformer(view.grid.crs, LON_LAT).transform(middle.x, middle.y),
        "editions": editions,
        "without_sheet": elsewhere,
    }


def relatives(lineage: list[pa.Table], building_id: int) -> dict[str, list[dict[str, Any]]]:
    return {
        name: [
            {"building_id": link[other], "kind": link["kind"], "year": link["year"]}
            for part in lineage
            for link in part.filter(pc.field(own) == building_id).to_pylist()
        ]
        for name, own, other in (("parents", "child_id", "parent_id"), ("children", "parent_id", "child_id"))
    }
