"""Whether the chunk size and the number of workers change the buildings.

python -m benchmarks.seams
"""

import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
from shapely import box

from benchmarks.command import run
from model_core.metrics import tally
from model_core.synthetic.footprints import Building, moved
from model_core.synthetic.series import make_series
from pipeline.synthetic_archive import YEARS, SyntheticArchive, found_labels

SIDE_PX = 1024


def seam_archive(seed: int, buildings: int) -> tuple[SyntheticArchive, int]:
    """A series with buildings planted on the seams of 256 px chunks. They have the first ids; it counts them."""
    corners = [(256, 256), (512, 256), (768, 256), (256, 512), (768, 512)]
    seams = [(256, 100), (512, 90), (768, 130), (90, 256), (930, 512), (400, 256)]
    shapes = [moved(box(-11, -7, 11, 7), 0.5 * n, np.array(at)) for n, at in enumerate(corners + seams)]
    shapes += [moved(box(-60, -18, 60, 18), 0.6, np.array([512, 512]))]
    shapes += [moved(box(-260, -10, 260, 10), 0.05, np.array([500, 770]))]  # Longer than the halo.
    planted = tuple(Building((shape,) * len(YEARS)) for shape in shapes)
    series = make_series(seed, SIDE_PX, SIDE_PX, buildings=buildings, max_shift_px=5, family="plain", landmarks=planted)
    return SyntheticArchive(series), len(planted)


def main() -> None:
    archive, planted = seam_archive(2000, buildings=300)
    options = {"whole": ("4096", "2"), "small": ("256", "2"), "alone": ("256", "1")}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        catalogue = archive.write(folder / "scans")
        for name, (chunk, workers) in options.items():
            run(catalogue, folder / name, "--chunk", chunk, "--workers", workers)
        labels = {name: found_labels(folder / name, YEARS, (SIDE_PX, SIDE_PX)) for name in options}
        tables = [gpd.read_parquet(folder / name / "buildings") for name in ("small", "alone")]
    for title, a, b in (("--chunk 256 against one chunk", "small", "whole"), ("1 worker against 2", "alone", "small")):
        score = tally(labels[a], labels[b])
        same = score.dated / max(score.predicted, score.true)
        print(f"{title}: {score.predicted} and {score.true} buildings, {same:.1%} the same, with the same dates")
    print(f"1 worker against 2: tables equal to the last digit: {tables[0].equals(tables[1])}")
    truth = np.stack([edition.labels for edition in archive.editions])
    for name in ("whole", "small"):
        found = tally(labels[name], truth * (truth <= planted)).matched
        print(f"{name}: {found} of the {planted} planted on seams found")


if __name__ == "__main__":
    main()
