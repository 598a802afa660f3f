"""Building ids that last from run to run.

The ledger has a row for every id ever given out, so that none is given again, and a building that
drops out of one run gets its id back in the next.
"""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

_SAME_IOU = 0.4
_KEPT = ["building_id", "first_seen", "last_seen", "geometry"]


def assign_ids(buildings: gpd.GeoDataFrame, present: pd.DataFrame, ledger: gpd.GeoDataFrame | None) -> pd.Series:
    """An id for each building; new ones are numbered in the order of the rows.

    A ledger row matches the building that has much the same outline in a year of its lifetime.
    `present` holds those outlines, by `building` and `year`.
    """
    ids = pd.Series(0, buildings.index, dtype="int64")
    if ledger is not None and len(ledger):
        old, new = ledger.geometry.to_numpy(), present["geometry"].to_numpy()
        seen, known = shapely.STRtree(old).query(new)
        year = present["year"].to_numpy()[seen]
        first, last = (ledger[column].to_numpy(int)[known] for column in ("first_seen", "last_seen"))
        shared = shapely.area(shapely.intersection(new[seen], old[known]))
        pairs = pd.DataFrame(
            {
                "building": present["building"].to_numpy()[seen],
                "building_id": ledger["building_id"].to_numpy()[known],
                "iou": shared / (shapely.area(new[seen]) + shapely.area(old[known]) - shared),
            }
        )[(first <= year) & (year <= last)]
        best = pairs[pairs["iou"] > _SAME_IOU].sort_values(["iou", "building_id"], ascending=[False, True])
        best = best.drop_duplicates("building").drop_duplicates("building_id")
        ids[best["building"]] = best["building_id"].to_numpy()
    highest = 0 if ledger is None else ledger["building_id"].to_numpy().max(initial=0)
    ids[ids == 0] = highest + 1 + np.arange((ids == 0).sum())
    return ids


def updated_ledger(buildings: gpd.GeoDataFrame, ledger: gpd.GeoDataFrame | None) -> gpd.GeoDataFrame:
    retired = [] if ledger is None else [ledger.loc[~ledger["building_id"].isin(buildings["building_id"]), _KEPT]]
    return pd.concat([buildings[_KEPT], *retired], ignore_index=True)
