"""The align stage's units, and the order in which sheets are placed."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import count, takewhile
from math import dist, inf

import shapely

from pipeline.align.placed import PlacedSheet
from pipeline.align.shift import REACH_M
from pipeline.align.stage import align_sheet, is_same_place
from pipeline.catalogue.sheet import Sheet
from pipeline.files import fingerprint
from pipeline.run.chunking import MAX_HALO_PX
from pipeline.run.folder import SHIFTS, failed_among, failure_of
from pipeline.run.job import Job
from pipeline.run.units import VERSIONS, Unit, record_of
from pipeline.storage.location import Location

_CORRECTION_PX = 8  # An anchor that moves less has only been scanned or georeferenced again.


class Placing:
    def __init__(self, job: Job) -> None:
        self.job, self._index = job, shapely.STRtree(job.footprints)
        self._by_name = defaultdict(list)
        for sheet in job.sheets:
            self._by_name[sheet.lasting_name].append(sheet)
        self._held, self._read = job.folder.records("align"), dict[Location, PlacedSheet]()
        self.records = dict(zip(job.sheets, job.folder.state.each(self._record, job.sheets), strict=True))
        self.sheets = job.sheets  # Those that the run needs.
        if job.area is not None:
            near = self._index.query(job.area, "dwithin", REACH_M + MAX_HALO_PX * job.grid.resolution_m)
            self.sheets = [job.sheets[index] for index in sorted(near)]

    @cached_property
    def names(self) -> list[str]:
        return [self.records[sheet].name for sheet in self.sheets] + sorted(self.job.unreadable_records)

    def placed(self) -> dict[Sheet, PlacedSheet]:
        """A sheet that is still to be placed is where its header says. One that has failed is left out."""
        needed, failed = set(self.sheets), failed_among(self._held)

        def place(sheet: Sheet) -> PlacedSheet | None:
            if self._is_held(record := self.records[sheet]):
                return self._stored(record, sheet)
            return PlacedSheet(sheet, self.job.grid.crs) if sheet in needed and record.name not in failed else None

        return {own.sheet: own for own in self.job.folder.state.each(place, self.records) if own}

    def note(self, units: Iterable[Unit], failed: Container[str]) -> None:
        """How these ended. A listing of a shared disk may lag behind the workers."""
        self._held |= {(failure_of(u.record) if u.record.name in failed else u.record).name for u in units}

    def _is_held(self, record: Location) -> bool:
        return record.name in self._held

    def _stored(self, record: Location, sheet: Sheet) -> PlacedSheet:
        if record not in self._read:
            self._read[record] = PlacedSheet.read(record, sheet, self.job.grid.crs)
        placed = self._read[record]
        return placed if placed.sheet is sheet else replace(placed, sheet=sheet)  # Copies of a scan share a record.

    def waves(self) -> list[list[Unit]]:
        """Sheets that are stated to be aligned come first, and then the newest edition of each place.

        A wave must be done before the next starts, which aligns to it.
        """
        left = {sheet: self._earlier_shift(sheet) for sheet in self.sheets if not self._is_held(self.records[sheet])}
        levels: dict[Sheet, int] = {}
        waves = defaultdict(list)
        for sheet in sorted(left, key=lambda own: (not left[own], *_precedence(own))):
            others, against = self._neighbours(sheet)
            levels[sheet] = 1 + max((levels[other] for other in others if other in levels), default=0)
            neighbours = [(other, self.records[other]) for other in others]
            work = partial(
                align_sheet,
                sheet=sheet,
                neighbours=neighbours,
                against=against,
                crs=self.job.grid.crs,
                kept=left[sheet],
                by_content=self._by_content(sheet),
            )
            waves[levels[sheet]].append(Unit(sheet.file_name, self.records[sheet], work))
        return [waves[level] for level in sorted(waves)]

    def _neighbours(self, sheet: Sheet) -> tuple[list[Sheet], str]:
        """The sheets that it may be aligned to, and a name for that set."""
        own, sheets = sheet.footprint(self.job.grid.crs), self.job.sheets
        others = [
            sheets[index]
            for index in sorted(self._index.query(own, "dwithin", REACH_M))
            if sheets[index].year != sheet.year
            or (sheets[index] is not sheet and is_same_place(own, self.job.footprints[index], share=0.7))
        ]
        return others, fingerprint([other.id for other in others])

    def _attempts(self, sheet: Sheet, versions: dict[str, int]) -> Iterator[Location]:
        return (record_of(self.job.folder, "align", sheet.id, attempt, versions=versions) for attempt in count())

    def _record(self, sheet: Sheet) -> Location:
        """The latest, if it still holds. A shift into the frame holds unless its anchor's place has been corrected.

        Any other is measured again when the sheet's neighbours change.
        """
        attempts, latest = self._attempts(sheet, VERSIONS), None
        while self._is_held(record := next(attempts)):
            latest = record
        if latest is None:
            return record
        shift = self._stored(latest, sheet).shift
        holds = not self._has_moved(shift.anchor) if shift.in_frame else shift.against == self._neighbours(sheet)[1]
        return latest if holds else record

    def _has_moved(self, anchor: tuple[str, float, float] | None) -> bool:
        if anchor is None or not (namesakes := self._by_name.get(anchor[0])):
            return False
        grid = self.job.grid
        return min(dist(anchor[1:], sheet.middle(grid.crs)) for sheet in namesakes) > _CORRECTION_PX * grid.resolution_m

    def _by_content(self, sheet: Sheet) -> Location | None:
        return self.job.folder.state / SHIFTS / f"{sheet.content_name}.json" if sheet.content_name else None

    @cached_property
    def _copies(self) -> set[str]:
        return self.job.folder.records(SHIFTS)

    def _earlier_shift(self, sheet: Sheet) -> Location | None:
        """Where the scan was put under another name, or by an earlier version of the stage.

        It stays there, so that buildings keep their ids.
        """
        if self._is_held(next(self._attempts(sheet, VERSIONS))):
            return None  # Its record no longer holds, so no older one does.
        if (copy := self._by_content(sheet)) and copy.name in self._copies:
            return None if self._has_moved(self._stored(copy, sheet).shift.anchor) else copy
        for version in range(VERSIONS["align"] - 1, 0, -1):
            for record in reversed(list(takewhile(self._is_held, self._attempts(sheet, {"align": version})))):
                if self._stored(record, sheet).shift.in_frame:
                    return record
        return None


def _precedence(sheet: Sheet) -> tuple[bool, int, float, int]:
    return not sheet.row.is_aligned, -sheet.year, sheet.row.scale or inf, -sheet.row.year_from
