"""One publication of a run, opened for looking at."""

from functools import cached_property
from typing import Any

import pyarrow as pa

from pipeline.corrections.book import Book
from pipeline.errors import BadRunFolder, BadSettings
from pipeline.files import fingerprint
from pipeline.grid import Grid
from pipeline.report.pictures import MapView
from pipeline.review import tiles
from pipeline.review.audit import Population
from pipeline.review.evidence import dates, evidence, relatives
from pipeline.review.index import BuildingIndex
from pipeline.review.legend import legend
from pipeline.review.scans import Scans
from pipeline.run.folder import RunFolder
from pipeline.storage.parquet import read_rows
from pipeline.tables.publish import Publication


def version_of(folder: RunFolder) -> str:
    """It changes when a run publishes tables, or lays out the cube anew."""
    return fingerprint(Publication.required(folder).path.name, folder.cube.stamps().get("zarr.json"))[:12]


class Shown:
    def __init__(self, folder: RunFolder) -> None:
        run, self.version, self.tables = folder.existing(), version_of(folder), Publication.required(folder)
        if not (folder.cube / "zarr.json").exists():
            raise BadRunFolder(f"{folder.path}: its cube is missing. Repeat its `mapstrata run` to have it written.")
        self.grid, self.book = Grid(run["crs"], run["resolution_m"]), Book(folder)
        self.scans = Scans(folder.cube, self.grid, run["sheets"])
        try:
            self.index = BuildingIndex(self.tables.parts("buildings"), self.grid)
        except (pa.ArrowInvalid, OSError) as error:
            raise BadRunFolder(
                f"{folder.path}: its buildings cannot be read ({error}). Delete state/stitch and repeat the run."
            ) from error
        self._view, self._legend = MapView(folder.cube, self.grid, self.scans.mapped), legend(self.index)
        # The dates of buildings that were corrected since these tables; None if rejected.
        self.edits: dict[int, dict[str, int] | None] = {}

    @cached_property
    def population(self) -> Population:
        return Population.of(self.index, self.book.originals())

    @cached_property
    def _lineage(self) -> list[pa.Table]:
        return [read_rows(part) for part in self.tables.parts("lineage")]

    def description(self) -> dict[str, Any]:
        mapped = self.scans.mapped
        shrinks = [2**n for n in range(max(max(mapped.shape) // tiles.TILE_PX, 1).bit_length() + 2)]
        return {
            "version": self.version,
            "years": self.scans.years,
            "box": mapped.edges,
            "resolution_m": self.grid.resolution_m,
            "tile_px": tiles.TILE_PX,
            "one_in": [tiles.one_in(self.index, mapped, shrink) for shrink in shrinks],
            "most_scan_shrink": self.scans.most_shrink,
            "buildings": len(self.index),
            "legend": self._legend,
        }

    def building(self, building_id: int, corrected: bool) -> dict[str, Any]:
        rows, observations = self.book.building(building_id, corrected=corrected)
        correction = self.book.corrections.get(building_id) if corrected else None
        if is_dropped := rows.empty and correction is not None:
            rows, found = self.book.building(building_id, corrected=False)
            observations = found if observations.empty else observations
        if rows.empty:
            raise BadSettings(f"There is no building {building_id} in these tables.")
        said = {"verdict": correction and correction.verdict, "marks": correction.states if correction else {}}
        shown = evidence(self._view, rows.iloc[0], observations) | relatives(self._lineage, building_id)
        return shown | said | {"dropped": is_dropped}

    def note_edit(self, building_id: int) -> None:
        correction = self.book.corrections.get(building_id)
        if correction and not correction.states and building_id not in self.edits and correction.verdict == "accepted":
            self.edits[building_id] = {}  # Its dates stand, so the tables need not be read.
        else:
            rows = self.book.building(building_id)[0]
            self.edits[building_id] = None if rows.empty else dates(rows.iloc[0])
