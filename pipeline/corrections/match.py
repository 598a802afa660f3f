"""Which of a publication's buildings each correction is about."""

from collections.abc import Sequence

import pandas as pd
import shapely

from pipeline.corrections.stored import Correction
from pipeline.storage.location import Location
from pipeline.tables.nearby import nearby

_WITH_ITS_ID, _BY_OUTLINE_ALONE = 0.1, 0.5  # IoU. A building keeps its id when it is extended.


def matched_ids(corrections: Sequence[Correction], buildings: Sequence[Location]) -> dict[str, int]:
    """By the correction's name. It follows its id, or if ids have been given anew, its outline in its years."""
    outlines = shapely.from_wkt([own.outline for own in corrections])
    if not corrections or not (found := list(nearby(buildings, shapely.STRtree(outlines), 0))):
        return {}
    pairs = pd.concat(found, ignore_index=True)
    then = pd.DataFrame([own.model_dump(include={"building_id", "first_seen", "last_seen"}) for own in corrections])
    then, old, new = then.iloc[pairs["asker"]].set_axis(pairs.index), outlines[pairs["asker"]], pairs["geometry"]
    pairs["iou"] = shapely.area(shapely.intersection(old, new)) / shapely.area(shapely.union(old, new))
    pairs["same_id"] = (pairs["building_id"] == then["building_id"]) & (pairs["iou"] > _WITH_ITS_ID)
    meanwhile = (pairs["first_seen"] <= then["last_seen"]) & (pairs["last_seen"] >= then["first_seen"])
    pairs = pairs[pairs["same_id"] | (meanwhile & (pairs["iou"] > _BY_OUTLINE_ALONE))]
    best = pairs.sort_values(["same_id", "iou"], ascending=False, kind="stable")
    best = best.drop_duplicates("asker").drop_duplicates("building_id")
    return {corrections[n].name: own for n, own in best[["asker", "building_id"]].to_numpy().tolist()}
