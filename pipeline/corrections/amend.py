"""What corrections make of some buildings' rows."""

from collections.abc import Mapping
from typing import Any

import geopandas as gpd
import pandas as pd

from pipeline.corrections.stored import Correction
from pipeline.stitch.dating import EVENT_CONFIDENCES, YEARS, date_buildings

_FROM_STATES = {"gap", "unaligned"}  # The flags that dating sets anew.


def amended(
    buildings: gpd.GeoDataFrame,
    observations: gpd.GeoDataFrame,
    corrections: Mapping[int, Correction],
    sheets: list[dict[str, Any]],
) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
    """Each of the buildings must have a correction. One that is rejected, or nowhere present, loses its rows.

    `sheets` are as the manifest lists them.
    """
    seen = observations.sort_values(["building_id", "year"], ignore_index=True)
    keys = zip(seen["building_id"], seen["year"], strict=True)
    said = pd.Series([corrections[own].states.get(year) for own, year in keys], dtype="str").where(
        seen["sheet"].notna()
    )
    drawn = pd.Series(seen.index.where(seen["state"] == "present")).groupby(seen["building_id"])
    outlines = seen.geometry.to_numpy()[drawn.ffill().fillna(drawn.bfill()).to_numpy(int)]
    seen["state"], seen["reason"] = said.fillna(seen["state"]), seen["reason"].mask(said.notna())
    seen["score"] = seen["score"].mask(said.notna(), (said == "present").astype("float32"))
    seen["geometry"] = gpd.GeoSeries(outlines, crs=seen.crs).where(seen["state"] == "present")
    standing = seen.loc[seen["state"] == "present", "building_id"].unique()
    kept = [own for own in standing.tolist() if corrections[own].verdict != "rejected"]
    seen, buildings = seen[seen["building_id"].isin(kept)], buildings[buildings["building_id"].isin(kept)]
    if not kept:
        return buildings, seen

    starts = {(own["sheet"], own["year"]): own.get("year_from", own["year"]) for own in sheets}
    year_from = [starts.get(key, key[1]) for key in zip(seen["sheet"], seen["year"], strict=True)]
    plain = {"confidence": 1, "certainty": said.map({"absent": 1.0}), "displaced": False, "extended": False}
    dated = date_buildings(pd.DataFrame(seen).assign(building=seen["building_id"], year_from=year_from, **plain))
    dated, own = dated.loc[buildings["building_id"]], [corrections[own] for own in buildings["building_id"]]
    flags = [
        ",".join(filter(None, dict.fromkeys([*now.split(","), *(f for f in was.split(",") if f not in _FROM_STATES)])))
        for now, was in zip(dated["flags"], buildings["flags"] + ",reviewed", strict=True)
    ]
    is_sure = ["present" in correction.states.values() for correction in own]
    changes = {column: dated[column].array for column in (*YEARS, "geometry")}
    changes |= _events(buildings, dated.set_axis(buildings.index))
    buildings = buildings.assign(**changes, flags=flags, confidence=buildings["confidence"].mask(pd.array(is_sure), 1))
    return buildings.set_crs(seen.crs, allow_override=True), seen


def _events(before: pd.DataFrame, dated: pd.DataFrame) -> dict[str, pd.Series]:
    """An absence that the reviewer has stated is certain. Any other event keeps what the model said of it."""
    if "fate" not in before:  # A table from before 0.7.0.
        return {}
    events = {
        column: dated[column].fillna(before[column]).where(dated[bound].notna())
        for column, bound in zip(EVENT_CONFIDENCES, ("built_after", "gone_by"), strict=True)
    }
    goes_as_before = (dated["gone_by"] == before["gone_by"]).fillna(False)
    return events | {"fate": before["fate"].where(goes_as_before, dated["fate"])}
