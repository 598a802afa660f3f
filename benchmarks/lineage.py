"""Merges, splits, replacements and extensions on synthetic series whose editions are up to 5 px apart.

    python -m benchmarks.lineage [--series N] [--first-seed S] [--keep FOLDER]

A row of `lineage/` is right if its kind and year are, and if both of its buildings match the true ones
over space and time. Seeds from 2000 are kept for this; settings were chosen on seeds below 1000.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from model_core.metrics import Tally, matches, tally
from model_core.synthetic.series import make_series
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import SyntheticArchive, found_labels

KINDS = ("merge", "split", "replacement")


def true_lineage(archive: SyntheticArchive) -> set[tuple[int, int, str, int]]:
    """Without the buildings that lie wholly off the map."""
    drawn, rows = set(np.unique([edition.labels for edition in archive.editions]).tolist()), set()
    for year, edition in zip(archive.years, archive.editions, strict=True):
        pairs = [pair for pair in edition.descents if drawn.issuperset(pair)]
        children, parents = Counter(parent for parent, _ in pairs), Counter(child for _, child in pairs)
        for parent, child in pairs:
            kind = "merge" if parents[child] > 1 else "split" if children[parent] > 1 else "replacement"
            rows.add((parent, child, kind, year))
    return rows


def score(archive: SyntheticArchive, out: Path) -> dict[str, Tally]:
    truth = np.stack([edition.labels for edition in archive.editions])
    labels = found_labels(out, archive.years, truth.shape[1:])
    true_id = dict(zip(*(ids.tolist() for ids in matches(labels, truth)), strict=True))
    rows = pd.read_parquet(out / "lineage").itertuples(index=False)
    found = [(true_id.get(parent), true_id.get(child), kind, year) for parent, child, kind, year in rows]
    true, scores = true_lineage(archive), {}
    for kind in KINDS:
        ours, theirs = [row for row in found if row[2] == kind], {row for row in true if row[2] == kind}
        scores[kind] = Tally(len(theirs.intersection(ours)), len(ours), len(theirs))
    scores["all three"] = sum(scores.values(), Tally())
    buildings = pd.read_parquet(out / "buildings", columns=["building_id", "flags"])
    flagged = [true_id.get(n) for n in buildings.loc[buildings["flags"].str.contains("extended"), "building_id"]]
    extended = {n for edition in archive.editions for n in edition.extended if n in edition.labels}
    scores["extended"] = Tally(len(extended.intersection(flagged)), len(flagged), len(extended))
    return scores | {"buildings": tally(labels, truth)}


def measure(folder: Path, seeds: range, changes: float) -> dict[str, Tally]:
    totals: dict[str, Tally] = defaultdict(Tally)
    for seed in seeds:
        archive = SyntheticArchive(make_series(seed, 640, 640, buildings=100, max_shift_px=5, changes=changes))
        own = folder / f"{seed}-{changes}"
        run_serially(archive.write(own / "scans"), own / "out")
        for name, counts in (scores := score(archive, own / "out")).items():
            totals[name] += counts
        is_legible = all(e.style.building_fill == "solid" and e.style.scan_pixel <= 2 for e in archive.editions)
        totals["solid, all above 250 dpi" if is_legible else "other series"] += scores["all three"]
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=24, help="With events. Half as many have none.")
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--keep", type=Path, help="A folder to work in, which is kept.")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.series)
    with tempfile.TemporaryDirectory() as scratch:
        changed = measure(given.keep or Path(scratch), seeds, changes=0.4)
        calm = measure(given.keep or Path(scratch), seeds[: (len(seeds) + 1) // 2], changes=0)
    for name, own in changed.items():
        print(f"{name:24} {own.true:5} true  P {own.precision:.3f}  R {own.recall:.3f}  F1 {own.f1:.3f}")
    print(f"First and last edition right: {changed['buildings'].dated_share:.3f}")
    print(
        f"With no events: {calm['all three'].predicted} rows of lineage and {calm['extended'].predicted} "
        f"extensions among {calm['buildings'].true} buildings"
    )


if __name__ == "__main__":
    main()
