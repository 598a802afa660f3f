"""A whole run: check, claim the folder, start Ray and Prefect if work is left, and sum up."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from flows.cluster import checked_nodes, joined_cluster
from flows.embedded_prefect import check_named_server, embedded_prefect
from flows.embedded_ray import embedded_ray
from flows.progress import say
from flows.summary import refuse_failures, summary
from model_core.sam.base_weights import fetch_base_weights
from pipeline.run.job import Job, check_job, claimed
from pipeline.run.settings import Settings

if TYPE_CHECKING:
    from flows.pool import Pool


def run_archive(catalogue: str, out: str, settings: Settings, show: Callable[[str], None] = print) -> None:
    """Call it once in a process: Ray and Prefect read their settings on import. `show` gets the summary."""
    job = check_job(catalogue, out, settings)
    if job.folder.description() is None and any(model.card.needs_base for model in job.models):
        fetch_base_weights()  # If they cannot be had, nothing has been written.
    with claimed(job) as is_safe:
        if not job.is_up_to_date():
            _work(job, out, is_safe)
        else:
            job.note_unreadable()
            say("Nothing to do: every stage is finished.")
        show(summary(job, out))
        refuse_failures(job.folder)


def _work(job: Job, out: str, is_safe: Callable[[], bool]) -> None:
    check_named_server()
    say(f"{len(job.sheets):,} sheets. {'Joining' if job.settings.ray_address else 'Starting'} Ray")
    with embedded_prefect() as start_prefect, started_pool(job, is_safe) as pool:
        from flows.stages import ShownStages

        # Two threads that import at once can leave each other with half a package. So this one does all
        # the importing, Prefect's too, while the others hand out the alignment.
        stages = ShownStages(job, pool, out)
        start_prefect()
        from flows.date_archive import SetAside, run_stages

        with suppress(SetAside):
            run_stages(stages)


@contextmanager
def started_pool(job: Job, is_safe: Callable[[], bool]) -> Iterator[Pool]:
    address = job.settings.ray_address
    with joined_cluster(address) if address else embedded_ray():
        import ray

        from flows.pool import Pool

        ray._private.worker._worker_logs_enabled = False  # No setting keeps news of a dead worker off stdout.
        ray.put(None)  # Ray imports its serialisers on first use, which must be in this thread.
        fitness, surroundings = (
            (checked_nodes(job), (None, None)) if address else (None, (str(Path.home()), os.getcwd()))
        )
        with Pool(job.settings, is_safe, fitness, surroundings).working() as pool:
            yield pool
