"""Labelled shapes on a run's cube, turned into examples."""

import logging
from collections.abc import Iterator
from typing import Any

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import rasterize

from model_core.errors import BadLabels
from model_core.examples import Example, renumbered
from pipeline.cube.store import NO_SHEET
from pipeline.grid import Region
from pipeline.labels.dataset import check_size
from pipeline.labels.identities import are_links, footprints
from pipeline.labels.vectors import Drawn
from pipeline.run.stored_cube import StoredCube

log = logging.getLogger(__name__)
_CONTEXT_PX = 32


class Ground:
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

    def examples(self, source: str, areas: gpd.GeoDataFrame, shapes: gpd.GeoDataFrame, layer: bool) -> list[Example]:
        """`areas` have a `feature` and a `year`, and `shapes` a `year` and an `identity`."""
        places = shapely.get_parts(areas.buffer(self.grid.resolution_m).union_all())
        groups = [areas.iloc[areas.sindex.query(place, "intersects", sort=True)] for place in places]
        check_size(source, sum(np.prod(self._region(own).shape, dtype=float) * own["year"].nunique() for own in groups))
        return [example for own in groups for example in self._at_place(source, own, shapes, layer)]

    def _region(self, areas: gpd.GeoDataFrame) -> Region:
        return self.grid.region_of(shapely.box(*areas.total_bounds)).padded(_CONTEXT_PX) & self.cube.extent

    def _at_place(
        self, source: str, areas: gpd.GeoDataFrame, shapes: gpd.GeoDataFrame, layer: bool
    ) -> Iterator[Example]:
        """One place: a linked series if all its buildings have an identity, and otherwise a tile for each year."""
        region, place = self._region(areas), f"area {areas['feature'].min()}"
        shapes = shapes.iloc[shapes.sindex.query(areas.union_all(), "intersects", sort=True)]
        editions: dict[int, tuple[Any, ...]] = {}
        for year, own in areas.groupby("year"):
            seen = self.cube.read(year, region)
            if not (known := (self._burnt(own.geometry, region) > 0) & (seen.sheets != NO_SHEET)).any():
                raise BadLabels(
                    f"{source}: no sheet of {year} covers a pixel of feature {own['feature'].min()}. Check it."
                )
            drawn = shapes[shapes["year"] == year]
            burnt = self._burnt(drawn.geometry, region, drawn["identity"].fillna(1)) * known
            editions[year] = seen.pixels, burnt, known, self._run.scale(int(np.bincount(seen.sheets[known]).argmax()))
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
