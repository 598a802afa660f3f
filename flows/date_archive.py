"""The Prefect flow. Its tasks are the stages; the run's own records decide what they redo."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from flows.errors import WorkFailed
from flows.pool import Pool
from flows.progress import progress_bar, say
from pipeline.report.page import write_report
from pipeline.run.folder import STAGES, record_failure
from pipeline.run.plan import Plan
from pipeline.run.units import Unit
from pipeline.segment.chunk import model_device
from pipeline.stitch.stage import stitch


class Stages:
    """The flow's one parameter. Being a plain class, it is not searched or stored by Prefect."""

    def __init__(self, plan: Plan, readers: Pool, models: Pool) -> None:
        self.plan, self.readers, self.models = plan, readers, models

    def align(self) -> None:
        """A sheet that fails is left out, and the rest goes on."""
        placing = self.plan.placing
        if not placing.is_done:
            done = len(placing.sheets) - sum(map(len, placing.waves))
            errors = _on_actors("align", self.readers, placing.waves, done)
            self.plan = Plan(placing)
            if not self.plan.used_sheets:
                self.plan.announce()
                raise WorkFailed(f"no sheet could be read; first {errors[0]}")
            self.plan.prepare()

    def ingest(self) -> None:
        _all_on_actors("ingest", self.readers, self.plan.ingest_units)

    def segment(self) -> None:
        if not all(unit.record.exists() for unit in self.plan.segment_units):
            # Asked, not assumed: Ray can see a GPU that this build of torch cannot use.
            device = self.models.ask(model_device, self.plan.job.buildings.path)
            say(f"Model workers: {len(self.models.actors)}" + (f", on {device}" if device else ""))
        _all_on_actors("segment", self.models, self.plan.segment_units)

    def stitch(self) -> None:
        self._here(stitch, self.plan.tables_record, "Stitching and dating")

    def report(self) -> None:
        self._here(write_report, self.plan.report_record, "Writing the report")

    def _here(self, work: Callable[[Plan], None], record: Path, doing: str) -> None:
        if not record.exists():
            say(doing)
            try:
                work(self.plan)
            except Exception as error:
                record_failure(record, record.parent.name, f"{type(error).__name__}: {error}")
                raise WorkFailed(f"{record.parent.name} failed: {type(error).__name__}: {error}") from error


def _on_actors(stage: str, pool: Pool, waves: Sequence[Sequence[Unit]], done: int) -> list[str]:
    """Returns the errors. A failure spares the other units."""
    errors = []
    with progress_bar(stage, done, done + sum(map(len, waves))) as bar:
        for unit, error in chain.from_iterable(map(pool.run, waves)):
            if error:
                record_failure(unit.record, unit.label, error)
                errors.append(f"{unit.label}: {error}")
            else:
                bar.update()
    return errors


def _all_on_actors(stage: str, pool: Pool, units: Sequence[Unit]) -> None:
    """Do what is missing. A failure stops what would build on it."""
    left = [unit for unit in units if not unit.record.exists()]
    if errors := _on_actors(stage, pool, [left], len(units) - len(left)):
        raise WorkFailed(f"{stage} failed for {len(errors)} of {len(units)}; first {errors[0]}")


@flow(name="date-archive", validate_parameters=False, persist_result=False)
def date_archive(stages: Stages) -> None:
    for name in STAGES:
        stage: Callable[[], None] = getattr(stages, name)
        task(name=name, cache_policy=NO_CACHE, persist_result=False)(stage)()
