"""After a run on a box, carry what the tables held outside it over to the new publication.

Rows are carried as the model made them, whatever model, sheets or release that was, and nothing is read again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.grid import Grid, LonLatBox
from pipeline.run.folder import PUBLIC_TABLES
from pipeline.stitch.dating import are_demolished
from pipeline.stitch.graph import components
from pipeline.storage.location import Location
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.tables.geoparquet import as_frame, as_rows, joined, opened, scan
from pipeline.tables.parts import with_column
from pipeline.tables.processed import read_processed
from pipeline.tables.publish import PROCESSED, Publication

_KEPT = "part-kept-"
_SAME_SITE = 0.2  # Of the smaller of two outlines.
_GRAZE_PX = 3
_HAIR_M = 0.01  # Cuts along one edge differ by less from run to run.
Ids = NDArray[np.int64]


def runs_outside(manifest: dict[str, Any], box: LonLatBox | None) -> list[dict[str, Any]]:
    """The models and settings behind a publication, of the runs whose ground reaches beyond the box."""
    if box is None or not manifest:
        return []
    latest: dict[str, Any] = {name: manifest.get(name) for name in ("mapstrata", "model", "layers", "settings")}
    runs = [*manifest.get("earlier_runs", ()), latest]
    boxes = [run["settings"].get("bbox") or (-180, -90, 180, 90) for run in runs]
    return [run for run, own in zip(runs, boxes, strict=True) if not shapely.box(*box).covers(shapely.box(*own))]


@dataclass(frozen=True)
class Rest:
    """What `previous` holds outside `area`. `new` must have its own tables, and no corrections yet."""

    new: Publication
    previous: Publication
    area: BaseGeometry
    grid: Grid

    def writers(self, replaced: Ids, fresh: Ids, layers: list[str]) -> Iterator[Callable[[], None]]:
        """The first two arguments are what `ids` returns."""
        for table in PUBLIC_TABLES:
            for number, part in enumerate(self.previous.uncorrected(table)):
                yield partial(self._keep_part, table, number, part, replaced, fresh)
        yield from (partial(self._keep_layer, f"layers/{name}") for name in layers)
        yield self._keep_processed

    def ids(self) -> tuple[Ids, Ids]:
        """Of the earlier buildings that give way, and of this run's own.

        One that only grazes the box stays unless it was found again, since a new outline may just miss the box.
        """
        fresh, crossing = [], []
        for found in map(as_frame, scan(self._own("buildings"))):
            fresh.append(found["building_id"].to_numpy())
            crossing.append(found[~found.within(self.area)])
        edge, replaced = pd.concat(crossing), [*fresh]
        bounds = shapely.total_bounds([self.area, *edge.geometry])
        inner = self.area.buffer(-_GRAZE_PX * self.grid.resolution_m)
        for old in map(as_frame, scan(self.previous.uncorrected("buildings"), bounds)):
            is_inside = old.intersects(inner) | old.representative_point().intersects(self.area)
            replaced.append(old["building_id"].to_numpy()[is_inside.to_numpy() | _is_on_a_site_of(old, edge)])
        return np.concatenate(replaced), np.concatenate(fresh)

    def counts(self) -> tuple[int, int]:
        """The buildings that were kept, and the demolished among them."""
        kept = [part for part in self.new.uncorrected("buildings") if part.name.startswith(_KEPT)]
        gone = [are_demolished(rows.to_pandas()) for rows in scan(kept, columns=["gone_by", "fate"])]
        return sum(map(len, gone)), sum(int(own.sum()) for own in gone)

    def _own(self, table: str) -> list[Location]:
        return [part for part in self.new.uncorrected(table) if not part.name.startswith(_KEPT)]

    def _kept(self, table: str, number: int) -> Location:
        return self.new.path / table / f"{_KEPT}{number:05}-{self.new.path.name}.parquet"

    def _empty(self, table: str) -> pa.Table:
        with opened(self._own(table)[0]) as stored:
            return stored.schema_arrow.empty_table()

    def _keep_part(self, table: str, number: int, part: Location, replaced: Ids, fresh: Ids) -> None:
        rows, empty = read_rows(part), self._empty(table)
        if "building_id" in rows.column_names:
            kept = rows.filter(~np.isin(rows["building_id"].to_numpy(), replaced))
        elif table == "lineage":
            pairs = np.stack([rows[column].to_numpy() for column in ("parent_id", "child_id")])
            is_lost = np.isin(pairs, np.setdiff1d(replaced, fresh)).any(axis=0)
            kept = rows.filter(~is_lost & ~np.isin(pairs, fresh).all(axis=0))
        else:
            kept = as_rows(self._outside(as_frame(rows)))
        if len(kept) and kept.equals(rows) and rows.schema.equals(empty.schema):
            part.copy(self._kept(table, number))
        elif len(kept):
            write_rows(self._kept(table, number), _with_columns_of(empty, kept))

    def _keep_processed(self) -> None:
        if len(kept := self._outside(read_processed(self.previous, self.grid.crs))):
            write_rows(self._kept(PROCESSED, 0), as_rows(kept))

    def _keep_layer(self, table: str) -> None:
        """Features are cut along the box's edge, and those that meet across it get one `whole_id`."""
        parts, empty = self._own(table), self._empty(table)
        for number, part in enumerate(self.previous.parts(table)):
            if len(kept := self._outside(as_frame(read_rows(part))).explode(ignore_index=True)):
                parts.append(self._kept(table, number))
                write_rows(parts[-1], _with_columns_of(empty, as_rows(kept)))
        own, wholes, at_the_edge = set(self._own(table)), [], []
        for part in parts:
            features = as_frame(read_rows(part))
            features["whole_id"] *= 1 if part in own else -1  # The two runs have each numbered from 1.
            wholes.append(features["whole_id"].to_numpy())
            at_the_edge.append(features[features.dwithin(self.area.boundary, _HAIR_M)])
        names, whole = np.unique(np.concatenate(wholes), return_inverse=True)
        joins = np.searchsorted(names, _meeting(pd.concat(at_the_edge)))
        _, first, whole = np.unique(components(joins, len(names))[whole], return_index=True, return_inverse=True)
        start = 0
        for part in parts:
            rows = read_rows(part)
            numbers, start = np.arange(start, start + len(rows)), start + len(rows)
            rows = with_column(rows, "feature_id", numbers + 1)
            write_rows(part, with_column(rows, "whole_id", first[whole[numbers]] + 1))

    def _outside(self, table: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        shapes = table.geometry.to_numpy().copy()
        for row in np.flatnonzero(shapely.intersects(shapes, self.area)):
            pieces = shapely.get_parts(shapes[row] - self.area)
            shapes[row] = shapely.union_all(pieces[shapely.area(pieces) > _HAIR_M * shapely.length(pieces)])
        return table.assign(geometry=gpd.GeoSeries(shapes, table.index, table.crs))[~shapely.is_empty(shapes)]


def _is_on_a_site_of(old: gpd.GeoDataFrame, new: gpd.GeoDataFrame) -> NDArray[np.bool_]:
    """Which of the old buildings share ground and years with a new one."""
    rows, others = new.sindex.query(old.geometry, "intersects")
    a, b = old.iloc[rows].reset_index(), new.iloc[others].reset_index()
    is_same = a.intersection(b).area > _SAME_SITE * np.minimum(a.area, b.area)
    is_same &= (a["first_seen"] <= b["last_seen"]) & (b["first_seen"] <= a["last_seen"])
    return np.isin(np.arange(len(old)), rows[is_same.to_numpy(bool)])


def _meeting(features: gpd.GeoDataFrame) -> NDArray[np.int64]:
    """The `whole_id`s `(2, n)` of a new and a kept feature of one year that touch."""
    pairs = features.sindex.query(features.geometry, "dwithin", distance=_HAIR_M)
    years, wholes = (features[column].to_numpy()[pairs] for column in ("year", "whole_id"))
    return np.asarray(wholes[:, (years[0] == years[1]) & (wholes[0] > 0) & (wholes[1] < 0)])


def _with_columns_of(empty: pa.Table, rows: pa.Table) -> pa.Table:
    """A column that an earlier release did not have is null."""
    columns = [rows[name] if name in rows.column_names else pa.nulls(len(rows)) for name in empty.column_names]
    fitted = pa.table(columns, empty.column_names).cast(empty.schema)
    if "geometry" not in fitted.column_names:
        return fitted
    return joined([fitted.replace_schema_metadata(empty.schema.metadata | {b"geo": rows.schema.metadata[b"geo"]})])
