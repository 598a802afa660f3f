"""A query's result as text or as a GIS file."""

from pathlib import Path

import geopandas as gpd
import pandas as pd
from pyogrio.errors import DataSourceError

from pipeline.errors import BadSettings
from pipeline.files import replacing
from pipeline.grid import LON_LAT
from pipeline.storage.parquet import encoded
from pipeline.tables.geoparquet import as_rows

_EQUAL_AREA = "EPSG:6933"  # A run's CRS need not be true to scale.
SUFFIXES = (".csv", ".json", ".geojson", ".gpkg", ".parquet")


def as_text(buildings: gpd.GeoDataFrame, form: str) -> str:
    """`table`, `csv` or `json`. In place of its outline, a building has a point inside it and its area."""
    points = buildings.representative_point().to_crs(LON_LAT)
    rows = pd.DataFrame(buildings.drop(columns="geometry")).assign(
        confidence=buildings["confidence"].astype(float).round(2),
        lon=points.x.round(7),
        lat=points.y.round(7),
        area_m2=buildings.to_crs(_EQUAL_AREA).area.round().astype(int),
    )
    if form == "csv":
        return str(rows.to_csv(index=False))
    if form == "json":
        return f"{rows.to_json(orient='records')}\n"
    return (
        f"{rows.astype('string').fillna('-').to_string(index=False)}\n" if len(rows) else "  ".join(rows.columns) + "\n"
    )


def save(buildings: gpd.GeoDataFrame, path: Path) -> None:
    """In the format that the name's ending stands for."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise BadSettings(f"{path}: no format has this ending. End the name in one of {', '.join(SUFFIXES)}.")
    try:
        with replacing(path) as draft:
            if suffix in (".csv", ".json"):
                draft.write_text(as_text(buildings, suffix[1:]))
            elif suffix == ".parquet":
                draft.write_bytes(encoded(as_rows(buildings)))
            else:
                (buildings.to_crs(LON_LAT) if suffix == ".geojson" else buildings).to_file(draft, layer="buildings")
    except (OSError, DataSourceError) as error:
        raise BadSettings(
            f"{path}: cannot be written ({getattr(error, 'strerror', error)}). Choose another --to."
        ) from error
