"""From what each edition shows of a building to the intervals in which it came and went."""

import numpy as np
import pandas as pd
import shapely

YEARS = ["built_after", "first_seen", "last_seen", "gone_by"]
EVENT_CONFIDENCES = ["built_confidence", "gone_confidence"]
FATES = ("standing", "demolished", "merged", "split", "replaced", "unknown")
_FATE_OF_PARENT = {"merge": "merged", "split": "split", "replacement": "replaced"}


def date_buildings(observations: pd.DataFrame, lineage: pd.DataFrame | None = None) -> pd.DataFrame:
    """One row for each `building`. Only `absent` bounds an interval, at its sheet's `year_from`.

    Each observation also has its sheet's `year_from`, and the `certainty`, `displaced` and `extended` of decoding.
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
    built, gone = (
        absent[own].sort_values("year_from").drop_duplicates("building", keep=keep).set_index("building")
        for own, keep in ((before, "last"), (after, "first"))
    )
    buildings["built_after"], buildings["gone_by"] = built["year_from"], gone["year_from"]
    for column, bounds in zip(EVENT_CONFIDENCES, (built, gone), strict=True):
        buildings[column] = (bounds["certainty"] * buildings["confidence"]).astype("float32")
    buildings["fate"] = _fates(buildings, observations, gone)
    if lineage is not None:
        kinds = lineage[lineage["parent_id"].isin(gone.index)].sort_values("kind").drop_duplicates("parent_id")
        buildings.loc[kinds["parent_id"], "fate"] = kinds["kind"].map(_FATE_OF_PARENT).to_numpy()
    seen = observations.join(buildings[["first_seen", "last_seen"]], on="building")
    missed = (seen["state"] == "absent") | (seen["reason"] == "missed")
    flagged = {
        "gap": seen.loc[missed & seen["year"].between(seen["first_seen"], seen["last_seen"]), "building"],
        "unaligned": seen.loc[seen["reason"] == "unaligned", "building"],
        "extended": seen.loc[seen["extended"], "building"],
    }
    flags = pd.Series("", buildings.index, dtype="str")
    for flag, holders in flagged.items():
        flags[buildings.index.isin(holders)] += f",{flag}"
    return buildings.astype(dict.fromkeys(YEARS, "Int32")).assign(flags=flags.str.lstrip(","))


def _fates(buildings: pd.DataFrame, observations: pd.DataFrame, gone: pd.DataFrame) -> pd.Series:
    """A building is standing if the newest edition that covers it shows it."""
    newest = observations[observations["sheet"].notna()].groupby("building")["year"].max().reindex(buildings.index)
    fates = pd.Series(np.where(buildings["last_seen"] == newest, "standing", "unknown"), buildings.index, "str")
    fates[gone.index] = np.where(gone["displaced"], "replaced", "demolished")
    return fates


def are_demolished(buildings: pd.DataFrame) -> pd.Series:
    """Releases before 0.7.0 stored no `fate`, and took every building that had gone for demolished."""
    fates = buildings.reindex(columns=["fate"])["fate"]
    return (fates == "demolished") | (fates.isna() & (buildings["gone_by"].fillna(0) > 0))


def with_uncovered_years(
    observations: pd.DataFrame, outlines: pd.Series, sheets: pd.DataFrame, reach_m: float
) -> pd.DataFrame:
    """Add `unknown` for each year that has a sheet within reach of a building but none on it.

    `sheets` has the `year` and `ground` of each, and whether it is `unreadable`.
    """
    places, grounds = shapely.centroid(outlines.to_numpy()), sheets["ground"].to_numpy()
    building, sheet = shapely.STRtree(grounds).query(places, "dwithin", reach_m)
    lost = sheets["unreadable"].to_numpy()[sheet]
    lost[lost] = shapely.intersects(places[building[lost]], grounds[sheet[lost]])
    nearby = pd.DataFrame({"building": outlines.index[building], "year": sheets["year"].to_numpy(np.int32)[sheet]})
    nearby = nearby.assign(lost=lost).groupby(["building", "year"], as_index=False).max()
    every = observations.merge(nearby, how="outer", on=["building", "year"])
    why = np.where(every.pop("lost").fillna(False), "unreadable", "uncovered")
    return every.assign(state=every["state"].fillna("unknown"), reason=every["reason"].mask(every["state"].isna(), why))
