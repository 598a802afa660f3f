"""GeoParquet 1.1. GeoPandas' own writer gives a row without geometry a box, which the standard forbids."""

import json
from pathlib import Path

import geopandas as gpd
import pyarrow as pa
import pyarrow.parquet as pq

_ROWS_A_GROUP = 50_000
_EDGES = ["xmin", "ymin", "xmax", "ymax"]


def write_geoparquet(table: gpd.GeoDataFrame, path: Path) -> None:
    column = {
        "encoding": "WKB",
        "crs": table.crs.to_json_dict(),
        "geometry_types": sorted(table.geom_type.dropna().unique()),
        "covering": {"bbox": {edge: ["bbox", edge] for edge in _EDGES}},
    }
    if column["geometry_types"]:
        column["bbox"] = table.total_bounds.tolist()
    rows = pa.Table.from_pandas(table.to_wkb(), preserve_index=False)
    rows = rows.set_column(rows.column_names.index("geometry"), "geometry", rows["geometry"].cast(pa.binary()))
    boxes = pa.StructArray.from_arrays(
        table.bounds.to_numpy().T, _EDGES, mask=pa.array(table.geometry.isna(), pa.bool_())
    )
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    rows = rows.append_column("bbox", boxes).replace_schema_metadata(rows.schema.metadata | {b"geo": json.dumps(geo)})
    pq.write_table(rows, path, compression="zstd", row_group_size=_ROWS_A_GROUP)
