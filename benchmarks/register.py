"""Register points with the right first edition, on synthetic series whose editions are up to 5 px apart.

    python -m benchmarks.register [--series N] [--first-seed S]

The register has a point for every building that stands in the newest edition, however small. Each is a
pixel of the building drawn at random, and is then moved by about `--error` metres along each axis.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from model_core.synthetic.series import make_series
from pipeline.register.match import date_register
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import CRS, TRANSFORM, SyntheticArchive


def outcomes(archive: SyntheticArchive, out: Path, error_m: float) -> Counter[str]:
    rng, newest, rows = np.random.default_rng(0), archive.editions[-1].labels, []
    for identity in np.unique(newest[newest > 0]):
        row, column = rng.choice(np.argwhere(newest == identity)) + 0.5
        first = next(
            y for y, own in zip(archive.years, archive.editions, strict=True) if (own.labels == identity).any()
        )
        rows.append((*(TRANSFORM @ (column, row) + rng.normal(0, error_m, 2)), first))
    dated = date_register(out, pd.DataFrame(rows, columns=["x", "y", "first"]), crs=CRS)
    off = np.sign(dated["first_seen"] - dated["first"]).map({0: "right", 1: "too late", -1: "too early"})
    return Counter(off.fillna(dated["reason"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--error", type=float, nargs="+", default=[0, 3])
    parser.add_argument("--keep", type=Path, help="A folder for the runs, which are then made only once.")
    given = parser.parse_args()
    counts = {error: Counter[str]() for error in given.error}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(given.first_seed, given.first_seed + given.series):
            archive = SyntheticArchive(make_series(seed, 640, 640, buildings=60, max_shift_px=5))
            folder = Path(given.keep or scratch, f"{seed}")
            run_serially(archive.write(folder / "scans"), folder / "out")
            for error, own in counts.items():
                own.update(outcomes(archive, folder / "out", error))
    for error, own in counts.items():
        shares = ", ".join(f"{name} {count / own.total():.1%}" for name, count in own.most_common())
        print(f"{own.total():,} points, moved by {error:g} m: {shares}")


if __name__ == "__main__":
    main()
