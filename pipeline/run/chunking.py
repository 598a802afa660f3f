"""Where the work is: the cells of the grid that sheets reach, cut into chunks for each model."""

from collections.abc import Iterator
from math import ceil, log2

import shapely
from shapely.geometry.base import BaseGeometry

from model_core.card import ModelCard
from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.sheet import Sheet
from pipeline.cube.ingest import CRACK_PX
from pipeline.grid import Region
from pipeline.run.job import Job
from pipeline.run.zooms import cube_zoom
from pipeline.segment.frames import Chunk, Source

# A chunk's side in model pixels, and the most that it may be in the cube's.
_BUILDING_SIDES_PX, _LAYER_SIDES_PX = (2048, 2048), (2048, 4096)
MAX_HALO_PX = 1024  # Bounds memory where the grid is many times finer than a sheet.
_STRIP_PX = 24  # Ground that reaches less far into a cell is taken along by its neighbour.
_MANY_EDITIONS = 12


class Coverage:
    def __init__(self, job: Job, placed: dict[Sheet, PlacedSheet]) -> None:
        self._job, self._grid, self._placed, self._sheets = job, job.grid, placed, list(placed)
        self.reach = {sheet: self._grown(own.ground, CRACK_PX) for sheet, own in placed.items()}
        self._index = shapely.STRtree(list(self.reach.values()))
        self._sources: dict[tuple[Sheet, str | None], Source] = {}

    def _grown(self, ground: BaseGeometry, px: float) -> BaseGeometry:
        return ground.buffer(px * self._grid.resolution_m, join_style="mitre")

    def sheets_on(self, ground: BaseGeometry) -> list[Sheet]:
        return [self._sheets[index] for index in sorted(self._index.query(ground, "intersects").tolist())]

    def cells_on(self, ground: BaseGeometry, size: int) -> Iterator[Region]:
        grid = self._grid
        if not ground.is_empty:
            yield from (cell for cell in grid.region_of(ground).cells(size) if ground.intersects(grid.outline_of(cell)))

    def zoom(self, sheet: Sheet, card: ModelCard) -> float:
        return self._source(sheet, card).zoom

    def building_chunks(self, card: ModelCard) -> Iterator[tuple[Chunk, list[Sheet]]]:
        """Each with all its years, and with the sheets that it reads."""
        size = self._job.settings.chunk or _BUILDING_SIDES_PX[1]
        grounds = (
            self._asked(self._grown(p.ground, -_STRIP_PX / 2)) or self._asked(p.ground) for p in self._placed.values()
        )
        cells = {cell for ground in grounds for cell in self.cells_on(ground, size)}
        for cell in sorted(cells):
            beside = (cell.moved(size * x, size * y) in cells for x, y in ((-1, 0), (0, -1), (1, 0), (0, 1)))
            edges = zip(cell.edges, cell.padded(_STRIP_PX).edges, beside, strict=True)
            wide = Region(*(own if taken else far for own, far, taken in edges))
            for core in self._cores(wide, card, _BUILDING_SIDES_PX, year=None):
                yield self._chunk(core, card, year=None)

    def layer_chunks(self, card: ModelCard) -> Iterator[tuple[Chunk, list[Sheet]]]:
        """Each of one year. No two of a year overlap, so their polygons meet edge to edge."""
        size = self._job.settings.chunk or _LAYER_SIDES_PX[1]
        cells = {(cell, s.year) for s, reach in self.reach.items() for cell in self.cells_on(self._asked(reach), size)}
        for cell, year in sorted(cells):
            for core in self._cores(cell, card, _LAYER_SIDES_PX, year):
                yield self._chunk(core, card, year)

    def _cores(self, cell: Region, card: ModelCard, sides_px: tuple[int, int], year: int | None) -> Iterator[Region]:
        """A cell cut down to its mapped ground. Unless the user has chosen, chunks are of like size once zoomed."""
        sheets, bounds = self._sheets_in(cell, year), self._grid.outline_of(cell).bounds
        parts = shapely.clip_by_rect([self.reach[sheet] for sheet in sheets], *bounds)
        if self._job.area is not None:
            parts = shapely.intersection(shapely.make_valid(parts), self._job.area)
        if (ground := shapely.geometrycollections(parts[~shapely.is_empty(parts)])).is_empty:
            return iter(())
        core, zoom = cell & self._grid.region_of(ground), max(self.zoom(sheet, card) for sheet in sheets)
        crowding = len({sheet.year for sheet in sheets}) / _MANY_EDITIONS
        halvings = max(round(log2(zoom * sides_px[1] / sides_px[0])), min(ceil(log2(crowding) / 1.5), 3))
        if halvings <= 0 or self._job.settings.chunk:
            return filter(None, [core])
        return filter(None, (core & part for part in self.cells_on(ground, max(sides_px[1] >> halvings, 64))))

    def _chunk(self, core: Region, card: ModelCard, year: int | None) -> tuple[Chunk, list[Sheet]]:
        halo_px = min(ceil(card.halo_px / min(self.zoom(s, card) for s in self._sheets_in(core, year))), MAX_HALO_PX)
        sheets = self._sheets_in(core.padded(halo_px), year)
        sources = {sheet.id: self._source(sheet, card) for sheet in sheets}
        return Chunk(core, halo_px, sorted({sheet.year for sheet in sheets}), sources), sheets

    def _source(self, sheet: Sheet, card: ModelCard) -> Source:
        if (key := (sheet, card.layer)) not in self._sources:
            placed, scan_px = self._placed[sheet], sheet.scale_on(self._grid).zoom
            self._sources[key] = Source(
                cube_zoom(placed, card, self._grid), scan_px, placed.survey.paper, placed.shift.frame, sheet.row.scale
            )
        return self._sources[key]

    def _sheets_in(self, region: Region, year: int | None) -> list[Sheet]:
        return [sheet for sheet in self.sheets_on(self._grid.outline_of(region)) if year in (None, sheet.year)]

    def _asked(self, ground: BaseGeometry) -> BaseGeometry:
        return ground if self._job.area is None else ground & self._job.area
