"""Every edition of the Swiss national maps, from the tile layer `ch.swisstopo.zeitreihen`.

The layer of a year is a patchwork of sheets of several years and scales, and its tiles do not say which.
The geoportal's `identify` service does: of the sheets in an area, it names those that are drawn on top.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

import shapely
from shapely.geometry import shape

from pipeline.errors import BadSettings
from pipeline.grid import LonLatBox
from pipeline.sources.downloads import DownloadFailed, Downloads, is_url, progress, shown
from pipeline.sources.listing import Listing
from pipeline.sources.mosaics import TileLayer, check_tile_count, list_tiles
from pipeline.sources.outlines import largest_part, polygons_of
from pipeline.sources.wmts import ZEITREIHEN, find_layers
from pipeline.years import Years, parse_year

_LV95 = "EPSG:2056"
_SLIVER_M = 10  # Outlines of neighbouring sheets do not quite meet.
_MALFORMED = KeyError, TypeError, AttributeError, ValueError, shapely.errors.ShapelyError


@dataclass(frozen=True)
class _Edition:
    sheet: str
    year: int
    scale: int


def list_zeitreihen(wmts: str, api: str, downloads: Downloads, *, box: LonLatBox, years: range, zoom: int) -> Listing:
    if not is_url(api):
        raise BadSettings(f"--api {shown(api)}: not a web address. Give one that starts with https://.")
    times = find_layers([wmts], downloads, box=box, zoom=str(zoom), names=[ZEITREIHEN], years=[])
    if times[0].matrix.crs != _LV95:
        raise BadSettings(f"--wmts {shown(wmts)}: its tiles are not in {_LV95}. Give the capabilities for that CRS.")
    if not times[0].tiles:
        raise BadSettings(f"{ZEITREIHEN}: has no map in this box. Give one in Switzerland, longitude first.")
    check_tile_count(times[:1])
    known = f"{times[0].years.last} to {times[-1].years.last}"
    times = [time for time in times if time.years.last in years]
    layers, taken = [], dict[_Edition, shapely.Geometry]()
    with progress(len(times), "years") as bar:
        for time in times:
            for edition, ground in _editions_shown(api, downloads, time).items():
                before = taken.get(edition, shapely.Polygon())
                if edition.year in years and not _inner(new := polygons_of(ground - before)).is_empty:
                    taken[edition] = before | new
                    layers.append(_layer_of(edition, new, time))
            bar.update()
    if not layers:
        raise BadSettings(f"{ZEITREIHEN}: has no such sheet. Check --bbox, and --years: it runs from {known}.")
    listing = list_tiles(layers, downloads, None, [])
    return replace(listing, entries=[replace(entry, credit="© swisstopo") for entry in listing.entries])


def _layer_of(edition: _Edition, ground: shapely.Geometry, time: TileLayer) -> TileLayer:
    return replace(
        time,
        years=Years(edition.year, edition.year),
        tiles=time.tiles & time.matrix.tiles_under(ground.bounds),
        sheet=edition.sheet,
        scale=edition.scale,
        outline=ground,
    )


def _editions_shown(api: str, downloads: Downloads, time: TileLayer) -> dict[_Edition, shapely.Geometry]:
    """Each with the ground on which it can be seen. What lies lower is found by asking for the rest of the area."""
    visible: dict[_Edition, shapely.Geometry] = {}
    left = shapely.box(*time.matrix.bounds_of(time.tiles))
    while not (inner := _inner(left)).is_empty:
        asked = _one_ring(inner)
        near = asked.buffer(_SLIVER_M + 1, join_style="mitre")
        found = [sheet for sheet in _identify(api, downloads, asked, time.years.last) if (sheet[1] & asked).area]
        for edition, outline in found:
            ground = polygons_of(outline & near)
            visible[edition] = polygons_of(ground & left) | visible.get(edition, shapely.Polygon())
            left = polygons_of(left - ground)
        if not found:
            left = polygons_of(left - near)
    return visible


def _one_ring(area: shapely.Geometry) -> shapely.Polygon:
    """A part of the area that has no hole, as the service takes no other polygon."""
    while (part := largest_part(area)).interiors:
        west, south, _, north = part.bounds
        area = polygons_of(part & shapely.box(west, south, part.interiors[0].centroid.x, north))
    return part


def _inner(ground: shapely.Geometry) -> shapely.Geometry:
    return ground.buffer(-_SLIVER_M, join_style="mitre").simplify(1)


def _identify(
    api: str, downloads: Downloads, area: shapely.Polygon, year: int
) -> list[tuple[_Edition, shapely.Geometry]]:
    base, mark, query = api.partition("?")
    url = f"{base.rstrip('/')}/rest/services/all/MapServer/identify{mark}{query}"
    ring = shapely.get_coordinates(shapely.orient_polygons(area, exterior_cw=True)).round().astype(int)
    west, south = map(round, area.bounds[:2])
    parameters = {
        "layers": f"all:{ZEITREIHEN}",
        "timeInstant": year,
        "sr": 2056,
        "geometryType": "esriGeometryPolygon",
        "geometry": json.dumps({"rings": [ring.tolist()]}),
        "geometryFormat": "geojson",
        "tolerance": 0,
        # Which series is on top depends on the zoom. Below 2.5 m a pixel it is always the same.
        "mapExtent": f"{west},{south},{west + 1000},{south + 1000}",
        "imageDisplay": "1000,1000,96",
    }
    try:
        results = json.loads(downloads.read(url, parameters))["results"]
        return [(_edition(found["properties"]), polygons_of(shape(found["geometry"]))) for found in results]
    except _MALFORMED:
        raise DownloadFailed(
            url, f"its answer for {year} does not give each sheet's series, year and outline"
        ) from None


def _edition(properties: dict[str, Any]) -> _Edition:
    series = properties["produkt"]  # Such as ta25: the Siegfried atlas at 1:25,000.
    name = " ".join(str(part) for part in (series, properties.get("kbnum"), properties.get("kbbez")) if part)
    return _Edition(name, parse_year(str(properties["release_year"])), int(re.sub(r"\D", "", series)) * 1000)
