"""A whole run in the calling process, with no server: for notebooks, debugging and tests."""

import os
from itertools import chain
from pathlib import Path

from pipeline.report.page import write_report
from pipeline.run.job import check_job, claimed
from pipeline.run.plan import Plan
from pipeline.run.settings import read_settings
from pipeline.stitch.stage import stitch


def run_serially(catalogue: str | os.PathLike[str], out: str | os.PathLike[str], **settings: object) -> None:
    """Does what `mapstrata run` does, a unit at a time. `settings` are its flags, by name."""
    plan = Plan(check_job(Path(catalogue), Path(out), read_settings(None, **settings)))
    plan.check_scans()
    with claimed(plan.job):
        plan.prepare()
        for unit in chain(*plan.align_waves, plan.ingest_units, plan.segment_units):
            if not unit.record.exists():
                unit.work(unit.record)
        for record, work in ((plan.tables_record, stitch), (plan.report_record, write_report)):
            if not record.exists():
                work(plan)
