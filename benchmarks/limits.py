"""Large input, each in a process of its own with 4 GB of memory at most.

python -m benchmarks.limits [--rows N]
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import shapely
from affine import Affine

from model_core.synthetic.series import make_series
from pipeline.catalogue.rows import MAX_YEARS
from pipeline.grid import LON_LAT, reprojected
from pipeline.run.forecast import forecast
from pipeline.run.serial import run_serially
from pipeline.run.settings import Settings
from pipeline.synthetic_archive import CRS, NORTH, TRANSFORM, WEST, write_scan
from pipeline.tables.query import query

_CAP_BYTES = 4 * 10**9
_SIDE_PX = 256


def _write_vrt(path: Path, side: int, transform: Affine = TRANSFORM) -> None:
    """A scan of any size, with `map.tif` in its corner."""
    rect = f'xOff="0" yOff="0" xSize="{_SIDE_PX}" ySize="{_SIDE_PX}"'
    source = f'<SourceFilename relativeToVRT="1">map.tif</SourceFilename><SrcRect {rect}/><DstRect {rect}/>'
    path.write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{','.join(map(str, transform.to_gdal()))}</GeoTransform>"
        f'<VRTRasterBand dataType="Byte" band="1"><SimpleSource>{source}</SimpleSource></VRTRasterBand></VRTDataset>'
    )


def one_place(side: int, years: int, folder: Path) -> str:
    for year in range(years):
        _write_vrt(folder / f"{year}.vrt", side)
    (folder / "c.csv").write_text("\n".join(["path,year", *(f"{n}.vrt,{1700 + n}" for n in range(years))]))
    box = reprojected(shapely.box(WEST, NORTH - 320, WEST + 320, NORTH), CRS, LON_LAT).bounds
    run_serially(folder / "c.csv", folder / "out", bbox=box)
    return f"{len(query(folder / 'out'))} buildings"


def many_rows(rows: int, folder: Path) -> str:
    for row in range(rows):
        _write_vrt(folder / f"{row}.vrt", 700, TRANSFORM @ Affine.translation(row // 4 % 250 * 700, row // 1000 * 700))
    (folder / "c.csv").write_text("\n".join(["path,year", *(f"{n}.vrt,{1700 + n % MAX_YEARS}" for n in range(rows))]))
    return f"planned {forecast(folder / 'c.csv', Settings())['chunks']:,} chunks"


def capped(trial: Callable[[Path], str]) -> str:
    resource.setrlimit(resource.RLIMIT_DATA, (_CAP_BYTES, _CAP_BYTES))
    with tempfile.TemporaryDirectory() as scratch:
        write_scan(Path(scratch, "map.tif"), make_series(1000, _SIDE_PX, _SIDE_PX, buildings=8, editions=1)[0].image)
        started, result = time.monotonic(), trial(Path(scratch))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{result} in {time.monotonic() - started:.0f} s, {peak_gb:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    rows = parser.parse_args().rows
    for name, trial in {
        "A scan of 10⁹ pixels, read whole": partial(one_place, 31_600, 1),
        "A scan of 10¹¹ pixels": partial(one_place, 316_000, 1),
        "64 editions of one place": partial(one_place, _SIDE_PX, 64),
        f"{rows:,} rows of {MAX_YEARS} years": partial(many_rows, rows),
    }.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(f"{name}: {process.submit(capped, trial).result()}", flush=True)


if __name__ == "__main__":
    main()
