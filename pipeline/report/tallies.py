"""What the report says of the tables, gathered a row group at a time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from pipeline.report.pictures import MapView
from pipeline.stitch.dating import YEARS, are_demolished
from pipeline.storage.location import Location
from pipeline.tables.geoparquet import as_frame, joined, scan

MAX_OUTLINES = 40_000
_SQUARES_ACROSS = 200
_MAPS_A_LAYER = 4


def histories(parts: list[Location], total: int, view: MapView) -> gpd.GeoDataFrame:
    """The four years (0 for none), whether `demolished`, the `count` of buildings that are so, and the id of one.

    That is a row for each building, with its outline. Where those would be too many to draw, it is a
    row for each history in each square of the map, and the square's commonest history has its `geometry`.
    """
    if total <= MAX_OUTLINES:
        return (
            as_frame(joined(list(scan(parts))))
            .fillna(dict.fromkeys(YEARS, 0))
            .assign(count=1, demolished=are_demolished)
        )
    side_m, tallies = max(view.region.shape) / _SQUARES_ACROSS * view.grid.resolution_m, []
    for rows in scan(parts, columns=["building_id", *YEARS, "fate", "bbox"]):
        own = rows.flatten().to_pandas().fillna(dict.fromkeys(YEARS, 0)).assign(demolished=are_demolished)
        tallies.append(_tally(own.assign(x=own["bbox.xmin"] // side_m, y=own["bbox.ymin"] // side_m, count=1)))
    tally = _tally(pd.concat(tallies)).sort_values("count", ascending=False, kind="stable")
    x, y, is_drawn = tally["x"].to_numpy(), tally["y"].to_numpy(), ~tally.duplicated(["x", "y"]).to_numpy()
    squares = np.full(len(tally), None)
    squares[is_drawn] = shapely.box(*(np.array([x, y, x + 1, y + 1])[:, is_drawn] * side_m))
    return gpd.GeoDataFrame(tally, geometry=squares)


def _tally(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby([*YEARS, "demolished", "x", "y"], as_index=False).agg({"count": "sum", "building_id": "first"})


def editions(observations: list[Location]) -> list[dict[str, Any]]:
    """What each year says of the buildings, and why it says nothing of some."""
    columns = ["year", "state", "reason"]
    counted: Iterable[pa.Table] = (
        rows.group_by(columns).aggregate([([], "count_all")]) for rows in scan(observations, columns=columns)
    )
    counts, years = pa.concat_tables(counted).to_pandas(), []
    for year, own in counts.groupby("year"):
        states, reasons = (own.groupby(by)["count_all"].sum().sort_values(ascending=False) for by in columns[1:])
        years.append({"year": year, "states": states, "reasons": reasons})
    return years


def layer(name: str, parts: list[Location], view: MapView) -> dict[str, Any]:
    """Its extent in each year, and the outlines of the latest years."""
    years: dict[int, dict[str, Any]] = defaultdict(lambda: {"count": 0, "hectares": 0.0, "path": ""})
    for rows in scan(parts):
        for year, own in as_frame(rows).groupby("year"):
            years[year]["count"] += (own["whole_id"] == own["feature_id"]).sum()
            years[year]["hectares"] += own.area.sum() / 1e4
            years[year]["path"] += view.coarse_path(own.geometry)
    listed = [{"year": year} | own for year, own in sorted(years.items())]
    return {"name": name, "years": listed, "maps": listed[-_MAPS_A_LAYER:]}
