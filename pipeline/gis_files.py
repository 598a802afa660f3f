"""Opening a user's vector file, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import shapely

from pipeline.errors import BadVectors


@contextmanager
def reading(path: Path) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError  # It loads GDAL, which a plain query does without.

    if not path.exists():
        raise BadVectors(f"{path}: no such file. Give a GeoPackage, GeoJSON, Shapefile or GeoParquet file.")
    try:
        yield
    except (DataSourceError, DataLayerError, ValueError, OSError, shapely.errors.GEOSException) as cause:
        raise BadVectors(
            f"{path}: not readable as shapes ({str(cause).rstrip('.')}). "
            "Save it as GeoPackage, GeoJSON, Shapefile or GeoParquet."
        ) from cause


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".geoparquet") or path.is_dir()


def layer_names(path: Path) -> list[str]:
    """Those that have geometry: QGIS keeps its styles in a table of the same file."""
    with reading(path):
        if is_parquet(path):
            return [path.stem]
        return list(gpd.list_layers(path).dropna(subset="geometry_type")["name"])


def read_layer(path: Path, layer: str | None = None) -> gpd.GeoDataFrame:
    """The file's only layer, unless one is named. Through Arrow, so that integers with gaps stay integers."""
    if not (names := layer_names(path)):
        raise BadVectors(f"{path}: holds no shapes. Give a GeoPackage, GeoJSON, Shapefile or GeoParquet file.")
    if layer not in names and (layer or len(names) > 1):
        raise BadVectors(f"{path}: has the layers {', '.join(names)}. Name one with --layer, or save it by itself.")
    with reading(path):
        if is_parquet(path):
            table = gpd.read_parquet(path, to_pandas_kwargs={"types_mapper": _nullable})
            return table.reset_index(drop=not any(table.index.names))
        options = {"use_arrow": True, "arrow_to_pandas_kwargs": {"types_mapper": _nullable}}
        return gpd.read_file(path, layer=layer or names[0], **options)


def _nullable(kind: pa.DataType) -> pd.ArrowDtype | None:
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else None
