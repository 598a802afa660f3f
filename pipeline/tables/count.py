"""How many buildings there are, by interval and by the user's regions."""

from typing import Any, Literal

import geopandas as gpd
import pandas as pd
import shapely

from pipeline.errors import BadSettings
from pipeline.run.folder import RunFolder
from pipeline.storage.location import Address
from pipeline.tables.places import Places
from pipeline.tables.publish import PROCESSED, Publication
from pipeline.tables.query import Conditions, batches
from pipeline.tables.regions import Polygons

By = Literal["all", "built", "gone"]
_INTERVALS = {"all": [], "built": ["built_after", "first_seen"], "gone": ["last_seen", "gone_by", "fate"]}


def count(out: Address, by: By = "all", regions: Polygons | None = None, **conditions: Any) -> gpd.GeoDataFrame:
    """The number of `buildings` that meet the conditions of `query`, in each interval and region.

    A building counts for the regions that hold a point inside it, so for one only where they do not overlap.
    A region's rows have its own columns and its polygon, in its own CRS. Without regions, `geometry` is empty.
    They also have its `processed_share`, and where that is 0, `buildings` is null.
    """
    if by not in _INTERVALS:
        raise BadSettings(f"--count: cannot count by {by!r}. Give one of {', '.join(_INTERVALS)}.")
    asked, run = Conditions(**conditions), (folder := RunFolder(out)).existing()
    asked.check_layer(out, regions)
    keys = ["region", *_INTERVALS[by], *["certain"] * asked.possibly]
    areas = gpd.GeoDataFrame(geometry=[None], crs=run["crs"])
    placed = areas.geometry
    if regions is not None:
        places = Places(Publication.whole(folder, "missing", PROCESSED), run)
        areas, placed, shares = places.regions("--regions", regions, asked.layer)
    shapes, counted = placed.to_numpy(), []
    shapely.prepare(shapes)
    for found in batches(out, asked, None if regions is None else shapely.box(*placed.total_bounds)):
        rows = pd.DataFrame(found).assign(region=0, buildings=1, fate=found.get("fate"))
        if regions is not None:
            region, row = shapely.STRtree(found.representative_point()).query(shapes, "intersects")
            rows = rows.iloc[row].assign(region=region)
        counted.append(_summed(rows, keys))
    counts = _summed(pd.concat(counted), keys).sort_values(keys, na_position="first").set_index("region")
    if regions is not None or by == "all":  # A region with none has a row that says so.
        counts = counts.join(pd.DataFrame(index=areas.index), how="right").fillna({"buildings": 0})
    counts = counts.astype({"buildings": "int64" if regions is None else "Int64"})
    if regions is not None:
        counts["buildings"] = counts["buildings"].mask((counts["buildings"] == 0) & (shares[counts.index] == 0))
        counts["processed_share"] = shares[counts.index].round(3)
    return beside(areas.loc[counts.index].reset_index(drop=True), counts.reset_index(drop=True))


def _summed(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.groupby(keys, dropna=False, as_index=False)["buildings"].sum()


def beside(own: pd.DataFrame, ours: pd.DataFrame) -> Any:
    """The user's columns keep their names. Where one has the name of one of ours, ours gets a prefix."""
    taken, names = {str(name).casefold() for name in own.columns}, {}
    for name in ours.columns:
        names[name] = name
        while names[name] in taken:
            names[name] = f"mapstrata_{names[name]}"
    return pd.concat([own, ours.rename(columns=names)], axis=1)
