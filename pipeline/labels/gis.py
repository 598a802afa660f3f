"""Labels drawn in a GIS over a run's cube. Only the ground inside the labelled areas counts."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize

from model_core.errors import BadLabels
from model_core.examples import Example, renumbered
from pipeline.cube.store import NO_SHEET
from pipeline.grid import Region
from pipeline.labels.dataset import Dataset, check_size
from pipeline.labels.identities import are_links, footprints
from pipeline.labels.vectors import AREAS, Drawn, layer_names, read_drawn
from pipeline.run.folder import RunFolder
from pipeline.run.stored_cube import StoredCube

log = logging.getLogger(__name__)
_CONTEXT_PX = 32
_IDENTITIES = ("building_id", "building_i", "identity", "id")  # A Shapefile cuts names at ten letters.


def read_gis(
    run: Path, label_file: Path, area_file: Path | None, *, layer: str | None, value: str | None, buffer_m: float | None
) -> Dataset:
    ground = _Ground(StoredCube(RunFolder(run)))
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
    shapes = _inside(_of_class(labels, value), dated)
    shapes["identity"] = np.nan if layer else _identities(Drawn(labels.source, shapes))
    places = shapely.get_parts(dated.buffer(ground.grid.resolution_m).union_all())
    groups = [dated.iloc[dated.sindex.query(place, "intersects", sort=True)] for place in places]
    check_size(
        area_file or label_file, sum(np.prod(ground.region(g).shape, dtype=float) * g["year"].nunique() for g in groups)
    )
    examples = [example for own in groups for example in ground.examples(areas.source, own, shapes, bool(layer))]
    if not any(example.labels.any() for example in examples):
        raise BadLabels(
            f"{labels.source}: no label covers a pixel of a sheet of its year. Check the years and the CRS."
        )
    return {"train": examples}


def _of_class(labels: Drawn, value: str | None) -> Drawn:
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


class _Ground:
    def __init__(self, run: StoredCube) -> None:
        self._run, self.cube, self.grid = run, run.cube, run.grid

    def check_within(self, drawn: Drawn) -> None:
        outside = ~drawn.table.intersects(self._run.mapped())
        drawn.refuse(outside, "lies outside the run's cube. Check the file's CRS, or remove the feature.")
        years = ", ".join(map(str, self.cube.years))
        drawn.refuse(
            ~drawn.years().isin(self.cube.years) & drawn.years().notna(),
            f"has a year that the run lacks. Give one of {years}.",
        )

    def region(self, areas: gpd.GeoDataFrame) -> Region:
        return self.grid.region_of(shapely.box(*areas.total_bounds)).padded(_CONTEXT_PX) & self.cube.extent

    def examples(
        self, source: str, areas: gpd.GeoDataFrame, shapes: gpd.GeoDataFrame, layer: bool
    ) -> Iterator[Example]:
        """One place: a linked series if all its buildings have an identity, and otherwise a tile for each year."""
        region, place = self.region(areas), f"area {areas['feature'].min()}"
        shapes = shapes.iloc[shapes.sindex.query(areas.union_all(), "intersects", sort=True)]
        editions: dict[int, tuple[Any, ...]] = {}
        for year, own in areas.groupby("year"):
            seen = self.cube.read(year, region)
            if not (known := (self._burnt(own.geometry, region) > 0) & (seen.sheets != NO_SHEET)).any():
                raise BadLabels(
                    f"{source}: no sheet of {year} covers a pixel of feature {own['feature'].min()}. Check it."
                )
            drawn = shapes[shapes["year"] == year]
            ids = self._burnt(drawn.geometry, region, drawn["identity"].fillna(1)) * known
            editions[year] = seen.pixels, ids, known, self._run.scale(int(np.bincount(seen.sheets[known]).argmax()))
        if len(editions) > 1 and shapes["identity"].notna().any():
            images, ids, knowns, scales = zip(*editions.values(), strict=True)
            # Where one year was not labelled, a building would seem to vanish in it.
            always = np.logical_and.reduce(knowns)
            labels, known = renumbered(np.stack(ids) * always), np.stack([always] * len(ids))
            faults = {
                "some of its buildings have no id": shapes["identity"].isna().any(),
                "it covers other ground in each year": always.sum() < 0.8 * np.logical_or.reduce(knowns).sum(),
                "its ids do not follow buildings from year to year": not are_links(labels),
            }
            if not any(faults.values()):
                yield Example(
                    name=place, place=place, images=np.stack(images), labels=labels, known=known, scales=scales
                )
                return
            log.warning("The years of %s are not linked, as %s", place, next(filter(faults.get, faults)))
        for year, (image, mask, known, scale) in editions.items():
            marked = (mask > 0).view(np.uint8) if layer else footprints(mask > 0)
            name = f"{place} in {year}"
            yield Example(
                name=name, place=place, images=image[None], labels=marked[None], known=known[None], scales=(scale,)
            )

    def _burnt(self, shapes: gpd.GeoSeries, region: Region, values: Any = 1) -> NDArray[np.int32]:
        burnt = np.zeros(region.shape, np.int32)
        if len(shapes):
            transform = self.grid.transform_of(region)
            rasterize(zip(shapes, np.broadcast_to(values, len(shapes)), strict=True), out=burnt, transform=transform)
        return burnt
