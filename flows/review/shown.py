"""One publication of a run, opened for looking at."""

from functools import cached_property
from typing import Any

import pyarrow as pa
import shapely

from pipeline.corrections.book import Book
from pipeline.corrections.stored import Correction
from pipeline.cube.layout import damaged_layout
from pipeline.errors import BadRunFolder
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

_LISTED = 200


def version_of(folder: RunFolder) -> str:
    """It changes when a run publishes tables, or lays out the cube anew."""
    return fingerprint(Publication.required(folder).path.name, folder.cube.stamps().get("zarr.json"))[:12]


class Shown:
    def __init__(self, folder: RunFolder) -> None:
        run, self.version = folder.existing(), version_of(folder)
        if file := damaged_layout(folder.cube):
            raise BadRunFolder(f"{file}: damaged or missing. Repeat the run's `mapstrata run` to have it written.")
        self.grid, self.book = Grid(run["crs"], run["resolution_m"]), Book(folder)
        self.tables = self.book.tables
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
            "first_view": (self.index.extent or mapped).edges,  # A run with --bbox fills only part of its sheets.
            "resolution_m": self.grid.resolution_m,
            "tile_px": tiles.TILE_PX,
            "one_in": [tiles.one_in(self.index, shrink) for shrink in shrinks],
            "most_scan_shrink": self.scans.most_shrink,
            "buildings": len(self.index),
            "legend": self._legend,
        }

    def building(self, building_id: int, corrected: bool) -> dict[str, Any]:
        rows, observations = self.book.building(building_id, corrected=corrected)
        if is_dropped := rows.empty:
            rows = self.book.building(building_id, corrected=False)[0]
        shown = evidence(self._view, rows.iloc[0], observations) | relatives(self._lineage, building_id)
        return shown | _said(self.book.corrections.get(building_id) if corrected else None) | {"dropped": is_dropped}

    def corrections(self) -> dict[str, Any]:
        """An unmatched one comes with the place and the year in which to look for its building."""
        matched = [*self.book.corrections.copy().items()]
        return {
            "count": len(matched),
            "matched": [{"building_id": number} | _said(own) for number, own in matched[::-1][:_LISTED]],
            "unmatched": [
                own.model_dump(include={"building_id", "last_seen"})
                | {"box": self.grid.region_of(shapely.from_wkt(own.outline)).edges}
                | _said(own)
                for own in self.book.unmatched
            ],
        }

    def note_edit(self, building_id: int) -> None:
        rows = self.book.building(building_id)[0]
        self.edits[building_id] = None if rows.empty else dates(rows.iloc[0])


def _said(correction: Correction | None) -> dict[str, Any]:
    return {"verdict": correction and correction.verdict, "marks": correction.states if correction else {}}
