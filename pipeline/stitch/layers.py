"""Join a layer's pieces across seams, but never into a polygon the size of a country."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.grid import Grid
from pipeline.segment.outline import valid
from pipeline.stitch.graph import components

PART_PX = 4096  # A feature that is longer than this is left in parts, cut where seams follow a grid of this size.
_STUB_SPECKS = 30  # A piece of less than so many specks is never a part of its own.
_COLUMNS = {
    "feature_id": "int64",
    "year": "int32",
    "geometry": "geometry",
    "confidence": "float32",
    "whole_id": "int64",
}


def stitch_layer(results: Iterable[tuple[int, Path]], grid: Grid, area: BaseGeometry | None) -> gpd.GeoDataFrame:
    """`results` are the year and the file of each chunk."""
    files = defaultdict(list)
    for year, path in results:
        files[year].append(path)
    years = []
    for year in sorted(files):
        rows = pd.concat([pq.ParquetFile(path).read().to_pandas() for path in files[year]], ignore_index=True)
        if len(rows):
            parts = gpd.GeoDataFrame(join_pieces(rows, PART_PX * grid.resolution_m), crs=grid.crs).assign(year=year)
            parts = (parts if area is None else parts.clip(area, keep_geom_type=True)).explode(ignore_index=True)
            if len(parts):
                years.append(parts.iloc[parts.hilbert_distance().argsort(kind="stable")])
    table = pd.concat(years, ignore_index=True) if years else pd.DataFrame(columns=[*_COLUMNS, "whole"])
    table["feature_id"] = np.arange(1, len(table) + 1)
    table["whole_id"] = table.groupby(["year", "whole"])["feature_id"].transform("min")
    return gpd.GeoDataFrame(table[list(_COLUMNS)].astype(_COLUMNS), crs=grid.crs)


def join_pieces(rows: pd.DataFrame, part_m: float) -> pd.DataFrame:
    """A row for each part, with the number of the `whole` feature that it belongs to."""
    shapes = shapely.from_wkb(rows["geometry"].to_numpy())
    areas, bounds = shapely.area(shapes), pd.DataFrame(shapely.bounds(shapes))
    pairs = _neighbours(shapes, np.flatnonzero(rows["on_seam"]))
    whole = components(pairs, len(rows))
    extent = bounds[[2, 3]].groupby(whole).transform("max").to_numpy() - bounds[[0, 1]].groupby(whole).transform("min")
    cell = ((bounds[[0, 1]].to_numpy() + bounds[[2, 3]].to_numpy()) / 2) // part_m
    joins = (extent.to_numpy().max(axis=1) <= part_m)[pairs[0]] | (cell[pairs[0]] == cell[pairs[1]]).all(axis=1)
    # Pairs come both ways round, so this finds the largest neighbour of each piece.
    largest = pd.Series(areas[pairs[1]]).groupby(pairs[0]).idxmax().to_numpy(int)
    joins[largest] |= (areas < _STUB_SPECKS * rows["speck_m2"].to_numpy())[pairs[0, largest]]
    part = components(pairs[:, joins], len(rows))
    table = rows.assign(geometry=shapes, area=areas, belief=rows["confidence"] * areas, whole=whole, part=part)
    table = table[table.groupby("whole")["area"].transform("sum") >= table["speck_m2"]]
    parts = table.groupby("part").agg({"geometry": "first", "whole": "first", "area": "sum", "belief": "sum"})
    for number, own in table[table.duplicated("part", keep=False)].groupby("part"):
        parts.at[number, "geometry"] = _united(own["geometry"].to_numpy(), own["speck_m2"].max())
    return parts.assign(confidence=parts["belief"] / parts["area"])[["geometry", "whole", "confidence"]]


def _neighbours(shapes: NDArray[Any], on_seam: NDArray[Any]) -> NDArray[Any]:
    """Pairs that share a stretch of seam, and not just a corner."""
    pairs = on_seam[shapely.STRtree(shapes[on_seam]).query(shapes[on_seam], "intersects")]
    pairs = pairs[:, pairs[0] < pairs[1]]
    pairs = pairs[:, shapely.relate_pattern(shapes[pairs[0]], shapes[pairs[1]], "****1****")]
    return np.concatenate([pairs, pairs[::-1]], axis=1)


def _united(pieces: NDArray[Any], speck_m2: float) -> BaseGeometry:
    """Without the chinks that open where two chunks disagree by a hair."""
    filled = [
        shapely.Polygon(part.exterior, [ring for ring in part.interiors if shapely.Polygon(ring).area >= speck_m2])
        for part in shapely.get_parts(shapely.union_all(pieces))
    ]
    return valid(filled[0] if len(filled) == 1 else shapely.MultiPolygon(filled))
