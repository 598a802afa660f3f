"""Building F1 on labelled tiles of the real Siegfried map, beside an ink threshold.

    python -m benchmarks.siegfried FOLDER

FOLDER has images/ and labels/ named SHEET_YEAR_X_Y.png, with buildings as class 7.
"""

import argparse
import tempfile
from collections import defaultdict
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from affine import Affine
from PIL import Image

from benchmarks.command import run
from model_core.metrics import Tally, tally
from pipeline.synthetic_archive import TRANSFORM, found_labels, write_scan

_BUILDING, _SPECK_PX, _YEAR = 7, 20, 1900
_DEVELOPMENT_SHEET = "TA138"


def _parts(mask: np.ndarray) -> np.ndarray:
    return cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)[1][None]


def _ink(image: np.ndarray, level: int, opening: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (opening, opening))
    return _parts(cv2.morphologyEx((image.max(axis=2) < level).astype(np.uint8), cv2.MORPH_OPEN, disc))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sheet", default="", help="score this sheet alone")
    arguments, flags = parser.parse_known_args()
    names = sorted(path.name for path in (arguments.folder / "images").glob(f"{arguments.sheet}*.png"))
    images = {name: np.asarray(Image.open(arguments.folder / "images" / name).convert("RGB")) for name in names}
    truth = {name: _parts(np.asarray(Image.open(arguments.folder / "labels" / name)) == _BUILDING) for name in names}
    places = {name: TRANSFORM @ Affine.translation(2048 * number, 0) for number, name in enumerate(names)}

    def development_f1(setting: tuple[int, int]) -> float:
        own = [name for name in names if name.startswith(_DEVELOPMENT_SHEET)]
        return sum((tally(_ink(images[name], *setting), truth[name], _SPECK_PX) for name in own), Tally()).f1

    best = max(product(range(50, 170, 10), range(4, 10)), key=development_f1)
    scores: dict[tuple[str, str], Tally] = defaultdict(Tally)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in names:
            write_scan(folder / f"{name}.tif", images[name], places[name])
        (folder / "tiles.csv").write_text("path,year,scale\n" + "".join(f"{n}.tif,{_YEAR},25000\n" for n in names))
        run(folder / "tiles.csv", folder / "out", *flags)
        for name in names:
            found = found_labels(folder / "out", [_YEAR], images[name].shape[:2], places[name])
            for method, labels in (("mapstrata", found), ("ink threshold", _ink(images[name], *best))):
                scores[name.split("_")[0], method] += tally(labels, truth[name], _SPECK_PX)
    for (sheet, method), score in scores.items():
        print(
            f"{sheet} {method:14} {score.true:4} true  P {score.precision:.3f}  R {score.recall:.3f}  F1 {score.f1:.3f}"
        )


if __name__ == "__main__":
    main()
