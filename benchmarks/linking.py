"""Linked F1 and dating on synthetic series whose editions are up to 5 px apart.

    python -m benchmarks.linking [--series N] [--first-seed S] [--editions N] [--bank SLOTS] [--model DIR]

Every series has its own random styles, from the generator's whole range, and goes through the
whole pipeline. Seeds from 1000 are kept for this; settings were chosen on seeds below.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

from model_core.linking.windows import BANK_SLOTS
from model_core.metrics import Tally
from model_core.model import BuildingModel
from model_core.synthetic.series import make_series
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import SyntheticArchive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=24)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--editions", type=int, default=4)
    parser.add_argument("--bank", type=int, choices=range(1, BANK_SLOTS + 1), default=BANK_SLOTS)
    parser.add_argument("--model", default="starter")
    arguments = parser.parse_args()
    BuildingModel.bank_slots, count = arguments.bank, arguments.editions
    scores: dict[str, list[Tally]] = defaultdict(list)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.series):
        series = make_series(seed, 640, 640, buildings=60, editions=count, max_shift_px=5)
        archive = SyntheticArchive(series, range(1900, 1900 + 5 * count, 5))
        with tempfile.TemporaryDirectory() as scratch:
            run_serially(archive.write(Path(scratch, "scans")), Path(scratch, "out"), model=arguments.model)
            score = archive.score(Path(scratch, "out"))
        styles = [edition.style for edition in archive.editions]
        scores["all"].append(score)
        if any(style.building_fill != "solid" for style in styles):
            scores["some edition hatched or outlined"].append(score)
        elif any(style.scan_pixel > 2 for style in styles):
            scores["solid, some edition under 250 dpi"].append(score)
        else:
            scores["solid, all above 250 dpi"].append(score)
    for group, own in scores.items():
        score = sum(own, Tally())
        print(
            f"{group:34} {len(own):3} series {score.true:5} buildings  P {score.precision:.3f}  R {score.recall:.3f}  "
            f"linked F1 {score.f1:.3f}  first and last right {score.dated_share:.3f}"
        )


if __name__ == "__main__":
    main()
