"""The grid that a first run chooses for its sheets."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pyproj import CRS, Geod

from pipeline.catalogue.sheet import Sheet
from pipeline.grid import LON_LAT, Grid, transformer

_SCALE_TOLERANCE = 0.005


def default_grid(sheets: Sequence[Sheet], crs: str | None, resolution_m: float | None) -> Grid:
    """The sheets' commonest CRS if it is in metres and true to scale, else the local UTM zone."""
    if crs is None:
        lon, lat = sorted(sheet.footprint(LON_LAT).centroid.coords[0] for sheet in sheets)[len(sheets) // 2]
        own = Counter(sheet.crs for sheet in sheets).most_common(1)[0][0]
        crs = CRS(own).to_string() if is_in_metres(own) and _is_true_to_scale(own, lon, lat) else utm_zone(lon, lat)
    return Grid(crs, resolution_m or float(f"{min(sheet.pixel_m(crs) for sheet in sheets):.6g}"))


def utm_zone(lon: float, lat: float) -> str:
    return f"EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60}"


def is_in_metres(crs: str) -> bool:
    return CRS(crs).is_projected and CRS(crs).axis_info[0].unit_conversion_factor == 1


def _is_true_to_scale(crs: str, lon: float, lat: float) -> bool:
    lons, lats, _ = Geod(ellps="WGS84").fwd([lon] * 3, [lat] * 3, [0, 0, 90], [0, 1000, 1000])
    x, y = np.array(transformer(LON_LAT, crs).transform(lons, lats))
    return bool((np.abs(np.hypot(x[1:] - x[0], y[1:] - y[0]) / 1000 - 1) < _SCALE_TOLERANCE).all())
