"""GeoParquet 1.1. GeoPandas' own writer gives a row without geometry a box, which the standard forbids."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from pipeline.errors import BadRunFolder
from pipeline.storage.location import Location

Bounds = Sequence[float]  # West, south, east, north.
_EDGES = ["xmin", "ymin", "xmax", "ymax"]
_TYPES = ["Point", "LineString", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon"]


def as_rows(table: gpd.GeoDataFrame) -> pa.Table:
    """Written as Parquet, these are GeoParquet."""
    shapes = table.geometry.to_numpy()
    kinds = np.unique(shapely.get_type_id(shapes))
    rows = pa.Table.from_pandas(table.to_wkb(), preserve_index=False)
    rows = rows.set_column(rows.column_names.index("geometry"), "geometry", rows["geometry"].cast(pa.binary()))
    boxes = pa.StructArray.from_arrays(shapely.bounds(shapes).T, _EDGES, mask=pa.array(shapely.is_missing(shapes)))
    types = {[*_TYPES, "GeometryCollection"][kind] for kind in kinds[kinds >= 0]}
    return _described(rows.append_column("bbox", boxes), table.crs.to_json_dict(), types)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """One after the other, with metadata that is true of them all."""
    if "geometry" not in tables[0].column_names:
        return pa.concat_tables(tables)
    columns = [_geo(table.schema) for table in tables]
    types = {kind for column in columns for kind in column["geometry_types"]}
    return _described(pa.concat_tables(tables, promote_options="permissive"), columns[0]["crs"], types)


def _described(rows: pa.Table, crs: dict[str, Any], types: set[str]) -> pa.Table:
    covering = {"bbox": {edge: ["bbox", edge] for edge in _EDGES}}
    column: dict[str, Any] = {"encoding": "WKB", "crs": crs, "geometry_types": sorted(types), "covering": covering}
    if bounds := bounds_of(rows):
        column["bbox"] = bounds
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    return rows.replace_schema_metadata(rows.schema.metadata | {b"geo": json.dumps(geo)})


def _geo(schema: pa.Schema) -> dict[str, Any]:
    return dict(json.loads(schema.metadata[b"geo"])["columns"]["geometry"])


def bounds_of(rows: pa.Table) -> list[float] | None:
    ends = [pc.min_max(pc.struct_field(rows["bbox"], edge))[edge[1:]].as_py() for edge in _EDGES]
    return None if None in ends else ends


def as_frame(rows: pa.Table) -> gpd.GeoDataFrame:
    frame = rows.drop_columns("bbox").to_pandas()
    shapes = shapely.from_wkb(frame["geometry"].to_numpy())
    return gpd.GeoDataFrame(frame.assign(geometry=shapes), crs=json.dumps(_geo(rows.schema)["crs"]))


def ranges(metadata: pq.FileMetaData, column: str) -> np.ndarray:
    """The least and the greatest value in each row group; NaN where it has none."""
    index = [metadata.schema.column(n).path for n in range(metadata.num_columns)].index(column)
    found = (metadata.row_group(group).column(index).statistics for group in range(metadata.num_row_groups))
    return np.array([(s.min, s.max) if s and s.has_min_max else (np.nan, np.nan) for s in found], float).reshape(-1, 2)


def group_bounds(metadata: pq.FileMetaData) -> np.ndarray:
    return np.stack([ranges(metadata, f"bbox.{edge}")[:, end] for edge, end in zip(_EDGES, (0, 0, 1, 1), strict=True)])


def meets(boxes: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Which of the boxes `(4, n)`."""
    west, south, east, north = bounds
    return np.asarray((boxes[0] <= east) & (boxes[2] >= west) & (boxes[1] <= north) & (boxes[3] >= south))


@contextmanager
def opened(part: Location) -> Iterator[pq.ParquetFile]:
    with part.open() as file:
        try:
            yield pq.ParquetFile(file)
        except (pa.ArrowInvalid, OSError) as error:
            raise BadRunFolder(
                f"{part}: damaged ({error}). Delete it, and repeat the run's `mapstrata run` to have it made again."
            ) from error


def scan(
    parts: Sequence[Location], bounds: Bounds | None = None, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """A row group at a time, and at least one table of each part. With `bounds`, the rows whose boxes touch them."""
    for part in parts:
        with opened(part) as stored:
            groups = np.arange(stored.num_row_groups)
            if bounds is not None:
                groups = groups[meets(group_bounds(stored.metadata), bounds)]
            for group in [[number] for number in groups.tolist()] or [[]]:
                if bounds is None:
                    yield stored.read_row_groups(group, columns, use_threads=False)
                    continue
                # A group's box is loose, and its outlines take most of the time.
                boxes = stored.read_row_groups(group, ["bbox"], use_threads=False).flatten()
                is_near = meets(np.array([edge.to_numpy() for edge in boxes.columns]), bounds)
                rows = stored.read_row_groups(group if is_near.any() else [], columns, use_threads=False)
                yield rows.filter(is_near) if len(rows) else rows


def rows_with(parts: Sequence[Location], column: str, values: np.ndarray) -> pa.Table:
    """Of a row group that has none of the values, only that column is read."""
    found = []
    for part in parts:
        with opened(part) as stored:
            found.append(stored.read_row_groups([]))
            for group, (least, most) in enumerate(ranges(stored.metadata, column)):
                if ((least <= values) & (values <= most)).any():
                    keys = stored.read_row_group(group, [column], use_threads=False)[column].to_numpy()
                    if (is_wanted := np.isin(keys, values)).any():
                        found.append(stored.read_row_group(group, use_threads=False).filter(is_wanted))
    return joined(found)
