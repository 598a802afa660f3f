"""Polygons drawn in a GIS, read and checked: the labels, and the areas that were labelled."""

import logging
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from model_core.errors import BadLabels
from pipeline.gis_files import is_parquet, layer_names, reading
from pipeline.years import parse_year

log = logging.getLogger(__name__)
AREAS = "areas"


@dataclass(frozen=True, eq=False)
class Drawn:
    """A layer of a file. Column names are in lower case, and the index is the feature id that a GIS shows."""

    source: str
    table: gpd.GeoDataFrame

    def where(self, kept: pd.Series) -> Drawn:
        return Drawn(self.source, self.table[kept])

    def refuse(self, wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            more = f" (and {wrong.sum() - 1} more)" if wrong.sum() > 1 else ""
            raise BadLabels(f"{self.source}: feature {wrong.idxmax()}{more} {problem}")

    def text(self, column: str) -> pd.Series:
        """As typed, but 7.0 is 7; missing where it is empty."""
        cells = self.table[column].astype("string").str.strip().str.replace(r"\.0$", "", regex=True)
        return cells.mask(cells == "")

    def years(self) -> pd.Series:
        def year(cell: str) -> int:
            try:
                return parse_year(cell)
            except ValueError as error:
                raise BadLabels(f"{self.source}: {error}") from None

        cells = self.text("year") if "year" in self.table else pd.Series(pd.NA, self.table.index)
        return cells.map({cell: year(cell) for cell in cells.dropna().unique()}).astype("Int64")


def read_shapes(path: Path, wanted: tuple[str, ...]) -> Drawn:
    """The first of the layers `wanted` that the file has, or else its only one beside the areas."""
    names = layer_names(path)
    named = [name for want in wanted for name in names if name.casefold() == want.casefold()]
    others = [name for name in names if name.casefold() != AREAS]
    if not names:
        raise BadLabels(f"{path}: holds no shapes. Give a GeoPackage, GeoJSON, Shapefile or GeoParquet file.")
    if not named and (len(others) != 1 or (len(names) > 1 and others[0].casefold() == "buildings")):
        fix = "save it by itself" if wanted[0] in ("buildings", AREAS) else "give its name as --layer"
        raise BadLabels(f"{path}: it is unclear which layer to read among {names}. Name it {wanted[0]}, or {fix}.")
    name = (named or others)[0]
    with reading(path):
        table = (
            gpd.read_parquet(path).reset_index(drop=True)
            if is_parquet(path)
            else gpd.read_file(path, layer=name, fid_as_index=True)
        )
    source = f"{path}, layer {name}" if len(names) > 1 else str(path)
    if table.crs is None or not (table.crs.is_projected or table.crs.is_geographic):
        raise BadLabels(f"{source}: has no CRS. Assign the one that it was drawn in, and save it again.")
    columns = pd.DataFrame(table.drop(columns=table.geometry.name)).rename(columns=lambda c: str(c).strip().lower())
    table = gpd.GeoDataFrame(columns.loc[:, ~columns.columns.duplicated()], geometry=table.geometry.force_2d().values)
    drawn = Drawn(source, table[shapely.get_num_coordinates(table.geometry.values) > 0])
    if drawn.table.empty:
        raise BadLabels(f"{source}: has no shapes. Give a file that has some, or save the layer's edits.")
    return drawn


def warn_if_nothing_to_widen(drawn: Drawn) -> None:
    if (shapely.get_dimensions(drawn.table.geometry.explode().values) == 2).all():
        log.warning("--buffer widens lines and points, and %s has only polygons. They stay as they are.", drawn.source)


def read_drawn(path: Path, wanted: tuple[str, ...], crs: str, buffer_m: float | None = None) -> Drawn:
    """Those shapes as valid polygons in `crs`."""
    drawn = read_shapes(path, wanted)
    if (invalid := ~drawn.table.is_valid).any():
        reason = drawn.table.is_valid_reason()[invalid.idxmax()]
        drawn.refuse(invalid, f"is an invalid polygon: {reason}. Mend it, for instance with Fix Geometries in QGIS.")
    placed = drawn.table.to_crs(crs)
    drawn.refuse(~np.isfinite(placed.bounds).all(axis=1), "is nowhere on Earth in its CRS. Assign the right CRS.")
    thin = shapely.get_dimensions(placed.geometry.values) < 2
    if buffer_m:
        warn_if_nothing_to_widen(drawn)
        placed.loc[thin, "geometry"] = placed[thin].buffer(buffer_m)
    else:
        fix = "Draw polygons." if AREAS in wanted else "Draw polygons, or widen it with --buffer METRES."
        drawn.refuse(pd.Series(thin, placed.index), f"is a line or a point. {fix}")
    return Drawn(drawn.source, placed)
