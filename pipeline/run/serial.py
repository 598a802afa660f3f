"""A whole run in the calling process, with no server: for notebooks, debugging and tests."""

import os
from itertools import chain
from pathlib import Path

from pipeline.errors import UnreadableScan
from pipeline.report.page import write_report
from pipeline.run.folder import record_failure
from pipeline.run.job import Job, check_job, claimed
from pipeline.run.placing import Placing
from pipeline.run.plan import Plan
from pipeline.run.settings import read_settings
from pipeline.stitch.stage import stitch


def run_serially(catalogue: str | os.PathLike[str], out: str | os.PathLike[str], **settings: object) -> None:
    """Does what `mapstrata run` does, a unit at a time. `settings` are its flags, by name.

    A scan that cannot be read raises its error only once the rest is done.
    """
    job = check_job(Path(catalogue), Path(out), read_settings(None, **settings))
    with claimed(job):
        plan = fill_cube(job)
        for unit in plan.segment_units:
            if not unit.record.exists():
                unit.work(unit.record)
        for record, work in ((plan.tables_record, stitch), (plan.report_record, write_report)):
            if not record.exists():
                work(plan)
    if failures := job.folder.status()["errors"]:
        raise UnreadableScan(failures[0]["error"])


def fill_cube(job: Job) -> Plan:
    """The align and ingest stages."""
    placing = Placing(job)
    for unit in chain(*placing.waves):
        try:
            unit.work(unit.record)
        except UnreadableScan as error:
            record_failure(unit.record, unit.label, str(error))
    plan = Plan(placing)
    plan.prepare()
    for unit in plan.ingest_units:
        if not unit.record.exists():
            unit.work(unit.record)
    return plan
