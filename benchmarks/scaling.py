"""The same run on a cluster of one one-core node, and of two.

python -m benchmarks.scaling [--side PX]
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.command import run
from benchmarks.rig.cluster import running_cluster
from model_core.synthetic.series import make_series
from pipeline.synthetic_archive import SyntheticArchive


def _ended(out: Path, stage: str) -> float:
    return max(record.stat().st_mtime for record in (out / "state" / stage).iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=4096)
    side, seconds = parser.parse_args().side, []
    archive = SyntheticArchive(make_series(1001, side, side, buildings=(side // 128) ** 2))
    with tempfile.TemporaryDirectory() as scratch, running_cluster() as cluster:
        catalogue = archive.write(Path(scratch, "scans"), across=2)
        for core in sorted(os.sched_getaffinity(0))[:2]:
            cluster.add(core=core)
            out = Path(scratch, f"out-{core}")
            cost = run(catalogue, out, "--ray-address", cluster.address, environment=cluster.environment)
            seconds.append((cost.seconds, _ended(out, "segment") - _ended(out, "ingest")))
    for name, one, two in zip(("Whole command", "Segment stage"), *seconds, strict=True):
        print(f"{name}: {one:.1f} s on one worker, {two:.1f} s on two: {one / two:.2f} times as fast")


if __name__ == "__main__":
    main()
