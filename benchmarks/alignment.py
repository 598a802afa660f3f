"""Linked F1 and what alignment leaves, on synthetic series whose editions are far apart and warped.

    python -m benchmarks.alignment [--series N] [--first-seed S] [--offset METRES] [--warp PX] [--other-ground]

Each scan but the newest is off by half to all of the offset. By default its georeferencing is wrong. With
`--other-ground` all scans claim the same ground and show different ground, so that much of it has one edition
only, and a warp that nothing can reveal. Each year is scored on all that its scan shows.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from affine import Affine

from model_core.metrics import Tally, tally
from model_core.synthetic.curves import heading
from model_core.synthetic.hazards import displaced
from model_core.synthetic.series import make_series
from pipeline.run.job import check_job
from pipeline.run.placing import Placing
from pipeline.run.serial import run_serially
from pipeline.run.settings import Settings
from pipeline.synthetic_archive import PIXEL_M, TRANSFORM, YEARS, SyntheticArchive, found_labels


@dataclass(frozen=True, eq=False)
class MisplacedSeries:
    archive: SyntheticArchive
    fields: list[np.ndarray]  # For each pixel of each scan, how far it lies from its true place.
    truth: np.ndarray  # With a margin all round.
    shown: np.ndarray  # The ground that each scan shows.
    margin: int

    @classmethod
    def draw(cls, seed: int, side: int, offset_m: float, warp_px: float, other_ground: bool, editions: int = 4) -> Self:
        rng, margin = np.random.default_rng(seed), ceil(offset_m / PIXEL_M * other_ground + warp_px)
        whole, scan, years = side + 2 * margin, np.s_[margin:-margin, margin:-margin], YEARS[-editions:]
        town = make_series(seed, whole, whole, buildings=round(60 * (whole / 640) ** 2), editions=editions)
        scans, fields, shown, misplaced = [], [], [], {}
        for year, edition in zip(years, town, strict=True):
            is_off = edition is not town[-1]
            offset_px = is_off * rng.uniform(0.5, 1) * offset_m / PIXEL_M
            moved, field = displaced(rng, edition, offset_px * other_ground, is_off * warp_px)
            misplaced[year] = (0, 0) if other_ground else tuple(offset_px * heading(rng.uniform(0, 6.3)))
            scans.append(replace(moved, image=moved.image[scan], labels=moved.labels[scan]))
            fields.append(field[scan])
            places = np.rint(np.indices((side, side))[::-1].transpose(1, 2, 0) + margin - field[scan]).astype(np.int32)
            rim = np.concatenate([places[0], places[:, -1], places[-1, ::-1], places[::-1, 0]])
            shown.append(cv2.fillPoly(np.zeros((whole, whole), np.uint8), [rim], 1))
        truth = np.stack([edition.labels for edition in town])
        return cls(SyntheticArchive(scans, years, misplaced), fields, truth, np.stack(shown), margin)

    def score(self, out: Path) -> Tally:
        corner = TRANSFORM @ Affine.translation(-self.margin, -self.margin)
        found = found_labels(out, self.archive.years, self.truth.shape[1:], corner)
        return tally(found * self.shown, self.truth * self.shown)

    def residuals_px(self, catalogue: Path, out: Path) -> np.ndarray:
        """On a lattice over every scan but the newest, also where it overlaps no other."""
        job = check_job(catalogue, out, Settings())
        residuals = []
        for placed, field in list(zip(Placing(job).placed().values(), self.fields, strict=True))[:-1]:
            pixels = np.indices(field.shape[:2])[::-1].transpose(1, 2, 0)[8::16, 8::16].reshape(-1, 2)
            claimed = np.stack(TRANSFORM @ tuple(pixels.T + 0.5), axis=-1)
            measured = job.grid.to_pixels(claimed - placed.shift.undone(placed.sheet.placement.to_ground(pixels + 0.5)))
            residuals.append(np.linalg.norm(measured - field[pixels[:, 1], pixels[:, 0]], axis=1))
        return np.array(residuals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=16)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--side", type=int, default=768)
    parser.add_argument("--offset", type=float, default=220)
    parser.add_argument("--warp", type=float, default=8)
    parser.add_argument("--other-ground", action="store_true")
    arguments = parser.parse_args()
    score, residuals = Tally(), []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.series):
        series = MisplacedSeries.draw(seed, arguments.side, arguments.offset, arguments.warp, arguments.other_ground)
        with tempfile.TemporaryDirectory() as scratch:
            run_serially(catalogue := series.archive.write(Path(scratch, "scans")), out := Path(scratch, "out"))
            score += series.score(out)
            residuals += [*series.residuals_px(catalogue, out)]
    print(f"{score.true} buildings  P {score.precision:.3f}  R {score.recall:.3f}  linked F1 {score.f1:.3f}")
    print(
        f"{len(residuals)} sheets: median residual {np.median(residuals):.2f} px, 95th percentile "
        f"{np.percentile(residuals, 95):.2f} px, the worst sheet's median {np.median(residuals, axis=1).max():.2f} px"
    )


if __name__ == "__main__":
    main()
