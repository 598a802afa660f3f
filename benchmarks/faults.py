"""Seeded faults in every stage of real runs, each of which must end with the tables of an undisturbed run.

python -m benchmarks.faults --small-disk DIR [--faults N] [--seed N]

DIR is an empty folder on a file system of its own, of about 400 MB, such as a tmpfs. It gets filled up.
"""

import argparse
import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import psutil
import pyarrow as pa

from benchmarks.command import MAPSTRATA
from benchmarks.rig.cluster import Cluster, actors_under, running_cluster
from benchmarks.rig.store import BUCKET, Store, running_store
from model_core.synthetic.series import make_series
from pipeline.cube.store import Cube
from pipeline.files import fingerprint
from pipeline.run.folder import STAGES, RunFolder
from pipeline.storage.disk import OnDisk
from pipeline.synthetic_archive import YEARS, SyntheticArchive
from pipeline.tables.geoparquet import scan
from pipeline.tables.publish import Publication

KINDS = ("actor", "node", "driver", "hang", "disk", "s3")
_WORKERS, _DEADLINE_S = 2, 25
_SECONDS = {"align": 1.5, "ingest": 0.3, "segment": 6, "stitch": 0.3, "overviews": 0.1, "report": 0.3}  # At least.


def contents(out: str) -> tuple[dict[str, pa.Table], str]:
    """The tables, and a digest of the cube with its overviews."""
    tables = Publication.required(folder := RunFolder(out))
    names = "buildings", "observations", "missing", "ledger"
    cubes = [Cube(folder.cube, level=level) for level in (1, *Cube(folder.cube).levels)]
    sums = [int(cube.read(year, cube.extent).pixels.sum()) for cube in cubes for year in cube.years]
    return {name: pa.concat_tables(scan(tables.parts(name))) for name in names}, fingerprint(sums)


def written(out: str) -> dict[str, object]:
    """When each finished record was written."""
    state, times = RunFolder(out).state, {}
    for stage in STAGES:
        if isinstance(state, OnDisk):
            with suppress(FileNotFoundError):
                times |= {f"{stage}/{name}": stamp for name, stamp in (state / stage).stamps().items()}
        else:
            times |= {found["path"]: found["last_modified"] for found in (state / stage)._listing()["objects"]}
    return {name: when for name, when in times.items() if re.search(r"/\w+\.(json|parquet)$", name)}


@dataclass
class Trial:
    catalogue: Path
    out: str
    log: Path
    cluster: Cluster | None  # None for an embedded Ray.
    store: Store
    ballast: Path
    rng: random.Random
    struck: list[tuple[str, str]] = field(default_factory=list)
    snapshots: list[dict[str, object]] = field(default_factory=list)
    processes: set[psutil.Process] = field(default_factory=set)
    commands: int = 0

    def finish(self, faults: list[tuple[str, str]]) -> None:
        """Repeat the command as a user would: after the driver was killed, or the disk was full."""
        while True:
            driver, before = self._start(), len(self.struck)
            while driver.poll() is None:
                if faults and STAGES.index(faults[0][0]) <= self._stage():
                    time.sleep(self.rng.uniform(0, _SECONDS[faults[0][0]]))
                    self._strike(faults.pop(0)[1], driver)
                time.sleep(0.02)
            self.ballast.unlink(missing_ok=True)
            self.store.fail(0)
            said = self.log.read_text()
            assert "Traceback" not in said and "-for-trials" not in said, said
            if driver.returncode == 0:
                return
            assert {kind for _, kind in self.struck[before:]} & {"driver", "disk"}, said

    def _start(self) -> psutil.Popen:
        flags = ["--chunk", "192", "--workers", f"{_WORKERS}", "--deadline", f"{_DEADLINE_S}"]
        flags += ["--ray-address", self.cluster.address] if self.cluster else []
        self.commands += 1
        with self.log.open("w") as log:
            environment = os.environ | (self.cluster.environment if self.cluster else {})
            arguments = [MAPSTRATA, "run", self.catalogue, "--out", self.out, *flags]
            return psutil.Popen(arguments, env=environment, stdout=log, stderr=subprocess.STDOUT)

    def _stage(self) -> int:
        """The latest whose progress the command has begun to show."""
        said = self.log.read_text()
        return max((n for n, stage in enumerate(STAGES) if re.search(rf"(?m)^{stage} ", said)), default=-1)

    def _strike(self, kind: str, driver: psutil.Popen) -> None:
        roots, victims = self.cluster.nodes if self.cluster else [driver], []
        while not victims and driver.poll() is None:  # An actor that is in the middle of a unit, and its node.
            victims = [(root, actor) for root in roots for actor in actors_under(root, ".call")]
        if not victims:
            return
        (node, actor), stage = self.rng.choice(victims), STAGES[self._stage()]
        self.processes.update(driver.children(recursive=True), *map(actors_under, roots))
        if kind == "node":
            self.cluster.kill(node)
        elif kind == "disk":
            with suppress(OSError), self.ballast.open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(2**20))
            assert shutil.disk_usage(self.ballast.parent).free < 2**20
        elif kind == "s3":
            self.store.fail(share := self.rng.choice([0.2, 1.0]), self.rng.choice([500, 503]))
            time.sleep(self.rng.uniform(2, 12))
            self.store.fail(0.05 if share < 1 else 0)
        else:
            (driver if kind == "driver" else actor).send_signal(signal.SIGSTOP if kind == "hang" else signal.SIGKILL)
        self.struck.append((stage, kind))
        self.snapshots.append(written(self.out))
        if kind == "node":
            self.cluster.add()

    def redone(self) -> int:
        """Records that were there after a fault and were written again."""
        now = written(self.out)
        return len({name for before in self.snapshots for name, when in before.items() if now.get(name) != when})

    def left_behind(self) -> list[psutil.Process]:
        watched = [*self.processes, *(self.cluster.actors() if self.cluster else ())]
        return [own for own in psutil.wait_procs(watched, timeout=10)[1] if own.status() != psutil.STATUS_ZOMBIE]


def _pairs(wanted: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Take two faults of different stages that one run can suffer: its folder is on a disk or on S3."""
    first = wanted.pop(0)
    fitting = [own for own in wanted if own[0] != first[0] and {own[1], first[1]} != {"disk", "s3"}][:1]
    for own in fitting:
        wanted.remove(own)
    return sorted([first, *fitting], key=lambda fault: STAGES.index(fault[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small-disk", type=Path, required=True)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if shutil.disk_usage(given.small_disk).total > 2e9:
        parser.error("--small-disk is on a file system of over 2 GB, which this would fill up")
    rng, every, wanted = random.Random(given.seed), list(product(STAGES, KINDS)), []
    archive = SyntheticArchive(make_series(3, 384, 384, buildings=25, editions=3, family="plain"), YEARS[:3])
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_store() as store,
        running_cluster(**store.environment) as ray,
    ):
        os.environ.update(store.environment)
        catalogue, log = archive.write(Path(scratch, "scans"), across=2), Path(scratch, "log")
        ballast, struck, failed, most_redone = given.small_disk / "ballast", Counter(), 0, 0
        for _ in range(_WORKERS):
            ray.add()
        Trial(catalogue, calm := f"{scratch}/calm", log, ray, store, ballast, rng).finish([])
        expected = contents(calm)
        while struck.total() < given.faults:
            wanted = wanted or rng.sample(every, len(every))
            faults = _pairs(wanted)
            kinds = {kind for _, kind in faults}
            on_s3 = "s3" in kinds or ("disk" not in kinds and rng.random() < 0.3)
            out = f"s3://{BUCKET}/trial" if on_s3 else f"{given.small_disk}/out"
            cluster = ray if "node" in kinds or rng.random() < 0.6 else None
            (trial := Trial(catalogue, out, log, cluster, store, ballast, rng)).finish(faults)
            is_equal, redone, left = contents(out) == expected, trial.redone(), trial.left_behind()
            failed += not is_equal or redone > _WORKERS * len(trial.struck) or bool(left)
            struck, most_redone = struck + Counter(trial.struck), max(most_redone, redone)
            where = f"{'S3' if on_s3 else 'disk'}, {'cluster' if cluster else 'embedded'}"
            print(f"{where}: {trial.struck}; {trial.commands} commands; {is_equal=}, {redone=}, {left=}", flush=True)
            RunFolder(out).path.remove_tree()
    print(f"{'':<10}" + "".join(f"{kind:>8}" for kind in KINDS))
    for stage in STAGES:
        print(f"{stage:<10}" + "".join(f"{struck[stage, kind]:>8}" for kind in KINDS))
    print(f"{struck.total()} faults; {failed} runs went wrong; at most {most_redone} finished records were redone")


if __name__ == "__main__":
    main()
