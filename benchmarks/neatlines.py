"""Place the USGS sheets of San Francisco without their world files, and compare with the corners that were read off.

    python -m benchmarks.neatlines FOLDER [--degrees D]...

FOLDER has the scans, `catalogue.csv` and `neatline_corners.csv`, whose corners are model-labelled and good to about
a pixel. Each scan is also tried turned by D degrees.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks.rig.usgs import NAD27
from pipeline.catalogue.archive import read_archive

_ROOM_PX = 300  # Around a scan that is turned.


def bare_copy(scan: Path, to: Path, degrees: float) -> np.ndarray:
    """Returns the matrix from the scan's pixels to the copy's."""
    if not degrees:
        shutil.copyfile(scan, to)
        return np.eye(2, 3)
    image = cv2.imread(str(scan))
    size = np.array(image.shape[1::-1])
    turn = cv2.getRotationMatrix2D((size / 2).tolist(), degrees, 1) + [[0, 0, _ROOM_PX], [0, 0, _ROOM_PX]]
    cv2.imwrite(str(to), cv2.warpAffine(image, turn, size + 2 * _ROOM_PX, None, cv2.INTER_CUBIC, 0, (235, 235, 235)))
    turn[:, 2] += 0.5 - turn[:, :2] @ (0.5, 0.5)  # OpenCV counts from the middle of the first pixel.
    return turn


def errors_px(folder: Path, degrees: float) -> dict[str, float]:
    """The worst corner of each scan that is placed."""
    rows, corners = (pd.read_csv(folder / name) for name in ("catalogue.csv", "neatline_corners.csv"))
    with tempfile.TemporaryDirectory() as scratch:
        turns = {name: bare_copy(folder / name, Path(scratch, name), degrees) for name in rows["path"]}
        rows.assign(crs=NAD27).to_csv(catalogue := Path(scratch, "catalogue.csv"), index=False)
        archive = read_archive(catalogue)
    errors = {}
    for problem in archive.problems:
        print(problem)
    for sheet in archive.sheets:
        own = corners[corners["path"] == sheet.file_name]
        true = cv2.transform(own[["pixel_x", "pixel_y"]].to_numpy()[None], turns[sheet.file_name])[0]
        placed = sheet.placement.to_pixels(own[["lon", "lat"]].to_numpy())
        errors[sheet.file_name] = float(np.linalg.norm(placed - true, axis=1).max())
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--degrees", type=float, action="append", default=[0.0])
    arguments = parser.parse_args()
    errors = {f"{degrees:g}°": errors_px(arguments.folder, degrees) for degrees in arguments.degrees}
    print(pd.DataFrame(errors).round(2).to_string())


if __name__ == "__main__":
    main()
