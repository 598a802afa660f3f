"""An archive of national size, made of headers alone, and a run folder in which its early stages count as done."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from model_core.paper import WHITE_PAPER
from pipeline.align.shift import Shift
from pipeline.grid import LonLatBox
from pipeline.run.job import check_job, claimed
from pipeline.run.placing import Placing
from pipeline.run.plan import Plan
from pipeline.run.settings import Settings
from pipeline.run.units import Unit
from pipeline.synthetic_archive import CRS, SCALE, TRANSFORM

CHUNK_PX = 1024  # As for a place of many editions, which makes four times as many units as by default.


def write_blank_sheet(path: Path, left: int, top: int, size: tuple[int, int]) -> None:
    """A sparse GeoTIFF, which takes no room for its pixels."""
    placed = {"crs": CRS, "transform": TRANSFORM @ Affine.translation(left, top), "width": size[0], "height": size[1]}
    rasterio.open(path, "w", "GTiff", count=3, dtype="uint8", tiled=True, sparse_ok=True, **placed).close()


def write_nation(folder: Path, across: int, down: int, size: tuple[int, int], years: list[int]) -> Path:
    """Returns the catalogue."""
    (folder / "scans").mkdir(parents=True)
    lines = ["path,year,scale"]
    for column, row, year in product(range(across), range(down), years):
        write_blank_sheet(folder / (name := f"scans/{column}_{row}_{year}.tif"), column * size[0], row * size[1], size)
        lines.append(f"{name},{year},{SCALE}")
    (folder / "catalogue.csv").write_text("\n".join(lines) + "\n")
    return folder / "catalogue.csv"


def mark_done(units: list[Unit], content: bytes = b"{}") -> None:
    for unit in units:
        (record := Path(str(unit.record))).parent.mkdir(exist_ok=True)
        record.write_bytes(content)


def ingested(catalogue: Path, out: Path, shift_m: float = 0, bbox: LonLatBox | None = None) -> Plan:
    """The plan of a run that has only its chunks left to do. Its cube is empty, and its shifts are made up."""
    job, rng = check_job(catalogue, out, Settings(chunk=CHUNK_PX, bbox=bbox)), np.random.default_rng(0)
    with claimed(job):
        placing = Placing(job)
        (out / "state/align").mkdir()
        for sheet, footprint in zip(job.sheets, job.footprints, strict=True):
            axes = (np.linspace(*footprint.bounds[axis::2], count).tolist() for axis, count in enumerate((28, 20)))
            field = dict(zip(("eastings", "northings"), axes, strict=True), residual_m=0.5)
            metres = rng.normal(0, shift_m, (28, 20, 2)).round(2).tolist()
            shift = Shift(outcome="aligned", metres=metres, **field) if shift_m else Shift(outcome="anchor")
            stored = json.dumps(vars(shift) | {"survey": {"paper": WHITE_PAPER}})
            Path(str(placing.records[sheet])).write_text(stored)
        plan = Plan(Placing(job))
        plan.prepare()
        for units in (plan.ingest_units, *plan.overview_units()):
            mark_done(units)
    return plan
