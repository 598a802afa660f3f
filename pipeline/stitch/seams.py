"""Join the tracks that neighbouring chunks found of one building."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from model_core.measurements import FINDINGS, denied, shown
from model_core.sam.proposals import JOINT_AREA_PX, SAME_GROUND
from pipeline.segment.chunk import CHUNK_RESULT
from pipeline.stitch.graph import components
from pipeline.stitch.sites import shared_sites
from pipeline.storage.location import Location
from pipeline.storage.parquet import read_rows

# When the parts of a building disagree about a year, the first of these holds.
_PRECEDENCE = {"present": 0, "unknown": 1, "absent": 2}
_MOST_SLENDER = 100  # Length over width, were the outline a straight ribbon.


@dataclass(frozen=True)
class Picks:
    """Tracks by chunk: those to take from other places' chunks, and those of a place's own to leave out."""

    only: dict[str, list[int]] = field(default_factory=dict)
    without: dict[str, list[int]] = field(default_factory=dict)


def read_chunks(results: Location, names: Sequence[str]) -> pd.DataFrame:
    """Each row has its `chunk`, by place in `names`, and its `own_track` there. `track` is numbered across chunks.

    `state` is what the row says by itself, before it is decoded.
    """
    tables = results.each(lambda name: read_rows(results / name), names)
    rows = pa.concat_tables([CHUNK_RESULT.empty_table(), *tables]).to_pandas()
    rows["chunk"] = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    rows["own_track"], rows["track"] = rows["track"], rows.groupby(["chunk", "track"]).ngroup()
    rows["geometry"], findings = shapely.from_wkb(rows["geometry"].to_numpy()), rows[list(FINDINGS)].to_numpy()
    is_shown = rows["geometry"].notna() & (shown(findings) > 0.5)
    rows["state"] = np.select([is_shown, denied(findings) > 0.5], ["present", "absent"], "unknown")
    return rows


def read_picked(results: Location, own: Sequence[str], picks: Picks) -> pd.DataFrame:
    rows = read_chunks(results, names := sorted({*own, *picks.only}))
    is_kept = np.ones(len(rows), bool)
    tracks, starts = rows["own_track"].to_numpy(), rows["chunk"].searchsorted(np.arange(len(names) + 1))
    for name, start, stop in zip(names, starts, starts[1:], strict=False):
        if listed := picks.only.get(name) or picks.without.get(name):
            is_kept[start:stop] = np.isin(tracks[start:stop], listed, invert=name not in picks.only)
    return rows[is_kept].drop(columns="own_track").assign(track=pd.factorize(rows["track"][is_kept], sort=True)[0])


def crossing_tracks(
    results: Location, own: list[str], around: list[str], pixel_m: float
) -> list[list[tuple[str, int]]]:
    """For each site that both a place and the chunks around it have found, its tracks, by chunk and number.

    A site is a building with all that stood on its ground before and after, so lineage never leaves a place.
    """
    names = np.array(sorted([*own, *around]))
    rows = read_chunks(results, names.tolist())
    rows["building"] = building = _buildings(rows, pixel_m)[rows["track"]]
    tracks = rows.assign(site=components(building[shared_sites(rows)], len(rows))[building]).drop_duplicates("track")
    is_own = pd.Series(np.isin(names, own)[tracks["chunk"]], tracks.index).groupby(tracks["site"])
    crossing = tracks[is_own.transform("any") & ~is_own.transform("all")]
    groups: dict[int, list[tuple[str, int]]] = {}
    for site, chunk, track in crossing[["site", "chunk", "own_track"]].to_numpy().tolist():
        groups.setdefault(site, []).append((str(names[chunk]), track))
    return list(groups.values())


def join_seams(rows: pd.DataFrame, pixel_m: float, tracked: bool = True) -> pd.DataFrame:
    """One row for each building and year. Buildings are numbered from 0, in the column `building`.

    `tracked` rows come from a tracker, and not from a reader.
    """
    rows = rows.assign(building=_buildings(rows, pixel_m)[rows["track"]], rank=rows["state"].map(_PRECEDENCE))
    rows[["confidence", "side_m"]] = rows.groupby("building")[["confidence", "side_m"]].transform("max")
    rows = rows.sort_values(["building", "year", "rank", "score"], ascending=[True, True, True, False], kind="stable")
    joined = rows.drop_duplicates(["building", "year"]).set_index(["building", "year"])
    present = rows[rows["state"] == "present"]
    split = present[present.duplicated(["building", "year"], keep=False)]
    if len(split):
        whole = split.groupby(["building", "year"])["geometry"].agg(shapely.union_all)
        joined.loc[whole.index, "geometry"] = whole
    joined = _without_street_grids(joined.reset_index(), rows.loc[rows["partial"] & tracked, "building"])
    return joined.drop(columns=["chunk", "track", "partial", "is_own", "state", "rank"])


def _without_street_grids(joined: pd.DataFrame, grown: pd.Series) -> pd.DataFrame:
    """A mask that is followed from window to window can run along heavy streets. Only the whole shows it."""
    suspects = joined[joined["building"].isin(grown)]
    shapes = suspects["geometry"].to_numpy()
    streets = suspects.loc[shapely.length(shapes) ** 2 / (4 * shapely.area(shapes)) > _MOST_SLENDER, "building"]
    return joined[~joined["building"].isin(streets)]


def _buildings(rows: pd.DataFrame, pixel_m: float) -> np.ndarray:
    """Tracks of different chunks that hold the same ground in some year are one building."""
    links = [np.zeros((2, 0), int)]
    for _, year in rows[rows["state"] == "present"].groupby("year"):
        shapes, chunk, partial = (year[column].to_numpy() for column in ("geometry", "chunk", "partial"))
        pairs = shapely.STRtree(shapes).query(shapes)
        a, b = pairs[:, chunk[pairs[0]] < chunk[pairs[1]]]
        enough = SAME_GROUND * np.minimum(shapely.area(shapes[a]), shapely.area(shapes[b]))
        enough = np.where(partial[a] & partial[b], np.minimum(enough, JOINT_AREA_PX * pixel_m**2), enough)
        same = shapely.area(shapely.intersection(shapes[a], shapes[b])) > enough
        links.append(year["track"].to_numpy()[[a[same], b[same]]])
    return components(np.concatenate(links, axis=1), rows["track"].nunique())
