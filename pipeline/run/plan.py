"""A run as units of work, each with a record that is named by everything the unit depends on.

Work lists come from the sheets' footprints, so empty country costs nothing. A placed sheet never
moves, so the name of its shift's record stands for both, and every name is known before any work.
"""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import or_
from pathlib import Path

from pipeline.align.match import align_sheet
from pipeline.align.shift import Shift
from pipeline.catalogue.sheet import Sheet
from pipeline.cube.ingest import BLOCK_PX, ingest_block
from pipeline.cube.layout import lay_out
from pipeline.cube.store import Cube, Layer
from pipeline.files import fingerprint
from pipeline.grid import Region
from pipeline.run.chunking import Coverage
from pipeline.run.job import Job, ModelFolder
from pipeline.scans.pixels import check_whole
from pipeline.segment.chunk import Chunk, segment_chunk
from pipeline.segment.layer import segment_layer

# Raise a stage's number when its results change. That redoes it and the stages after it.
_VERSIONS = {"align": 1, "ingest": 1, "segment": 1, "stitch": 1, "report": 1}


@dataclass(frozen=True)
class Unit:
    label: str
    record: Path
    work: Callable[[Path], None]  # Writes the record as its last step.


class Plan:
    def __init__(self, job: Job) -> None:
        self.job = job
        self._coverage = Coverage(job)
        self.shift_records = {sheet: self._shift_record(sheet) for sheet in job.sheets}

    def record(self, stage: str, *inputs: object, suffix: str = ".json") -> Path:
        versions = list(_VERSIONS.values())[: list(_VERSIONS).index(stage) + 1]
        return self.job.folder.state / stage / (fingerprint(versions, inputs) + suffix)

    def _neighbours(self, sheet: Sheet) -> tuple[list[Sheet], str]:
        others = [other for other in self._coverage.sheets_on(self._coverage.reach[sheet]) if other.year != sheet.year]
        return others, fingerprint([other.id for other in others])

    def _shift_record(self, sheet: Sheet) -> Path:
        """A shift into the frame is final. Any other is measured again when the sheet's neighbours change."""
        attempt = 0
        while (record := self.record("align", sheet.id, attempt)).exists():
            if (shift := Shift.read(record)).in_frame or shift.against == self._neighbours(sheet)[1]:
                break
            attempt += 1
        return record

    def _placed(self, sheets: list[Sheet]) -> list[str]:
        return [self.shift_records[sheet].name for sheet in sheets]

    def shifts(self) -> dict[Sheet, Shift]:
        return {sheet: Shift.read(self.shift_records[sheet]) for sheet in self.used_sheets}

    @cached_property
    def align_waves(self) -> list[list[Unit]]:
        """Newest year first. A wave must be done before the next starts, which aligns to it."""
        waves = defaultdict(list)
        for sheet in self.used_sheets:
            others, against = self._neighbours(sheet)
            neighbours = [(other, self.shift_records[other]) for other in others]
            work = partial(align_sheet, sheet=sheet, neighbours=neighbours, against=against, grid=self.job.grid)
            waves[sheet.year].append(Unit(sheet.file_name, self.shift_records[sheet], work))
        return [waves[year] for year in sorted(waves, reverse=True)]

    @cached_property
    def ingest_units(self) -> list[Unit]:
        units = []
        for (year, block), sheets in self._used_blocks.items():
            placed = [(sheet, self.shift_records[sheet]) for sheet in sheets]
            work = partial(ingest_block, cube_path=self.job.folder.cube, block=block, sheets=placed, grid=self.job.grid)
            units.append(Unit(f"{year}, block at {block.left}, {block.top}", self._block_record(block, sheets), work))
        return units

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
        inputs = chunk.core.edges, chunk.halo_px, self._placed(sheets), model.digest
        work = partial(segment, cube_path=self.job.folder.cube, chunk=chunk, model=model.path, grid=self.job.grid)
        label = f"chunk at {chunk.core.left}, {chunk.core.top}"
        label += f" of {model.card.layer} in {chunk.years[0]}" if model.card.layer else ""
        return Unit(label, self.record("segment", inputs, suffix=".parquet"), work)

    @cached_property
    def used_sheets(self) -> list[Sheet]:
        used = {sheet for sheets in self._used_blocks.values() for sheet in sheets}
        return [sheet for sheet in self.job.sheets if sheet in used]

    @cached_property
    def tables_record(self) -> Path:
        chunks = [unit.record.name for unit in self.segment_units]
        return self.record("stitch", chunks, self._placed(self.job.sheets), self.job.settings.bbox)

    @property
    def report_record(self) -> Path:
        return self.record("report", self.tables_record.name)

    def check_scans(self) -> None:
        """Refuse a scan that was cut short. Sheets that are placed have been read before."""
        new = [sheet.row.location for sheet in self.used_sheets if not self.shift_records[sheet].exists()]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(check_whole, new))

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
        lay_out(folder.cube, self.job.grid, self.job.sheets, reduce(or_, parts))
        if not set(self.job.layers) <= set(folder.published_layers()):
            self.tables_record.unlink(missing_ok=True)
        # There is one set of tables and one report, so only the latest record of each holds.
        for record in (self.tables_record, self.report_record):
            for stored in record.parent.glob("*"):
                if stored != record or folder.has_lost_product(record.parent.name):
                    stored.unlink()
        units = {"align": sum(self.align_waves, []), "ingest": self.ingest_units, "segment": self.segment_units}
        names = {stage: [unit.record.name for unit in own] for stage, own in units.items()}
        folder.expect(names | {"stitch": [self.tables_record.name], "report": [self.report_record.name]})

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
        return self.record("ingest", block.edges, self._placed(sheets))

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
