"""Join a layer's pieces across seams, but never into a polygon the size of a country.

Which pieces join is decided from their sizes and their neighbours alone, so no worker needs all their outlines.
"""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.segment.outline import valid
from pipeline.stitch.graph import components

PART_PX = 4096  # A feature that is longer than this is left in parts, cut where seams follow a grid of this size.
_STUB_SPECKS = 30  # A piece of less than so many specks is never a part of its own.
_LOW, _HIGH = ["xmin", "ymin"], ["xmax", "ymax"]


def measured(pieces: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """The sizes of those on a seam, and the pairs `(2, n)` that share a stretch of it, both by the pieces' index."""
    pieces = pieces[pieces["on_seam"]]
    shapes = shapely.from_wkb(pieces["geometry"].to_numpy())
    pairs = shapely.STRtree(shapes).query(shapes, "intersects")
    pairs = pairs[:, pairs[0] < pairs[1]]
    pairs = pairs[:, shapely.relate_pattern(shapes[pairs[0]], shapes[pairs[1]], "****1****")]
    sizes = pd.DataFrame(shapely.bounds(shapes), pieces.index, _LOW + _HIGH)
    return sizes.assign(area=shapely.area(shapes), speck_m2=pieces["speck_m2"]), pieces.index.to_numpy()[pairs]


def fates(sizes: pd.DataFrame, named_pairs: NDArray[np.int64], part_m: float) -> pd.DataFrame:
    """For each piece that is more than a speck once joined, the first piece of its `part` and of its `whole`."""
    sizes = sizes.sort_index()
    pairs = sizes.index.get_indexer(named_pairs.ravel()).reshape(2, -1)
    pairs = np.unique(np.concatenate([pairs, pairs[::-1]], axis=1), axis=1)
    whole, areas = components(pairs, len(sizes)), sizes["area"].to_numpy()
    extent = sizes[_HIGH].groupby(whole).transform("max").to_numpy() - sizes[_LOW].groupby(whole).transform("min")
    cell = ((sizes[_LOW].to_numpy() + sizes[_HIGH].to_numpy()) / 2) // part_m
    joins = (extent.to_numpy().max(axis=1) <= part_m)[pairs[0]] | (cell[pairs[0]] == cell[pairs[1]]).all(axis=1)
    # Pairs come both ways round, so this finds the largest neighbour of each piece.
    largest = pd.Series(areas[pairs[1]]).groupby(pairs[0]).idxmax().to_numpy(int)
    joins[largest] |= (areas < _STUB_SPECKS * sizes["speck_m2"].to_numpy())[pairs[0, largest]]
    names, part = sizes.index.to_series(), components(pairs[:, joins], len(sizes))
    firsts = pd.DataFrame(
        {"part": names.groupby(part).transform("min"), "whole": names.groupby(whole).transform("min")}
    )
    return firsts[sizes["area"].groupby(whole).transform("sum") >= sizes["speck_m2"]]


def join_pieces(pieces: pd.DataFrame, fate: pd.DataFrame) -> pd.DataFrame:
    """A row for each part, with its `whole`. A piece on a seam that has no fate is left out."""
    pieces = pieces[~pieces["on_seam"] | pieces.index.isin(fate.index)]
    shapes, joined = shapely.from_wkb(pieces["geometry"].to_numpy()), fate.index.get_indexer(pieces.index)
    firsts = {name: np.where(joined < 0, pieces.index, np.r_[fate[name], 0][joined]) for name in ("part", "whole")}
    table = pieces.assign(geometry=shapes, area=(areas := shapely.area(shapes)), belief=pieces["confidence"] * areas)
    table = table.assign(**firsts)[table["on_seam"] | (table["area"] >= table["speck_m2"])]
    parts = table.groupby("part").agg({"geometry": "first", "whole": "first", "area": "sum", "belief": "sum"})
    for number, own in table[table.duplicated("part", keep=False)].groupby("part"):
        parts.at[number, "geometry"] = _united(own["geometry"].to_numpy(), own["speck_m2"].max())
    return parts.assign(confidence=parts["belief"] / parts["area"])[["geometry", "whole", "confidence"]]


def _united(pieces: NDArray[Any], speck_m2: float) -> BaseGeometry:
    """Without the chinks that open where two chunks disagree by a hair."""
    filled = [
        shapely.Polygon(part.exterior, [ring for ring in part.interiors if shapely.Polygon(ring).area >= speck_m2])
        for part in shapely.get_parts(shapely.union_all(pieces))
    ]
    return valid(filled[0] if len(filled) == 1 else shapely.MultiPolygon(filled))
