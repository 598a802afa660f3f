"""End buildings where they merge, split or are replaced, and say which came from which.

The tracker follows whatever stands on a site, so one track may be several buildings in turn.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from pipeline.stitch.changes import Mask, Rows, Sightings
from pipeline.stitch.graph import components
from pipeline.stitch.seams import PRECEDENCE
from pipeline.stitch.sites import shared_sites

LINEAGE = pa.schema([("parent_id", pa.int64()), ("child_id", pa.int64()), ("kind", pa.string()), ("year", pa.int32())])
_ON_SITE = 0.2  # Of the smaller of two footprints.
_PART = 0.5  # The share of a part that lies in the whole.
_APART_PX = 0.5


def trace_lineage(observations: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The observations, with `building` numbered anew and true under `extended` in the year of an extension,
    and the rows of `LINEAGE` in those numbers. The observations come ordered by building and year.
    """
    is_present = (observations["state"] == "present").to_numpy()
    seen = Sightings(observations[is_present])
    old, new = _successions(observations, is_present, seen)
    shared = seen.shared(old, new)
    merges = _are_parts(seen, old, new, shared)
    splits = _are_parts(seen, new, old, shared) & ~merges
    is_cut = seen.is_first.copy()  # Whether a building begins with this row.
    grouped = merges | splits
    is_cut[new[grouped]], is_cut[(old[grouped] + 1) % max(len(is_cut), 1)] = True, True
    reshaped = seen.reshaped()
    is_cut[(replaced := seen.lasting(seen.are_different, reshaped, is_cut.cumsum())) + 1] = True

    # What is left of the successions from a building's end to another's beginning.
    is_free = ~np.isin(old, [*old[grouped], *replaced]) & ~np.isin(new, [*new[grouped], *(replaced + 1)])
    is_free &= np.roll(is_cut, -1)[old] & is_cut[new] & (shared > _ON_SITE * seen.area[[old, new]].min(axis=0))
    is_free &= _is_largest(shared * is_free, old) & _is_largest(shared * is_free, new)
    differs = is_free.copy()
    differs[is_free] = seen.are_different(old[is_free], new[is_free])
    life = is_cut.cumsum() - 1
    same = is_free & ~differs & (shared > _PART * seen.area[[old, new]].max(axis=0))
    life = components(life[[old[same], new[same]]], int(is_cut.sum()))[life]

    kinds = {"merge": merges, "split": splits, "replacement": differs}
    pairs = {kind: np.array([old[own], new[own]]) for kind, own in kinds.items()}
    pairs["replacement"] = np.c_[pairs["replacement"], [replaced, replaced + 1]]
    lineage = pd.concat(
        pd.DataFrame({"parent_id": life[parent], "child_id": life[child], "kind": kind, "year": seen.year[child]})
        for kind, (parent, child) in pairs.items()
    )
    extended = np.zeros(len(observations), bool)
    extended[np.flatnonzero(is_present)[seen.lasting(seen.are_extended, reshaped, life) + 1]] = True
    parent, child = np.concatenate(list(pairs.values()), axis=1)
    displaced = _keys(life[np.r_[parent, child]], seen.year[np.r_[child, parent]])
    return _renumbered(observations.assign(extended=extended), is_present, life, displaced), lineage


def _keys(building: np.ndarray, year: np.ndarray) -> Rows:
    return np.asarray(building.astype(np.int64) << 32 | year)


def _successions(observations: pd.DataFrame, is_present: Mask, seen: Sightings) -> Rows:
    """Pairs of sightings on one site, with no edition between that shows it otherwise.

    Beside those of two tracks there are the steps of each track that goes on through the change.
    """
    old, new = (is_present.cumsum() - 1)[shared_sites(observations)]
    keys = _keys(observations["building"].to_numpy(), observations["year"].to_numpy())
    telling = np.r_[0, (observations["state"] != "unknown").cumsum()]

    def is_silent(own: Rows) -> Mask:
        since, until = (_keys(seen.building[own], seen.year[end]) for end in (old, new))
        return np.asarray(telling[keys.searchsorted(since, "right")] == telling[keys.searchsorted(until)])

    goes_on = ~seen.is_last[old] & (np.roll(seen.year, -1)[old] == seen.year[new])
    came_on = ~seen.is_first[new] & (seen.year[new - 1] == seen.year[old])
    fits = (goes_on | seen.is_last[old]) & (came_on | seen.is_first[new]) & is_silent(old) & is_silent(new)
    fits &= seen.are_comparable(old, new)
    steps = np.r_[old[fits & goes_on], new[fits & came_on] - 1]
    return np.unique(np.c_[[old[fits], new[fits]], [steps, steps + 1]], axis=1)


def _are_parts(seen: Sightings, part: Rows, whole: Rows, shared: np.ndarray) -> Mask:
    """Which pairs belong to a whole with several parts. Parts that touch are one building read as two."""
    inside = np.flatnonzero(shared > _PART * seen.area[part])
    pairs = pd.DataFrame({"pair": inside, "whole": whole[inside]})
    one, other = (pairs := pairs.merge(pairs, on="whole"))[["pair_x", "pair_y"]].to_numpy().T
    gaps = shapely.distance(seen.shape[part[one]], seen.shape[part[other]])
    return np.isin(np.arange(len(part)), one[gaps > _APART_PX * seen.blur_m[part[one]]])


def _is_largest(values: np.ndarray, groups: Rows) -> Mask:
    """Of equals none is, so the order of the rows decides nothing."""
    return np.asarray(pd.Series(values).groupby(groups).rank(method="max", ascending=False) == 1)


def _renumbered(observations: pd.DataFrame, is_present: Mask, life: Rows, displaced: Rows) -> pd.DataFrame:
    """Each life gets a row for every year of the tracks that it comes from.

    It is absent where they show another, and in the `displaced` years, when a parent or a child has its ground.
    """
    track = observations["building"].to_numpy()
    own = np.full(len(track), -1)
    own[is_present] = life
    lives = pd.DataFrame({"track": track[is_present], "building": life}).drop_duplicates()
    taken = pd.DataFrame({"track": track, "row": np.arange(len(track))}).merge(lives)
    rows = observations.iloc[taken["row"]].assign(building=taken["building"].to_numpy()).reset_index(drop=True)
    is_own = own[taken["row"]] == rows["building"]
    span = rows["year"].where(is_own).groupby(rows["building"])
    is_outside = (rows["year"] < span.transform("min")) | (rows["year"] > span.transform("max"))
    is_absent = ~is_own & ((rows["state"] == "present") | (is_outside & (rows["reason"] == "missed")))
    is_absent |= ~is_own & np.isin(_keys(rows["building"].to_numpy(), rows["year"].to_numpy()), displaced)
    rows.loc[is_absent, ["state", "reason", "score", "geometry", "extended"]] = "absent", None, 0.0, None, False
    twice = rows[rows["building"].isin(lives.loc[lives.duplicated("building"), "building"])]
    twice = twice.assign(rank=twice["state"].map(PRECEDENCE)).sort_values(["rank", "reason", "score", "sheet_id"])
    return rows.drop(twice.index[twice.duplicated(["building", "year"])])
