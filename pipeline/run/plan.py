"""The work that follows alignment, as units with records.

Work lists come from the sheets' ground, so empty country costs nothing. A placed sheet never
moves, so the name of its record stands for both the sheet and its place.
"""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial, reduce
from operator import or_
from pathlib import Path

from pipeline.catalogue.sheet import Sheet
from pipeline.cube.ingest import BLOCK_PX, ingest_block
from pipeline.cube.layout import lay_out
from pipeline.cube.store import Cube, Layer
from pipeline.grid import Region
from pipeline.run.chunking import Coverage
from pipeline.run.job import ModelFolder, describe
from pipeline.run.placing import Placing
from pipeline.run.units import Unit, record_of
from pipeline.segment.chunk import segment_chunk
from pipeline.segment.frames import Chunk
from pipeline.segment.layer import segment_layer


class Plan:
    """Made before the align stage has ended, it is an estimate, and the run plans again afterwards."""

    def __init__(self, placing: Placing) -> None:
        self.job, self.placing, self.placed = placing.job, placing, placing.placed()
        self._coverage = Coverage(self.job, self.placed)
        self.record = partial(record_of, self.job.folder)

    def _names(self, sheets: list[Sheet]) -> list[str]:
        return [self.placing.records[sheet].name for sheet in sheets]

    @cached_property
    def ingest_units(self) -> list[Unit]:
        units = []
        for (year, block), sheets in self._used_blocks.items():
            placed = [self.placed[sheet] for sheet in sheets]
            work = partial(ingest_block, cube_path=self.job.folder.cube, block=block, sheets=placed, grid=self.job.grid)
            units.append(Unit(f"{year}, block at {block.left}, {block.top}", self._block_record(block, sheets), work))
        return units

    @property
    def ingested_megapixels(self) -> float:
        grid, blocks = self.job.grid, self._used_blocks.items()
        parts = (self.placed[sheet].ground & grid.outline_of(block) for (_, block), on in blocks for sheet in on)
        return sum(part.area for part in parts) / grid.resolution_m**2 / 1e6

    @cached_property
    def building_units(self) -> list[Unit]:
        return [self._segment_unit(segment_chunk, self.job.buildings, *pair) for pair in self._chunks[None]]

    @cached_property
    def layer_units(self) -> dict[str, list[tuple[int, Unit]]]:
        """By name, each with its year."""
        return {
            name: [
                (c.years[0], self._segment_unit(segment_layer, model, c, sheets)) for c, sheets in self._chunks[name]
            ]
            for name, model in self.job.layers.items()
        }

    @cached_property
    def segment_units(self) -> list[Unit]:
        return [*self.building_units, *(unit for units in self.layer_units.values() for _, unit in units)]

    def _segment_unit(
        self, segment: Callable[..., None], model: ModelFolder, chunk: Chunk, sheets: list[Sheet]
    ) -> Unit:
        inputs = chunk.core.edges, chunk.halo_px, self._names(sheets), model.digest
        work = partial(segment, cube_path=self.job.folder.cube, chunk=chunk, model=model.path, grid=self.job.grid)
        label = f"chunk at {chunk.core.left}, {chunk.core.top}"
        label += f" of {model.card.layer} in {chunk.years[0]}" if model.card.layer else ""
        return Unit(label, self.record("segment", inputs, suffix=".parquet"), work)

    @property
    def used_sheets(self) -> list[Sheet]:
        return [sheet for sheet in self.placing.sheets if sheet in self.placed]

    @cached_property
    def tables_record(self) -> Path:
        chunks = [unit.record.name for unit in self.segment_units]
        return self.record("stitch", chunks, self._names(list(self.placed)), self.placing.names, self.job.settings.bbox)

    @property
    def report_record(self) -> Path:
        return self.record("report", self.tables_record.name)

    def announce(self) -> None:
        """Store the work list, which is what `status` counts."""
        units = {"ingest": self.ingest_units, "segment": self.segment_units}
        names = {stage: [unit.record.name for unit in own] for stage, own in units.items()}
        ends = {"stitch": [self.tables_record.name], "report": [self.report_record.name]}
        self.placing.note_unreadable()
        self.job.folder.expect({"align": self.placing.names} | names | ends)
        describe(self.job, {sheet: placed.ground for sheet, placed in self.placed.items()})

    def prepare(self) -> None:
        """Fit the cube to the catalogue, forget what is stale or gone, and store the work list."""
        folder = self.job.folder
        if folder.has_lost_product("ingest"):
            shutil.rmtree(folder.state / "ingest", ignore_errors=True)
        self._erase_stale_blocks()
        parts = (
            self.job.grid.region_of(self._coverage.reach[s]) & block
            for (_, block), on in self._used_blocks.items()
            for s in on
        )
        # A box can turn out to lie on nothing but a collar.
        extent = reduce(or_, [*parts] or [self.job.grid.region_of(self.job.footprints[0])])
        lay_out(folder.cube, self.job.grid, self.job.sheets, extent)
        if not set(self.job.layers) <= set(folder.published_layers()):
            self.tables_record.unlink(missing_ok=True)
        # There is one set of tables and one report, so only the latest record of each holds.
        for record in (self.tables_record, self.report_record):
            for stored in record.parent.glob("*"):
                if stored != record or folder.has_lost_product(record.parent.name):
                    stored.unlink()
        self.announce()

    def _erase_stale_blocks(self) -> None:
        folder = self.job.folder
        current = {self._block_record(block, sheets).name for (_, block), sheets in self._blocks.items()}
        if not (stale := folder.records("ingest") - current):
            return
        cube = Cube(folder.cube, writable=True)
        for name in stale:
            record = folder.state / "ingest" / name
            stored = json.loads(record.read_bytes())
            if stored.get("year") in cube.years:
                block = Region(*stored["block"])
                cube.write(stored["year"], block, Layer.blank(block))
            record.unlink()

    def _block_record(self, block: Region, sheets: list[Sheet]) -> Path:
        return self.record("ingest", block.edges, self._names(sheets))

    @cached_property
    def _blocks(self) -> dict[tuple[int, Region], list[Sheet]]:
        blocks = defaultdict(list)
        for sheet, reach in self._coverage.reach.items():
            for block in self._coverage.cells_on(reach, BLOCK_PX):
                blocks[sheet.year, block].append(sheet)
        return blocks

    @cached_property
    def _used_blocks(self) -> dict[tuple[int, Region], list[Sheet]]:
        chunks = (chunk for own in self._chunks.values() for chunk, _ in own)
        read = {block for chunk in chunks for block in chunk.core.padded(chunk.halo_px).cells(BLOCK_PX)}
        return {key: sheets for key, sheets in self._blocks.items() if key[1] in read}

    @cached_property
    def _chunks(self) -> dict[str | None, list[tuple[Chunk, list[Sheet]]]]:
        """By layer; the buildings' are under None."""
        layers = {name: list(self._coverage.layer_chunks(model.card)) for name, model in self.job.layers.items()}
        return {None: list(self._coverage.building_chunks(self.job.buildings.card))} | layers
