"""A whole run on this machine: check, plan, start Ray and Prefect if work is left, and sum up."""

import json
from pathlib import Path

from flows.embedded_prefect import embedded_prefect
from flows.embedded_ray import embedded_ray
from flows.errors import WorkFailed
from flows.progress import say, some
from model_core.sam.base_weights import fetch_base_weights
from pipeline.run.folder import RunFolder
from pipeline.run.job import check_job, claimed
from pipeline.run.placing import Placing
from pipeline.run.plan import Plan
from pipeline.run.settings import Settings
from pipeline.segment.chunk import model_device

_EXPLAINED = 20


def run_locally(catalogue: Path, out: Path, settings: Settings) -> str:
    """Returns the summary. Call it once in a process: Ray and Prefect read their settings on import."""
    job = check_job(catalogue, out, settings)
    plan = Plan(Placing(job))
    if chunks_left := sum(not unit.record.exists() for unit in plan.segment_units):
        fetch_base_weights()
    with claimed(job):
        if plan.placing.is_done:
            plan.prepare()
        else:
            plan.announce()
        stages = job.folder.status()["stages"].values()
        if sum(left := [stage["left"] + stage["failed"] for stage in stages]) > len(job.unreadable):
            say(f"{len(plan.placing.sheets)} sheets, {len(plan.segment_units)} chunks. Starting Ray and Prefect")
            plan = _work(plan, chunks_left, most_units=max(left))
        elif not job.unreadable:
            say("Nothing to do: every stage is finished.")
        return _summary(plan, out)


def refuse_failed_scans(out: Path) -> None:
    """After a run that went on without them."""
    if failures := RunFolder(out).status()["errors"]:
        for failure in failures[:_EXPLAINED]:
            say(f"Left out: {failure['error']}")
        names = some([failure["unit"] for failure in failures])
        raise WorkFailed(f"could not read {names}. Ground that only these cover in their year is unknown.")


def _work(plan: Plan, chunks_left: int, most_units: int) -> Plan:
    settings = plan.job.settings
    with embedded_ray():
        from flows.pool import start_pools

        readers, models = start_pools(settings.workers, most_units)
        models.warm(model_device, plan.job.buildings.path, chunks_left)  # It loads while Prefect starts.
        with embedded_prefect():
            from flows.date_archive import Stages, date_archive

            date_archive(stages := Stages(plan, readers, models))
    return stages.plan


def _summary(plan: Plan, out: Path) -> str:
    counts, years = json.loads(plan.tables_record.read_bytes()), sorted({sheet.year for sheet in plan.used_sheets})
    span = f"{len(years)} editions, {years[0]} to {years[-1]}" if len(years) > 1 else f"the edition of {years[0]}"
    lines = [f"{counts['buildings']:,} buildings in {span}; {counts['demolished']:,} demolished."]
    if unmatched := [sheet.file_name for sheet in plan.used_sheets if not plan.placed[sheet].shift.in_frame]:
        lines.append(
            f"Could not be aligned: {some(unmatched)}. Where they overlap others, buildings are flagged `unaligned`."
        )
    for name in plan.job.folder.published_layers():
        earlier = "" if name in plan.job.layers else " (from an earlier run; give its --model to bring it up to date)"
        lines.append(f"Layer: {out / 'layers' / name}{earlier}")
    return "\n".join(
        [*lines, f"Tables: {out / 'buildings'} and {out / 'observations'}", f"Report: {out / 'report.html'}"]
    )
