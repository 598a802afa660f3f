"""The work that follows alignment, as units with records.

Work lists come from the sheets' ground, so empty country costs nothing. A placed sheet never
moves, so the name of its record stands for both the sheet and its place.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from math import prod
from operator import or_

from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.sheet import Sheet
from pipeline.corrections.stored import digest_of
from pipeline.cube.blocks import erase_stale
from pipeline.cube.ingest import BLOCK_PX, ingest_block
from pipeline.cube.layout import lay_out, levels_for
from pipeline.cube.overviews import reduce_tile
from pipeline.cube.store import REDUCTION, STORED_PX, Cube, SharedCube
from pipeline.grid import Region
from pipeline.run.chunking import Coverage
from pipeline.run.folder import FAILED
from pipeline.run.job import ModelFolder, describe
from pipeline.run.placing import Placing
from pipeline.run.units import DEADLINE_S, VERSIONS, Unit, record_of
from pipeline.segment.chunk import segment_chunk
from pipeline.segment.frames import Chunk
from pipeline.segment.layer import segment_layer
from pipeline.storage.location import Location

Block = tuple[int, Region]  # With its year.
_SLOWEST_S_A_MEGAPIXEL = 100  # Of the model's, in each edition: ten times what a town takes on one core.


@dataclass(frozen=True, slots=True)
class _OnChunk:
    """A `partial` in a sixth of the memory, which counts for a nation's chunks."""

    segment: Callable[..., None]
    chunk: Chunk

    def __call__(self, record: Location) -> None:
        self.segment(record, chunk=self.chunk)


class Plan:
    """Made before the align stage has ended, it is an estimate, and the run plans again afterwards."""

    def __init__(self, placing: Placing, placed: dict[Sheet, PlacedSheet] | None = None) -> None:
        self.job, self.placing, self.placed = placing.job, placing, placed or placing.placed()
        self._coverage, self._cube = Coverage(self.job, self.placed), SharedCube(self.job.folder.cube)
        self.record = partial(record_of, self.job.folder)
        self.failed: dict[str, str] = {}  # The blocks and chunks that this run has set aside: errors by record name.

    @cached_property
    def _names(self) -> dict[str, str]:
        """By sheet id."""
        return {sheet.id: self.placing.records[sheet].name for sheet in self.placed}

    @property
    def ingest_units(self) -> list[Unit]:
        units, records = [], self.job.folder.state / "ingest"
        for (year, block), sheets in self._used_blocks.items():
            placed = [self.placed[sheet] for sheet in sheets]
            work = partial(ingest_block, cube=self._cube, block=block, sheets=placed, grid=self.job.grid)
            units.append(
                Unit(f"{year}, block at {block.left}, {block.top}", records / self._block_names[year, block], work)
            )
        return units

    @property
    def ingested_megapixels(self) -> float:
        grid, blocks = self.job.grid, self._used_blocks.items()
        parts = (self.placed[sheet].ground & grid.outline_of(block) for (_, block), on in blocks for sheet in on)
        return sum(part.area for part in parts) / grid.resolution_m**2 / 1e6

    @cached_property
    def chunks(self) -> dict[str | None, dict[str, Chunk]]:
        """By layer, with the buildings' under None, and then by the name of the record."""
        found = {None: self._named(self._coverage.building_chunks(self.job.buildings.card), self.job.buildings)}
        return found | {
            name: self._named(self._coverage.layer_chunks(m.card), m) for name, m in self.job.layers.items()
        }

    def _named(self, chunks: Iterable[tuple[Chunk, list[Sheet]]], model: ModelFolder) -> dict[str, Chunk]:
        named = {}
        for chunk, sheets in chunks:
            read = [(self._names[sheet.id], chunk.sources[sheet.id].zoom) for sheet in sheets]
            inputs = chunk.core.edges, chunk.halo_px, read, model.digest
            named[self.record("segment", inputs, suffix=".parquet").name] = chunk
        return named

    def finished_chunks(self, layer: str | None) -> dict[str, Chunk]:
        return {name: chunk for name, chunk in self.chunks[layer].items() if name not in self.failed}

    @cached_property
    def segment_units(self) -> list[Unit]:
        units, records = [], self.job.folder.state / "segment"
        for layer, chunks in self.chunks.items():
            model = self.job.files_of(self.job.layers[layer] if layer else self.job.buildings)
            segment = partial(
                segment_layer if layer else segment_chunk, cube=self._cube, model=model, grid=self.job.grid
            )
            # The largest first, so that workers end together.
            for name, chunk in sorted(chunks.items(), key=lambda pair: -prod(pair[1].core.shape) * len(pair[1].years)):
                of_layer = f" of {layer} in {chunk.years[0]}" if layer else ""
                label = f"chunk at {chunk.core.left}, {chunk.core.top}{of_layer}"
                zoom = max(source.zoom for source in chunk.sources.values())
                slowest_s = prod(chunk.core.shape) * zoom**2 * len(chunk.years) / 1e6 * _SLOWEST_S_A_MEGAPIXEL
                units.append(Unit(label, records / name, _OnChunk(segment, chunk), True, max(slowest_s, DEADLINE_S)))
        return units

    def blocked_chunks(self) -> dict[str, str]:
        """Those that would read a block which failed, each with that block's error."""
        lost = {block: self.failed[name] for block, name in self._block_names.items() if name in self.failed}
        return {
            name: lost[year, block]
            for chunks in (self.chunks.values() if lost else ())
            for name, chunk in chunks.items()
            for block in chunk.region.cells(BLOCK_PX)
            for year in chunk.years
            if (year, block) in lost
        }

    def overview_units(self) -> list[list[Unit]]:
        """Level by level."""
        records, levels = self.job.folder.state / "overviews", []
        for level, tiles in self._overview_names().items():
            work = partial(reduce_tile, cube=self._cube, level=level)
            levels.append(
                [
                    Unit(f"{year}, 1:{level} at {at.left}, {at.top}", records / name, partial(work, year=year, tile=at))
                    for (year, at), name in tiles.items()
                ]
            )
        return levels

    def _overview_names(self) -> dict[int, dict[Block, str]]:
        """By level. They show every block that the cube holds, also from a run with another `--bbox`."""
        finer = {
            block: name
            for block, name in self._block_names.items()
            if (block in self._used_blocks or name in self._held_blocks) and name not in self.failed
        } | self._kept_blocks
        levels, version = {}, {"overviews": VERSIONS["overviews"]}
        for level in levels_for(self._extent):
            tiles = defaultdict(list)
            for (year, region), name in finer.items():
                tiles[year, region.reduced(REDUCTION).snapped(STORED_PX)].append(name)
            levels[level] = finer = {
                tile: self.record("overviews", level, sorted(names), versions=version).name
                for tile, names in tiles.items()
            }
        return levels

    @property
    def used_sheets(self) -> list[Sheet]:
        return [sheet for sheet in self.placing.sheets if sheet in self.placed]

    @property
    def tables_record(self) -> Location:
        chunks, names = [list(own) for own in self.chunks.values()], list(self._names.values())
        return self.record(
            "stitch",
            chunks,
            sorted(self.failed),
            names,
            self.placing.names,
            self.job.settings.bbox,
            digest_of(self.job.corrections),
            *self.job.presence_only,
        )

    @property
    def report_record(self) -> Location:
        return self.record("report", self.tables_record.name)

    def announce(self) -> dict[str, list[str]]:
        """Store the work list, which is what `status` counts, and return it."""
        self.job.note_unreadable()
        describe(self.job, {sheet: placed.ground for sheet, placed in self.placed.items()})
        records = {
            "align": self.placing.names,
            "ingest": [self._block_names[block] for block in self._used_blocks],
            "segment": [name for chunks in self.chunks.values() for name in chunks],
            "stitch": [self.tables_record.name],
            "overviews": [name for tiles in self._overview_names().values() for name in tiles.values()],
            "report": [self.report_record.name],
        }
        self.job.folder.expect(records, self.job.inputs)
        return records

    def prepare(self, check: Callable[[], None] = lambda: None) -> None:
        """Fit the cube to the catalogue, forget what is stale or gone, and store the work list."""
        folder = self.job.folder
        for stage in ("ingest", "overviews", "stitch", "report"):
            if (stage == "stitch" and self.job.lacks_tables()) or folder.has_lost_product(stage):
                (folder.state / stage).remove_tree()
        if folder.has_lost_product("ingest"):
            folder.cube.remove_tree()
        blocks = [*self._block_names.values(), *self._kept_blocks.values()]
        for stage, names in (("overviews", self.announce()["overviews"]), ("ingest", blocks)):
            current = {own for name in names for own in (name, name + FAILED)}
            erase_stale(folder.state / stage, folder.records(stage), current, folder.cube, check)
        lay_out(folder.cube, self.job.grid, self.job.sheets, self.job.years, self._extent, check)

    @cached_property
    def _extent(self) -> Region:
        grid, cube = self.job.grid, self.job.folder.cube
        reach = {sheet: grid.region_of(ground) for sheet, ground in self._coverage.reach.items() if ground}
        parts = [reach[sheet] & block for (_, block), sheets in self._used_blocks.items() for sheet in sheets]
        held = [Cube(cube).extent] if (cube / "zarr.json").exists() else []
        # A box can turn out to lie on nothing but a collar.
        return reduce(or_, [*parts, *held] or [grid.region_of(self.job.footprints[0])]).snapped(STORED_PX)

    @cached_property
    def _held_blocks(self) -> set[str]:
        return set() if self.job.folder.has_lost_product("ingest") else self.job.folder.records("ingest")

    @cached_property
    def _kept_blocks(self) -> dict[Block, str]:
        """Those that are out of date but away from the box, with their records' names. They stay as they are."""
        job, kept = self.job, {}
        if job.area is None:
            return {}
        records, years = job.folder.state / "ingest", job.years
        names = sorted(name for name in self._held_blocks - set(self._block_names.values()) if name.endswith(".json"))
        for name, note in zip(names, records.each(lambda name: (records / name).read_json({}), names), strict=True):
            if note.get("year") not in years or (block := Region(*note["block"])) in self._read_blocks:
                continue
            if not job.area.intersects(job.grid.outline_of(block)):
                kept[note["year"], block] = name
        return kept

    @cached_property
    def _block_names(self) -> dict[Block, str]:
        """Of their records."""
        return {
            (year, block): self.record("ingest", block.edges, [self._names[sheet.id] for sheet in sheets]).name
            for (year, block), sheets in self._blocks.items()
        }

    @cached_property
    def _blocks(self) -> dict[Block, list[Sheet]]:
        blocks = defaultdict(list)
        for sheet, reach in self._coverage.reach.items():
            for block in self._coverage.cells_on(reach, BLOCK_PX):
                blocks[sheet.year, block].append(sheet)
        return blocks

    @cached_property
    def _read_blocks(self) -> set[Region]:
        chunks = (chunk for own in self.chunks.values() for chunk in own.values())
        return {block for chunk in chunks for block in chunk.region.cells(BLOCK_PX)}

    @cached_property
    def _used_blocks(self) -> dict[Block, list[Sheet]]:
        return {key: sheets for key, sheets in self._blocks.items() if key[1] in self._read_blocks}
