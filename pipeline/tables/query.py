"""Ask a run which buildings stood where, and when."""

import os
from pathlib import Path

import geopandas as gpd
import pyarrow.compute as pc
import shapely

from pipeline.errors import BadRunFolder, BadSettings
from pipeline.grid import LonLatBox, box_on_ground, checked_box
from pipeline.run.folder import RunFolder


def query(
    out: str | os.PathLike[str],
    *,
    point: tuple[float, float] | None = None,
    bbox: LonLatBox | None = None,
    built_between: tuple[int, int] | None = None,
    standing_in: int | None = None,
) -> gpd.GeoDataFrame:
    """The rows of `buildings/` that meet every condition given, by id, in the run's CRS.

    `point` and `bbox` are WGS 84 degrees, and select the outlines that they touch. The years
    select what the maps prove: `built_between=(a, b)` means shown absent in `a` or later and
    then seen by `b`, and `standing_in` means seen in that year, or both before and after it.
    """
    folder = RunFolder(Path(out))
    run, path = folder.existing(), folder.path / "buildings"
    if not path.exists():
        raise BadRunFolder(f"{out}: the run has no tables yet. Finish it by repeating its `mapstrata run` command.")
    for year in (*(built_between or ()), standing_in or 0):
        if not 0 <= year <= 9999:
            raise BadSettings(f"{year} is not a year. Give one like 1950.")
    wanted = pc.scalar(True)
    if built_between:
        if built_between[0] > built_between[1]:
            raise BadSettings(f"{built_between[0]} is after {built_between[1]}. Give the earlier year first.")
        wanted &= (pc.field("built_after") >= built_between[0]) & (pc.field("first_seen") <= built_between[1])
    if standing_in is not None:
        wanted &= (pc.field("first_seen") <= standing_in) & (pc.field("last_seen") >= standing_in)
    mapped = shapely.total_bounds([shapely.box(*sheet["bounds"]) for sheet in run["sheets"]])
    places = [box_on_ground(checked_box(box), mapped, run["crs"]) for box in (point and (*point, *point), bbox) if box]
    for place in places:
        west, south, east, north = place.bounds  # NaN, which nothing matches, if it is off the map.
        wanted &= (pc.field("bbox", "xmin") <= east) & (pc.field("bbox", "xmax") >= west)
        wanted &= (pc.field("bbox", "ymin") <= north) & (pc.field("bbox", "ymax") >= south)
    found = gpd.read_parquet(path.resolve(), filters=wanted)
    for place in places:
        found = found[found.intersects(place)]
    return found.sort_values("building_id", ignore_index=True)
