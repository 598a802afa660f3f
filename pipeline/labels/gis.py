"""Labels drawn in a GIS over a run's cube. Only the ground inside the labelled areas counts."""

import logging
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from model_core.errors import BadLabels
from pipeline.gis_files import layer_names
from pipeline.labels.dataset import Dataset
from pipeline.labels.ground import Ground
from pipeline.labels.vectors import AREAS, Drawn, read_drawn
from pipeline.run.folder import RunFolder
from pipeline.run.stored_cube import StoredCube

log = logging.getLogger(__name__)
_IDENTITIES = ("building_id", "building_i", "identity", "id")  # A Shapefile cuts names at ten letters.


def read_gis(
    run: str | Path,
    label_file: Path,
    area_file: Path | None,
    *,
    layer: str | None,
    value: str | None,
    buffer_m: float | None,
) -> Dataset:
    ground = Ground(StoredCube(RunFolder(run)))
    labels = read_drawn(label_file, (layer or "buildings", "labels"), ground.grid.crs, buffer_m)
    if area_file is None and AREAS not in map(str.casefold, layer_names(label_file)):
        raise BadLabels(
            f"{label_file}: does not say which ground was labelled. Draw polygons around what you labelled "
            f"completely, and save them as a layer named {AREAS} in the same GeoPackage, or give them as --areas."
        )
    areas = read_drawn(area_file or label_file, (AREAS,), ground.grid.crs)
    for drawn in (labels, areas):
        ground.check_within(drawn)
    if len(ground.cube.years) == 1:
        labels.table["year"] = labels.years().fillna(ground.cube.years[0]).astype(str)
    labels.refuse(
        labels.years().isna(), "has no year. Give it that of the edition it was drawn on, in a field named year."
    )
    labels.table["year"] = labels.years()
    dated = _dated(areas, labels.table)
    shapes = _inside(of_class(labels, value), dated)
    shapes["identity"] = np.nan if layer else _identities(Drawn(labels.source, shapes))
    examples = ground.examples(areas.source, dated, shapes, bool(layer))
    if not any(example.labels.any() for example in examples):
        raise BadLabels(
            f"{labels.source}: no label covers a pixel of a sheet of its year. Check the years and the CRS."
        )
    return {"train": examples}


def of_class(labels: Drawn, value: str | None) -> Drawn:
    if "class" not in labels.table:
        if value is not None:
            raise BadLabels(f"{labels.source}: has no field named class for --value to pick from. Leave --value out.")
        return labels
    classes = labels.text("class").str.casefold()
    labels.refuse(classes.isna() & classes.notna().any(), "has no class, and others have one. Give it one.")
    listed = ", ".join(sorted(classes.dropna().unique())[:12])
    if value is None:
        if classes.nunique() > 1:
            raise BadLabels(f"{labels.source}: holds several classes: {listed}. Choose one with --value.")
        return labels
    if not (chosen := classes.isin([value.strip().casefold()])).any():
        raise BadLabels(f"{labels.source}: nothing has class {value}. It holds {listed}; give one as --value.")
    return labels.where(chosen)


def _dated(areas: Drawn, labels: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """A row for each area and year. An area with no year of its own holds for those of the labels in it."""
    table, rows = areas.table, []
    for number, year in areas.years().items():
        years = [year] if pd.notna(year) else labels["year"].unique()
        if len(years) > 1:
            near = labels.iloc[labels.sindex.query(table.geometry[number], "intersects")]
            within = (near.intersection(table.geometry[number]).area / near.area).groupby(near["year"]).max()
            years = within.index if (within > 0.5).all() else []  # A label that only pokes in says nothing.
        rows += [(number, own, table.geometry[number]) for own in sorted(set(years))]
    dated = gpd.GeoDataFrame(rows, columns=["feature", "year", "geometry"], crs=table.crs)
    areas.refuse(
        ~table.index.to_series().isin(dated["feature"]),
        "has no year, and the labels in it leave that unclear. Give it a year.",
    )
    return dated


def _inside(labels: Drawn, areas: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    table = labels.table
    label, area = areas.sindex.query(table.geometry, "intersects")
    inside = np.unique(label[table["year"].to_numpy()[label] == areas["year"].to_numpy()[area]])
    if not len(inside):
        raise BadLabels(
            f"{labels.source}: no label lies in a labelled area of its year. Check the areas and their years."
        )
    if len(inside) < len(table):
        log.warning("Leaving out %d labels that lie in no labelled area of their year", len(table) - len(inside))
    return table.iloc[inside].copy()


def _identities(labels: Drawn) -> pd.Series:
    """Numbers from 1. A field in which no value comes back in another year is a row number, and links nothing."""
    for column in (name for name in _IDENTITIES if name in labels.table):
        if (labels.table["year"].groupby(ids := labels.text(column)).nunique() > 1).any():
            return pd.Series(pd.factorize(ids)[0] + 1, ids.index).where(ids.notna())
    return pd.Series(np.nan, labels.table.index)
