"""The parts of a run that grow with a nation, on generated input.

python -m benchmarks.national rerun|dispatch|stitch [--size N]
"""

import argparse
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from math import ceil, sqrt
from multiprocessing import get_context
from pathlib import Path

import psutil
import pyarrow.dataset

from benchmarks.command import Cost, memory, run
from benchmarks.rig.nation import CHUNK_PX, ingested, mark_done, write_blank_sheet, write_nation
from benchmarks.rig.results import CELL_PX, write_results
from flows.archive_run import started_pool
from flows.embedded_prefect import embedded_prefect
from pipeline.run.job import check_job, claimed
from pipeline.run.settings import Settings
from pipeline.run.stages import Stages
from pipeline.segment.chunk import CHUNK_RESULT
from pipeline.storage.location import Location
from pipeline.storage.parquet import encoded
from pipeline.synthetic_archive import SCALE, YEARS

_SHEET = 7000, 4800  # As a Siegfried sheet.
_BUILDINGS_A_CHUNK = 400

_CHUNKS = "--chunk", str(CHUNK_PX)


def _said(cost: Cost) -> str:
    return (
        f"{cost.seconds:.1f} s; driver {cost.driver_bytes / 1e9:.2f} GB, all processes {cost.total_bytes / 1e9:.2f} GB"
    )


def rerun(folder: Path, sheets: int = 10_000) -> None:
    """Forty editions of each place. The first command stitches, so that the second finds nothing to do."""
    catalogue = write_nation(folder, 10, ceil(sheets / 400), _SHEET, list(range(1870, 1990, 3)))
    mark_done(ingested(catalogue, out := folder / "out", shift_m=1).segment_units, encoded(CHUNK_RESULT.empty_table()))
    run(catalogue, out, *_CHUNKS)
    cost = run(catalogue, out, *_CHUNKS)
    print(f"Nothing to do, {sheets:,} sheets: {_said(cost)}; workers: {bool(cost.worker_bytes)}")
    write_blank_sheet(folder / "new.tif", 10 * _SHEET[0] + 4 * CELL_PX, 0, (CELL_PX, CELL_PX))
    with catalogue.open("a") as rows:
        rows.write(f"new.tif,1990,{SCALE}\n")
    print(f"One small sheet more: {_said(run(catalogue, out, *_CHUNKS))}")


def _square(folder: Path, chunks: int) -> Path:
    """Four editions of sheets that are five chunks square."""
    across = round(sqrt(chunks / 25))
    return write_nation(folder, across, ceil(chunks / 25 / across), (5 * CELL_PX,) * 2, list(YEARS))


@dataclass(slots=True)
class _Trivial:
    real: object

    def __call__(self, record: Location) -> None:
        record.write(b"")


def _dispatch(catalogue: Path, out: Path) -> str:
    job, started = check_job(catalogue, out, Settings(chunk=CHUNK_PX)), time.monotonic()
    with (
        claimed(job) as is_safe,
        embedded_prefect() as start_prefect,
        started_pool(job, is_safe) as pool,
    ):
        start_prefect()
        stages = Stages(job, pool)
        units = stages.plan.segment_units
        for number, unit in enumerate(units):  # The worker gets all that a real one does.
            units[number] = replace(unit, work=_Trivial(unit.work))
        planned = time.monotonic()
        stages.segment()
        seconds = time.monotonic() - planned
    done, peak = job.folder.status()["stages"]["segment"]["done"], memory(psutil.Process(), "VmHWM")
    return (
        f"{done:,} chunks at {done / seconds:.0f} a second after {planned - started:.0f} s; driver {peak / 1e9:.2f} GB"
    )


def dispatch(folder: Path, chunks: int = 100_000) -> None:
    """The segment stage, with workers that only write each chunk's record."""
    ingested(catalogue := _square(folder, chunks), folder / "out")
    with ProcessPoolExecutor(1, get_context("spawn")) as driver:
        print(driver.submit(_dispatch, catalogue, folder / "out").result())


def stitch(folder: Path, buildings: int = 5_000_000) -> None:
    """Whole commands, so start-up, planning and the report count too."""
    catalogue, out = _square(folder, buildings // _BUILDINGS_A_CHUNK), folder / "out"
    count = write_results(ingested(catalogue, out), _BUILDINGS_A_CHUNK)
    for name in ("First publication", "Again, matching ids"):
        cost, table = run(catalogue, out, *_CHUNKS), pyarrow.dataset.dataset(out / "buildings")
        ids = table.to_table(["building_id"])["building_id"].to_numpy()
        assert len(ids) == ids.max() == count, f"{len(ids):,} buildings with ids up to {ids.max():,}, of {count:,}"
        print(f"{name}, {count:,} buildings: {_said(cost)}", flush=True)
        shutil.rmtree(out / "state/stitch")


def main() -> None:
    trials = {trial.__name__: trial for trial in (rerun, dispatch, stitch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--size", type=int, help="Sheets, chunks or buildings.")
    parser.add_argument("--keep", type=Path, help="A new folder to work in, which is kept.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trials[given.trial](given.keep or Path(scratch), *filter(None, [given.size]))


if __name__ == "__main__":
    main()
