"""A run's stages, in their order, on any workers. The records decide what each of them has to do."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import chain

from pipeline.cube.layout import finish_layout
from pipeline.errors import DamagedFile, DiskFull, WorkFailed
from pipeline.report.page import report_writer
from pipeline.run.folder import failed_among, record_failure
from pipeline.run.job import Job
from pipeline.run.placing import Placing
from pipeline.run.plan import Plan
from pipeline.run.remarks import remarks, shortened
from pipeline.run.units import Unit
from pipeline.run.workers import Workers, explained
from pipeline.stitch.stage import stitch
from pipeline.storage.location import Location

log = logging.getLogger(__name__)
# Given a stage, its units that are done and their total if it is known, this yields what to call for each further one.
Progress = Callable[[str, int, int | None], AbstractContextManager[Callable[[], object]]]
_HOPELESS = 100  # Units that fail for the first time before any has succeeded.


class Stages:
    """Call the methods that `STAGES` names. A unit that fails is set aside, and the rest goes on without it."""

    def __init__(self, job: Job, workers: Workers, progress: Progress = lambda *_: nullcontext(lambda: None)) -> None:
        self.job, self.workers, self._progress = job, workers, progress
        finish_layout(job.folder.cube, job.grid, workers.check)
        self.plan = Plan(Placing(job))
        self.first_error: BaseException | None = None
        self.plan.announce()

    def align(self) -> None:
        placing = self.plan.placing
        if waves := placing.waves():
            errors = self._run("align", waves, len(placing.sheets))
            placing.note(chain(*waves), errors)
            del self.plan  # Two national plans would double the driver's memory.
            self.plan = Plan(placing)
            if not self.plan.used_sheets:
                self.plan.announce()
                raise WorkFailed(f"no sheet could be read; first {next(iter(errors.values()))}")
        for remark in shortened(remarks([self.plan.placed[sheet] for sheet in self.plan.used_sheets])):
            log.warning("Warning: %s", remark)

    def ingest(self) -> None:
        self.workers.check()
        self.plan.prepare(self.workers.check)
        self.plan.failed |= self._run("ingest", [units := self.plan.ingest_units], len(units))

    def segment(self) -> None:
        plan, units = self.plan, self.plan.segment_units
        if left := self.left_to_segment():
            self.job.share_models()
            self._models_shared()
        blocked = plan.blocked_chunks()
        for unit in left:
            if cause := blocked.get(unit.record.name):
                plan.failed[unit.record.name] = error = f"part of it could not be ingested: {cause}"
                record_failure(unit.record, unit.label, error)
        able = [unit for unit in units if unit.record.name not in plan.failed]
        plan.failed |= self._run("segment", [able], len(able))
        if plan.failed:
            plan.announce()
        if units and all(unit.record.name in plan.failed for unit in units):
            raise WorkFailed(
                f"every chunk failed, so no tables were published; first {plan.failed[units[0].record.name]}"
            )

    def _models_shared(self) -> None:
        """From here on, workers can load them."""

    def left_to_segment(self) -> list[Unit]:
        held = self.job.folder.records("segment")
        return [unit for unit in self.plan.segment_units if unit.record.name not in held]

    def stitch(self) -> None:
        if not (record := self.plan.tables_record).exists():
            with self._noting_failure(record), self._progress("stitch", 0, None) as advance:
                try:
                    stitch(self.plan, self.workers, advance)
                except DamagedFile:  # If it is one of the drafts, they can all be made again.
                    self.workers.check()
                    (self.job.folder.state / "places").remove_tree()
                    stitch(self.plan, self.workers, advance)

    def overviews(self) -> None:
        levels = self.plan.overview_units()
        self._run("overviews", levels, sum(map(len, levels)), builds_on_earlier=True)

    def report(self) -> None:
        if not (record := self.plan.report_record).exists():
            with self._noting_failure(record), self._progress("report", 0, 1) as advance:
                self.workers.start(partial(report_writer(self.plan), record)).result()
                advance()

    def _run(
        self, stage: str, waves: Sequence[Sequence[Unit]], total: int, builds_on_earlier: bool = False
    ) -> dict[str, str]:
        """Do what is missing, one wave after the other. Returns the errors by the names of the records."""
        held, errors = self.job.folder.records(stage), dict[str, str]()
        known = failed_among(held)
        left = [
            sorted((u for u in own if u.record.name not in held), key=lambda u: u.record.name in known) for own in waves
        ]
        if not any(left):
            return errors
        has_worked, new_failures = False, 0
        with self._progress(stage, total - sum(map(len, left)), total) as advance:
            going_on = (wave for wave in left if not (builds_on_earlier and errors))
            for unit, error in chain.from_iterable(map(self.workers.run, going_on)):
                advance()
                if error is None:
                    has_worked = True
                    continue
                if isinstance(error, DiskFull):
                    raise error
                self.first_error, errors[unit.record.name] = self.first_error or error, explained(error)
                record_failure(unit.record, unit.label, explained(error))
                if (new_failures := new_failures + (unit.record.name not in known)) >= _HOPELESS and not has_worked:
                    raise WorkFailed(f"{stage} stopped, as its first {_HOPELESS} units failed; last {explained(error)}")
        return errors

    @contextmanager
    def _noting_failure(self, record: Location) -> Iterator[None]:
        try:
            yield
        except DiskFull:
            raise
        except Exception as error:
            self.workers.check()
            record_failure(record, stage := record.parent.name, explained(error))
            raise WorkFailed(f"{stage} failed: {explained(error)}") from error
