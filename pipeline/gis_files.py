"""Opening a user's vector file, whatever its format."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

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
    import pyogrio

    if not (names := layer_names(path)):
        raise BadVectors(f"{path}: holds no shapes. Give a GeoPackage, GeoJSON, Shapefile or GeoParquet file.")
    if layer not in names and (layer or len(names) > 1):
        raise BadVectors(f"{path}: has the layers {', '.join(names)}. Name one with --layer, or save it by itself.")
    with reading(path):
        if is_parquet(path):
            table = gpd.read_parquet(path, to_pandas_kwargs={"types_mapper": _nullable})
            return with_index(table)
        options = {"use_arrow": True, "arrow_to_pandas_kwargs": {"types_mapper": _nullable}, "fid_as_index": True}
        with warnings.catch_warnings(action="ignore"):
            table = gpd.read_file(path, layer=layer or names[0], **options)
        # A table's key is often the register's own number, and GeoJSON keeps that outside a feature's properties.
        is_own = not table.index.equals(pd.RangeIndex(len(table))) and path.suffix.lower().endswith("json")
        key = pyogrio.read_info(path, layer=layer or names[0])["fid_column"] or ("id" if is_own else None)
        return with_index(table.rename_axis(None if key in table else key))


def with_index(table: pd.DataFrame) -> Any:
    """An index that has a name is one of the user's columns."""
    return table.reset_index(drop=not any(table.index.names))


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Names that differ in more than their case, from one another and from those taken. Later ones get a number."""
    seen, result = {name.casefold() for name in taken}, []
    for name in map(str, names):
        result.append(next(n for n in chain([name], (f"{name}_{i}" for i in count(2))) if n.casefold() not in seen))
        seen.add(result[-1].casefold())
    return result


def _nullable(kind: pa.DataType) -> pd.ArrowDtype | None:
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else None
