"""Give each row of a register the dates of its building."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from pipeline.errors import BadSettings
from pipeline.register.read import Register
from pipeline.run.folder import RunFolder
from pipeline.stitch.dating import YEARS
from pipeline.storage.location import Address, Location
from pipeline.tables.count import beside
from pipeline.tables.nearby import nearby
from pipeline.tables.places import mapped_bounds
from pipeline.tables.processed import ProcessedGround
from pipeline.tables.publish import PROCESSED, Publication

MAX_DISTANCE_M = 10.0
ON_IT_M, _OVERLAP = 3.0, 0.2  # A point so near, or a footprint that shares so much, is not taken to a neighbour.
ADDED = ["building_id", *YEARS, "confidence", "flags", "distance_m", "reason"]
_TYPES = {"building_id": "Int64", "confidence": "float32", "flags": "str"} | dict.fromkeys(YEARS, "Int32")


def date_register(
    out: Address,
    register: str | os.PathLike[str] | pd.DataFrame,
    *,
    crs: str | None = None,
    xy: tuple[str, str] | None = None,
    layer: str | None = None,
    max_distance: float = MAX_DISTANCE_M,
    standing_in: int | None = None,
) -> gpd.GeoDataFrame:
    """Every row, in order and in the register's own CRS, followed by the columns `ADDED`.

    A row matches the building that it overlaps most, or else the nearest within `max_distance` metres.
    The register is of today, so demolished buildings match nothing, unless `standing_in` gives its year.
    """
    if not 0 <= max_distance <= 500:
        raise BadSettings(f"--max-distance: {max_distance:g} is not from 0 to 500. Give metres, such as 10.")
    folder, source = RunFolder(out), register if isinstance(register, pd.DataFrame) else Path(register)
    run, tables = folder.existing(), Publication.whole(folder, "buildings", "missing", PROCESSED)
    table, shapes = Register(source=source, crs=crs, xy=xy, layer=layer).read(run["crs"], mapped_bounds(run))
    index = shapely.STRtree(shapes)

    def candidates(part: Location) -> list[pd.DataFrame]:
        return [
            _best(_ranked(pairs, shapes, standing_in, max_distance)) for pairs in nearby([part], index, max_distance)
        ]

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as threads:
        found = [pairs for own in threads.map(candidates, tables.parts("buildings")) for pairs in own]
    nothing = pd.DataFrame(columns=[*_TYPES, "asker", "distance_m", "overlap", "is_other_time", "is_on_it"])
    best = _best(pd.concat(found) if found else nothing).set_index("asker")
    reasons = _why_unknown(index, ProcessedGround(tables, run), run)
    # Where nobody looked, the row's own building may be there, and the nearest that was found is a neighbour.
    best = best[best["is_on_it"].to_numpy(bool) | (reasons[best.index.to_numpy(int)] == "")]
    is_other_time = best["is_other_time"].to_numpy(bool)
    ours = best[~is_other_time].astype(_TYPES | {"distance_m": "float64"}).reindex(range(len(table)))

    reasons[reasons == ""] = f"no building within {max_distance:g} m"
    other_time = "only a demolished building" if standing_in is None else f"no building of {standing_in}"
    reasons[best.index[is_other_time].to_numpy(int)] = other_time
    ours["reason"] = pd.Series(reasons, dtype="str").where(ours["building_id"].isna())
    return beside(table, ours[ADDED].round({"distance_m": 2, "confidence": 2}).set_axis(table.index))


def _why_unknown(index: shapely.STRtree, ground: ProcessedGround, run: dict[str, Any]) -> NDArray[np.object_]:
    """For each row of the register, why the tables say nothing of its place, or an empty string."""
    reasons = np.full(len(index.geometries), "outside the maps", object)
    for box in np.unique(np.round([sheet["bounds"] for sheet in run["sheets"]], -1), axis=0):
        reasons[index.query(shapely.box(*box))] = "not processed"
    reasons[ground.holds(index)] = ""
    reasons[index.query(ground.failed, "intersects")] = "its chunk failed"
    reasons[shapely.is_missing(index.geometries)] = "no coordinates"
    return reasons


def _ranked(pairs: pd.DataFrame, shapes: NDArray[Any], year: int | None, max_distance: float) -> pd.DataFrame:
    own, found, overlap = shapes[pairs["asker"]], pairs["geometry"].to_numpy(), np.zeros(len(pairs))
    is_on_it, is_near = pairs["distance_m"].to_numpy() <= ON_IT_M, np.ones(len(pairs), bool)
    areas = np.flatnonzero(shapely.area(own) > 0)
    overlap[areas] = shapely.area(shapely.intersection(own[areas], found[areas]))
    is_on_it[areas] = overlap[areas] > _OVERLAP * np.minimum(shapely.area(own[areas]), shapely.area(found[areas]))
    # From edge to edge, every neighbour would be near.
    is_near[areas] = is_on_it[areas] | shapely.dwithin(shapely.centroid(own[areas]), found[areas], max_distance)
    is_other_time = (
        pairs["gone_by"].notna() if year is None else (pairs["gone_by"] <= year) | (pairs["built_after"] >= year)
    )
    ranks = {"overlap": overlap, "is_on_it": is_on_it, "is_other_time": is_other_time.fillna(False)}
    return pairs.drop(columns="geometry").assign(**ranks)[is_near]


def _best(pairs: pd.DataFrame) -> pd.DataFrame:
    """For each row of the register. Of buildings that fit it equally, the one that was seen last."""
    order = {"is_on_it": False, "is_other_time": True, "overlap": False, "distance_m": True}
    order |= {"last_seen": False, "building_id": True}
    return pairs.sort_values(list(order), ascending=list(order.values())).drop_duplicates("asker")
