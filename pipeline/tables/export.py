"""An answer as text or as a GIS file."""

from collections.abc import Callable
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow.parquet as pq

from pipeline.errors import BadSettings
from pipeline.files import replacing
from pipeline.gis_files import distinct
from pipeline.grid import LON_LAT
from pipeline.stitch.dating import EVENT_CONFIDENCES, YEARS
from pipeline.storage.parquet import encoded
from pipeline.tables.colours import qgis_style
from pipeline.tables.geoparquet import as_rows

_EQUAL_AREA = "EPSG:6933"  # A run's CRS need not be true to scale.
_OUR_LAYERS = {"buildings", "counts", "register"}
_OUR_COLUMNS = {*YEARS, *EVENT_CONFIDENCES, *"building_id confidence fate flags lon lat area_m2 geometry bbox".split()}
_OUR_COLUMNS |= {"certain", "buildings", "processed_share"}
_EMPTY_JSON_BYTES = 200  # With no rows, it names no columns.
SUFFIXES = (".csv", ".json", ".geojson", ".gpkg", ".parquet")
# What a spreadsheet would run. A sign before nothing but figures, as in a number or a phone number, is harmless.
_FORMULA = r"^\s*(?:[=@]|[+-].*[^\d\s.,'/()+eE-])"


def listed(table: gpd.GeoDataFrame) -> pd.DataFrame:
    """For text. In place of its outline, a building has a point inside it and its area."""
    points = table.representative_point().to_crs(LON_LAT)
    return pd.DataFrame(table.drop(columns="geometry")).assign(
        **table.filter(["confidence", *EVENT_CONFIDENCES]).astype(float).round(2),
        lon=points.x.round(7),
        lat=points.y.round(7),
        area_m2=table.to_crs(_EQUAL_AREA).area.round().astype(int),
    )


def without_shapes(table: gpd.GeoDataFrame) -> pd.DataFrame:
    return pd.DataFrame(table.drop(columns=table.geometry.name))


def as_text(rows: pd.DataFrame, form: str) -> str:
    """`table`, `csv` or `json`."""
    if form == "csv":
        cells = {name: _inert(own) if own.dtype.kind == "O" else own for name, own in rows.items()}
        return str(pd.DataFrame(cells).to_csv(index=False, header=_inert(rows.columns.to_series()).tolist()))
    if form == "json":
        return f"{rows.to_json(orient='records', date_format='iso', double_precision=15)}\n"
    if rows.empty:
        return "  ".join(rows.columns) + "\n"
    return f"{rows.astype('string').fillna('-').to_string(index=False)}\n"


def _inert(cells: pd.Series) -> pd.Series:
    cells = cells.astype("str")
    is_formula = cells.str.contains(_FORMULA)
    return cells.mask(is_formula, "'" + cells) if is_formula.any() else cells


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise BadSettings(f"{path}: no format has this ending. End the name in one of {', '.join(SUFFIXES)}.")


def _is_ours(path: Path, table: gpd.GeoDataFrame) -> bool:
    """Whether it is an earlier answer, with no column that is neither ours nor in the table that would replace it."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        if (suffix := path.suffix.lower()) == ".csv":
            columns = list(pd.read_csv(path, nrows=0))
        elif suffix == ".json":
            columns = list(pd.read_json(path, orient="records"))
        elif suffix == ".parquet":
            columns = pq.read_schema(path).names
        else:
            (layer,) = set(pyogrio.list_layers(path)[:, 0]) - {"layer_styles"}
            if layer not in _OUR_LAYERS:
                return False
            columns = list(pyogrio.read_info(path, layer)["fields"])
    except ValueError, OSError, DataSourceError, DataLayerError:
        return False
    names = {str(name).removeprefix("mapstrata_") for name in columns}
    if not names:
        return suffix.endswith("json") and path.stat().st_size < _EMPTY_JSON_BYTES
    kept = {*map(str, table.columns), *_storable(table, "bbox").columns, *_OUR_COLUMNS}
    return (set(YEARS) <= names or "buildings" in names) and names <= kept


def save(
    table: gpd.GeoDataFrame,
    path: Path,
    layer: str,
    as_list: Callable[[gpd.GeoDataFrame], pd.DataFrame] = without_shapes,
) -> None:
    """In the format that the name's ending stands for. `as_list` gives the rows for those that hold no shapes."""
    from pyogrio.errors import DataLayerError, DataSourceError

    check_destination(path)
    if path.is_file() and path.stat().st_size and not _is_ours(path, table):
        raise BadSettings(
            f"{path}: holds what Mapstrata did not write, which would be lost. Choose another --to, or move it."
        )
    try:
        with replacing(path) as draft:
            if (suffix := path.suffix.lower()) in (".csv", ".json"):
                draft.write_text(as_text(as_list(table), suffix[1:]), encoding="utf-8", newline="")
            elif suffix == ".parquet":
                draft.write_bytes(encoded(as_rows(_storable(table, "bbox"))))
            elif suffix == ".geojson":
                _storable(table).to_crs(LON_LAT).to_file(draft, layer=layer, use_arrow=True)
            else:
                _write_geopackage(_storable(table), draft, layer)
    except (OSError, DataSourceError, DataLayerError) as error:
        raise BadSettings(
            f"{path}: cannot be written ({getattr(error, 'strerror', error)}). Choose another --to."
        ) from error


def _storable(table: gpd.GeoDataFrame, *reserved: str) -> gpd.GeoDataFrame:
    """GDAL takes names that differ in case alone for one, and crashes if that is the geometry's."""
    if table.geometry.name == "geometry" and [*table.columns] == distinct(table.columns, reserved):
        return table
    own = without_shapes(table)
    return gpd.GeoDataFrame(
        own.set_axis(distinct(own, ["geometry", *reserved]), axis=1), geometry=table.geometry.values
    )


def _write_geopackage(table: gpd.GeoDataFrame, path: Path, layer: str) -> None:
    """With a style that QGIS applies on opening it."""
    import pyogrio

    taken = {name.casefold() for name in table.columns}
    own = {key: name + "_mapstrata" * (name in taken) for key, name in (("FID", "fid"), ("GEOMETRY_NAME", "geom"))}
    table.to_file(
        path, layer=layer, index=False, use_arrow=True, layer_options=own, VERSION="1.2"
    )  # Older GDALs warn of a later one.
    # Ours are the last columns of these names, with or without a prefix.
    dates = [next((c for c in table.columns[::-1] if c.endswith(name)), None) for name in ("built_after", "first_seen")]
    if all(dates) and (table[dates].dtypes == "Int32").all():
        style = qgis_style(table[dates], has_points=table.geom_type.isin(["Point", "MultiPoint"]).any())
        row = {"f_table_catalog": "", "f_table_schema": "", "f_table_name": layer}
        row |= {"f_geometry_column": own["GEOMETRY_NAME"], "styleName": "By date", "styleQML": style, "styleSLD": ""}
        row |= {"description": "Coloured by date", "owner": "", "update_time": pd.Timestamp.now("UTC").floor("s")}
        pyogrio.write_dataframe(pd.DataFrame([row | {"useAsDefault": True}]), path, layer="layer_styles")
