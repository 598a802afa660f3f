"""Ask a run which buildings stood where, and when."""

import geopandas as gpd
import pyarrow.compute as pc
import shapely

from pipeline.errors import BadSettings
from pipeline.grid import LonLatBox, box_on_ground, checked_box
from pipeline.run.folder import RunFolder
from pipeline.storage.location import Address
from pipeline.tables.geoparquet import as_frame, joined, scan
from pipeline.tables.publish import Publication


def query(
    out: Address,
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
    folder = RunFolder(out)
    run, parts = folder.existing(), Publication.required(folder).parts("buildings")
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
    bounds = places[0].bounds if places else None  # NaN, which nothing matches, if it is off the map.
    found = as_frame(joined([rows.filter(wanted) for rows in scan(parts, bounds)]))
    for place in places:
        found = found[found.intersects(place)]
    return found.sort_values("building_id", ignore_index=True)
