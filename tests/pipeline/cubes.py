"""Filling a cube from scans, with no model."""

import numpy as np
import rasterio

from pipeline.cube.store import Cube
from pipeline.grid import Region
from pipeline.run.job import check_job, claimed
from pipeline.run.serial import fill_cube
from pipeline.run.settings import Settings
from pipeline.synthetic_archive import NORTH, PIXEL_M, TRANSFORM, WEST

LEFT, TOP = int(WEST / PIXEL_M), -int(NORTH / PIXEL_M)
SHEET = Region(LEFT, TOP, LEFT + 512, TOP + 512)


def ingest(folder, rows, header="path,year", out=None):
    (folder / "c.csv").write_text("\n".join([header, *rows]))
    job = check_job(folder / "c.csv", out or folder / "out", Settings(crs="EPSG:2056", resolution=PIXEL_M))
    with claimed(job):
        plan = fill_cube(job)
    return Cube(job.folder.cube), plan


def write_bands(path, bands, **profile):
    profile = {"crs": "EPSG:2056", "transform": TRANSFORM} | profile
    return rasterio.open(path, "w", "GTiff", bands.shape[2], bands.shape[1], len(bands), dtype=bands.dtype, **profile)


def outcomes(plan):
    return [placed.shift.outcome for placed in plan.placed.values()]


def difference(a, b):
    return np.abs(a.astype(int) - b)[8:-8, 8:-8].mean()
