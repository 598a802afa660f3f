"""Building ids that last from run to run.

The ledger has a row for every id ever given out, so that none is given again, and a building that
drops out of one run gets its id back in the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

_SAME_IOU = 0.4
_REDATED_IOU = 0.8


@dataclass(frozen=True, eq=False)
class Claims:
    """For each building of a place, the id that it has the best claim to, or 0, and how good that claim is."""

    ids: NDArray[np.int64]
    strengths: NDArray[np.float32]

    @classmethod
    def none(cls, count: int) -> Claims:
        return cls(np.zeros(count, np.int64), np.zeros(count, np.float32))


def best_claims(observations: pd.DataFrame, ledger: gpd.GeoDataFrame) -> pd.DataFrame:
    """The `building_id` and the `strength` of each `building` that matches a ledger row.

    A row matches if the building has much the same outline in a year of the row's lifetime. If no sheet
    of those years is on the spot any longer, as when a year has been corrected, a closer match in any year will do.
    """
    present = observations[observations["state"] == "present"]
    old, new = ledger.geometry.to_numpy(), present["geometry"].to_numpy()
    seen, known = shapely.STRtree(old).query(new)
    shared = shapely.area(shapely.intersection(new[seen], old[known]))
    pairs = pd.DataFrame(
        {column: present[column].to_numpy()[seen] for column in ("building", "year")}
        | {column: ledger[column].to_numpy(np.int64)[known] for column in ("building_id", "first_seen", "last_seen")}
        | {"iou": shared / (shapely.area(new[seen]) + shapely.area(old[known]) - shared)}
    )
    alive = pairs["year"].between(pairs["first_seen"], pairs["last_seen"])
    mapped = observations.loc[observations["sheet"].notna(), ["building", "year"]]
    others = pairs[~alive & (pairs["iou"] > _REDATED_IOU)].drop(columns="year").reset_index().merge(mapped)
    refuted = others["year"].between(others["first_seen"], others["last_seen"]).groupby(others["index"]).any()
    fits = (alive & (pairs["iou"] > _SAME_IOU)) | pairs.index.isin(refuted.index[~refuted])
    best = pairs.assign(strength=pairs["iou"] + alive)[fits]
    best = best.sort_values(["strength", "building_id"], ascending=[False, True]).drop_duplicates("building")
    return best[["building", "building_id", "strength"]]


def settled_ids(places: Sequence[Claims], highest: int) -> list[NDArray[np.int64]]:
    """Each id goes to its best claim. The other buildings get new ones above `highest`, in order."""
    ids, strengths = (np.concatenate([getattr(own, name) for own in places]) for name in ("ids", "strengths"))
    contested = np.flatnonzero((np.bincount(ids)[ids] > 1) & (ids > 0))
    ranked = contested[np.lexsort([-strengths[contested], ids[contested]])]
    is_beaten = np.diff(ids[ranked], prepend=0) == 0
    ids[ranked[is_beaten]] = 0
    ids[ids == 0] = highest + 1 + np.arange((ids == 0).sum())
    return np.split(ids, np.cumsum([len(own.ids) for own in places])[:-1])
