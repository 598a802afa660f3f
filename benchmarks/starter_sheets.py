"""Write the folder of real sheets that the shipped starter learnt from, with all scored ground painted out.

    python -m benchmarks.starter_sheets DATA FOLDER

The zooms and inks are model-labelled, from the size and colour of each series' houses. The Kyoto plan, the Swiss
national map and the Siegfried tiles are left out altogether.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.rig.real import picture

_USGS = "U.S. Geological Survey, Historical Topographic Map Collection; public domain"
_INDIA = "Survey of India, one-inch sheets, 1924 to 1937; public domain by age"
_PALESTINE = "Survey of Palestine, 1:20,000, 1940s, by way of Palestine Open Maps; public domain"
_BOOTH = "Charles Booth's poverty map of London, 1889; public domain by age"
_SANBORN = "Sanborn fire insurance maps of Lawrence, Kansas, 1883 to 1905; public domain by age"
_DUFOUR = "Dufour map, Federal Office of Topography swisstopo; patches by Yinghui Jiang and Irina Serenko, MIT licence"
_PARIS = "Atlas municipal de Paris, 1925, Bibliothèque de l'Hôtel de Ville; SoDuCo project, CC BY 4.0"
# Files, their credit, their zoom and the inks of their buildings.
_SERIES = (
    ("styles/india-one-inch/sheets/*[0-9].jpg", _INDIA, 1.5, "#c84638"),
    ("styles/india-one-inch/sheets/*bw.jpg", _INDIA, 1.5, ""),
    ("styles/palestine-20k/sheets/*.jpg", _PALESTINE, 1.6, ""),
    ("styles/london-booth-1889/sheets/*.tif", _BOOTH, 1.7, ""),
    ("sanborn-lawrence/*.tif", _SANBORN, 0.7, "#e6dc78 #e6a0b4 #96c3dc #8cbe96"),
    ("usgs-san-francisco/*24000.jpg", _USGS, 2.3, ""),
    ("usgs-san-francisco/*62500.jpg", _USGS, 2.5, ""),
    ("dufour-roads/images/*.jpg", _DUFOUR, 0.9, ""),
    ("paris-blocks/image.jpg", _PARIS, 0.7, ""),
)
_SCORED_PALESTINE = ("nahalal", "raanana", "rehovot")
_MARGIN_PX = 64


def _scored(path: Path, image: np.ndarray) -> Iterator[tuple[int, int, int, int]]:
    """Boxes of x, y, width and height."""
    height, width = image.shape[:2]
    if (tiles := path.parents[1] / "tiles.csv").exists():
        yield from ((t.x0, t.y0, t.width, t.height) for t in pd.read_csv(tiles).itertuples() if t.file == path.name)
    if path.parent.name == "sanborn-lawrence":
        yield from (
            (w.x0, w.y0, w.width, w.height) for w in pd.read_csv(path.parent / "linked/windows.csv").itertuples()
        )
    if path.stem.endswith(
        "24000"
    ):  # All that lies west of Russian Hill and north of the Presidio's edge, and Angel Island.
        yield 0, 0, int(width * 0.66), int(height * 0.7)
    if path.stem.endswith("62500"):
        yield 0, int(height * 0.42), int(width * 0.38), int(height * 0.39)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    rows = [("path", "credit", "zoom", "inks")]
    for pattern, *notes in _SERIES:
        for path in sorted(asked.data.glob(pattern)):
            if path.stem in _SCORED_PALESTINE:
                continue
            image = picture(path).copy()
            for x, y, width, height in _scored(path, image):
                left, top = max(x - _MARGIN_PX, 0), max(y - _MARGIN_PX, 0)
                image[top : y + height + _MARGIN_PX, left : x + width + _MARGIN_PX] = 255
            Image.fromarray(image).save(asked.folder / f"{path.stem}.tif")
            rows.append((f"{path.stem}.tif", *notes))
    with (asked.folder / "sheets.csv").open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows(rows)


if __name__ == "__main__":
    main()
