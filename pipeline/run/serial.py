"""A whole run in the calling process, with no server: for notebooks, debugging and tests."""

from pipeline.errors import BadSettings, UnreadableScan, WorkFailed
from pipeline.run.folder import STAGES
from pipeline.run.job import Job, check_job, claimed
from pipeline.run.plan import Plan
from pipeline.run.settings import read_settings
from pipeline.run.stages import Stages
from pipeline.run.workers import InProcess
from pipeline.storage.location import Address


def run_serially(catalogue: Address, out: Address, **settings: object) -> None:
    """Does what `mapstrata run` does, a unit at a time. `settings` are its flags, by name.

    A unit that fails, such as a scan that cannot be read, raises its error only once the rest is done.
    """
    job = check_job(catalogue, out, read_settings(None, **settings))
    if job.settings.ray_address:
        raise BadSettings("ray_address: run_serially works in this process. Use `mapstrata run` for a cluster.")
    with claimed(job) as is_safe:
        if not job.is_up_to_date():
            stages = Stages(job, InProcess(is_safe))
            try:
                for name in STAGES:
                    getattr(stages, name)()
            except WorkFailed:
                if not isinstance(stages.first_error, UnreadableScan):
                    raise
            if stages.first_error:
                raise stages.first_error
    for error in job.unreadable.values():
        raise error


def fill_cube(job: Job) -> Plan:
    """The align and ingest stages."""
    stages = Stages(job, InProcess())
    stages.align()
    stages.ingest()
    return stages.plan
