"""Ingest of one 7000 × 4800 sheet, against `rio warp` to a tiled GeoTIFF on the same grid.

    python -m benchmarks.ingest

Each is one whole process on one core, start-up included, and the best of three runs.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import rasterio

from model_core.synthetic.series import make_series
from pipeline.synthetic_archive import CRS, PIXEL_M, TRANSFORM

_GRID = "EPSG:32632"
_SCANS = {
    "tiled, deflate": ("a.tif", {"driver": "GTiff", "tiled": True, "compress": "deflate"}),
    "strips, LZW": ("b.tif", {"driver": "GTiff", "compress": "lzw"}),
    "JPEG": ("c.jpg", {"driver": "JPEG", "quality": 90}),
}
_INGEST = """
import sys
from pathlib import Path
from pipeline.run.job import check_job, claimed
from pipeline.run.serial import fill_cube
from pipeline.run.settings import Settings

job = check_job(Path(sys.argv[1]), Path(sys.argv[2]), Settings(crs=sys.argv[3], resolution=float(sys.argv[4])))
with claimed(job):
    fill_cube(job)
"""


def cost(command: list[object], output: Path) -> str:
    runs = []
    for _ in range(3):
        output.mkdir()
        started, process = time.monotonic(), subprocess.Popen(["taskset", "-c", "0", *map(str, command)])
        peak_kb = 0
        while (ended := os.waitpid(process.pid, os.WNOHANG))[0] == 0:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kb = int(status.split("VmHWM:")[1].split()[0]) if "VmHWM" in status else peak_kb
            time.sleep(0.01)
        if ended[1]:
            raise SystemExit(f"{command[0]} failed")
        runs.append((time.monotonic() - started, peak_kb / 1e6))
        shutil.rmtree(output)
    return "{:.1f} s, {:.2f} GB".format(*min(runs))


def main() -> None:
    (edition,) = make_series(1000, 1750, 1600, buildings=200, editions=1, family="engraved")
    bands = np.tile(edition.image.transpose(2, 0, 1), (1, 3, 4))
    with tempfile.TemporaryDirectory() as scratch:
        catalogue, out = Path(scratch, "c.csv"), Path(scratch, "out")
        for kind, (name, options) in _SCANS.items():
            placed = {"width": 7000, "height": 4800, "count": 3, "dtype": "uint8", "crs": CRS, "transform": TRANSFORM}
            with rasterio.open(path := Path(scratch, name), "w", **placed, **options) as scan:
                scan.write(bands)
            catalogue.write_text(f"path,year\n{name},1900\n")
            warp = [Path(sys.executable).with_name("rio"), "warp", path, out / "warped.tif", "--dst-crs", _GRID]
            warp += [
                "--res",
                PIXEL_M,
                "--co",
                "photometric=rgb",
                "--co",
                "tiled=yes",
                "--co",
                "blockxsize=512",
                "--co",
                "blockysize=512",
            ]
            alike = ["--resampling", "cubic", "--co", "compress=zstd", "--co", "zstd_level=1"]
            print(kind)
            print(
                "  survey and ingest:    ", cost([sys.executable, "-c", _INGEST, catalogue, out, _GRID, PIXEL_M], out)
            )
            print("  rio warp, cubic, zstd:", cost([*warp, *alike], out))
            print("  rio warp, nearest, raw:", cost([*warp, "--co", "compress=none"], out), flush=True)


if __name__ == "__main__":
    main()
