"""From what each edition shows of a building to the intervals in which it came and went."""

import numpy as np
import pandas as pd
import shapely
from shapely.geometry.base import BaseGeometry

YEARS = ["built_after", "first_seen", "last_seen", "gone_by"]


def date_buildings(observations: pd.DataFrame) -> pd.DataFrame:
    """One row for each `building`. Only `absent` bounds an interval, at its sheet's `year_from`.

    Each observation also has its sheet's `year_from`, and `unaligned` if that sheet did not lock on.
    """
    present = observations[observations["state"] == "present"].sort_values("year").groupby("building")
    buildings = present.agg(
        geometry=("geometry", "last"),
        first_seen=("year", "min"),
        last_seen=("year", "max"),
        confidence=("confidence", "max"),
    )
    absent = observations[observations["state"] == "absent"].join(buildings[["first_seen", "last_seen"]], on="building")
    before, after = absent["year"] < absent["first_seen"], absent["year_from"] > absent["last_seen"]
    buildings["built_after"] = absent[before].groupby("building")["year_from"].max()
    buildings["gone_by"] = absent[after].groupby("building")["year_from"].min()
    dated = observations.join(buildings[YEARS], on="building")
    proven = dated["year"].where(dated["state"] == "present", dated["year_from"])
    decisive = dated[YEARS].eq(proven, axis=0).any(axis=1)
    flagged = {
        "gap": absent.loc[~before & (absent["year"] < absent["last_seen"]), "building"],
        "unaligned": dated.loc[decisive & dated["unaligned"], "building"],
    }
    flags = pd.Series("", buildings.index, dtype="str")
    for flag, holders in flagged.items():
        flags[buildings.index.isin(holders)] += f",{flag}"
    return buildings.astype(dict.fromkeys(YEARS, "Int32")).assign(flags=flags.str.lstrip(","))


def with_uncovered_years(
    observations: pd.DataFrame, outlines: pd.Series, footprints: list[BaseGeometry], years: list[int], reach_m: float
) -> pd.DataFrame:
    """Add `unknown` for each year that has a sheet within reach of a building but none on it."""
    building, sheet = shapely.STRtree(footprints).query(shapely.centroid(outlines.to_numpy()), "dwithin", reach_m)
    nearby = pd.DataFrame({"building": outlines.index[building], "year": np.array(years, np.int32)[sheet]})
    every = observations.merge(nearby.drop_duplicates(), how="outer", on=["building", "year"])
    return every.assign(state=every["state"].fillna("unknown"))
