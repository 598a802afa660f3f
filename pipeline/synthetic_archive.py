"""A synthetic series on the ground: GeoTIFF sheets with a catalogue, and a run scored against its truth."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
from affine import Affine
from rasterio.features import rasterize

from model_core.metrics import Labels, Tally, tally
from model_core.synthetic.series import Edition
from pipeline.files import replacing

CRS = "EPSG:2056"
PIXEL_M = 1.25
SCALE = 25_000
WEST, NORTH = 2_600_960, 1_200_640  # A corner of the grid's 2048 px cells.
TRANSFORM = Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, NORTH)
YEARS = (1896, 1904, 1932, 1945)


@dataclass(frozen=True, eq=False)
class SyntheticArchive:
    editions: Sequence[Edition]
    years: Sequence[int] = YEARS
    misplaced_px: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # By year: errors of georeferencing.

    def write(self, folder: Path, *, across: int = 1, missing: Sequence[tuple[int, str]] = ()) -> Path:
        """Cut each edition into `across`² sheets named A1, A2, B1 and so on, and return the catalogue.

        `missing` lists years and names to leave out. Scans that exist are left alone, so that
        a run on them resumes.
        """
        folder.mkdir(parents=True, exist_ok=True)
        rows = []
        for (year, edition), row, column in product(
            zip(self.years, self.editions, strict=True), range(across), range(across)
        ):
            name = f"{chr(ord('A') + row)}{column + 1}"
            if (year, name) in missing:
                continue
            height, width = (side // across for side in edition.labels.shape)
            rows.append((f"{name}_{year}.tif", name, year, SCALE))
            if not (path := folder / rows[-1][0]).exists():
                pixels = edition.image[row * height :, column * width :][:height, :width]
                right, down = self.misplaced_px.get(year, (0, 0))
                write_scan(path, pixels, TRANSFORM @ Affine.translation(column * width + right, row * height + down))
        with (folder / "catalogue.csv").open("w", newline="") as catalogue:
            csv.writer(catalogue).writerows([("path", "sheet", "year", "scale"), *rows])
        return folder / "catalogue.csv"

    def score(self, out: Path) -> Tally:
        truth = np.stack([edition.labels for edition in self.editions])
        return tally(found_labels(out, self.years, truth.shape[1:]), truth)


def write_scan(path: Path, rgb: np.ndarray, transform: Affine = TRANSFORM, crs: str = CRS) -> None:
    profile = {"driver": "GTiff", "count": 3, "dtype": "uint8", "tiled": True, "crs": crs, "transform": transform}
    with (
        replacing(path) as draft,
        rasterio.open(draft, "w", height=rgb.shape[0], width=rgb.shape[1], **profile) as scan,
    ):
        scan.write(rgb.transpose(2, 0, 1))


def found_labels(out: Path, years: Sequence[int], shape: tuple[int, ...], transform: Affine = TRANSFORM) -> Labels:
    """A run's published outlines as a raster of building ids for each year."""
    seen = gpd.read_parquet(out / "observations", filters=[("state", "=", "present")])
    labels = np.zeros((len(years), *shape), np.int32)
    for layer, year in zip(labels, years, strict=True):
        if len(own := seen[seen["year"] == year]):
            rasterize(zip(own.geometry, own["building_id"], strict=True), out=layer, transform=transform)
    return labels
