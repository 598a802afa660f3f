"""The Prefect flow. Its tasks are the stages; the run's own records decide what they redo."""

from collections.abc import Callable, Sequence
from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from flows.errors import WorkFailed
from flows.pool import Pool
from flows.progress import progress_bar, say
from pipeline.report.page import write_report
from pipeline.run.folder import STAGES, record_failure
from pipeline.run.plan import Plan, Unit
from pipeline.segment.chunk import model_device
from pipeline.stitch.stage import stitch


class Stages:
    """The flow's one parameter. Being a plain class, it is not searched or stored by Prefect."""

    def __init__(self, plan: Plan, readers: Pool, models: Pool) -> None:
        self.plan, self.readers, self.models = plan, readers, models

    def align(self) -> None:
        _on_actors("align", self.readers, self.plan.align_waves)

    def ingest(self) -> None:
        _on_actors("ingest", self.readers, [self.plan.ingest_units])

    def segment(self) -> None:
        if not all(unit.record.exists() for unit in self.plan.segment_units):
            # Asked, not assumed: Ray can see a GPU that this build of torch cannot use.
            device = self.models.ask(model_device, self.plan.job.buildings.path)
            say(f"Model workers: {len(self.models.actors)}" + (f", on {device}" if device else ""))
        _on_actors("segment", self.models, [self.plan.segment_units])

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


def _on_actors(stage: str, pool: Pool, waves: Sequence[Sequence[Unit]]) -> None:
    """Do what is missing. A failure spares the rest of its wave, and stops what would build on it."""
    left = [[unit for unit in wave if not unit.record.exists()] for wave in waves]
    total = sum(map(len, waves))
    with progress_bar(stage, total - sum(map(len, left)), total) as bar:
        for wave in left:
            errors = []
            for unit, error in pool.run(wave):
                if error:
                    record_failure(unit.record, unit.label, error)
                    errors.append(f"{unit.label}: {error}")
                else:
                    bar.update()
            if errors:
                raise WorkFailed(f"{stage} failed for {len(errors)} of {total}; first {errors[0]}")


@flow(name="date-archive", validate_parameters=False, persist_result=False)
def date_archive(stages: Stages) -> None:
    for name in STAGES:
        stage: Callable[[], None] = getattr(stages, name)
        task(name=name, cache_policy=NO_CACHE, persist_result=False)(stage)()
