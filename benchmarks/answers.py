"""Questions to a large run, such as the one that `benchmarks.national stitch --keep` leaves.

python -m benchmarks.answers OUT [--points N]
"""

import argparse
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from benchmarks.command import MAPSTRATA
from pipeline.grid import LON_LAT, transformer
from pipeline.run.folder import RunFolder
from pipeline.tables.query import query

_VILLAGE = 0.01  # Degrees from its middle: about 1.5 by 2.2 km.


def _timed(calls: list[Callable[[], object]]) -> str:
    seconds = []
    for call in calls:
        started = time.monotonic()
        call()
        seconds.append(time.monotonic() - started)
    return f"median {1000 * median(seconds):.0f} ms, slowest {1000 * max(seconds):.0f} ms"


def _command(*arguments: object) -> None:
    subprocess.run([MAPSTRATA, *map(str, arguments)], check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--points", type=int, default=1_000_000)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    out, table = (
        given.out,
        pyarrow.dataset.dataset(given.out / "buildings").to_table(["building_id", "gone_by", "bbox"]),
    )
    print(f"{len(table):,} buildings")
    standing = table.filter(table["gone_by"].is_null()).flatten()
    rows = standing.take(pa.array(rng.choice(len(standing), given.points))).to_pandas()
    middles = ((rows[f"bbox.{axis}min"] + rows[f"bbox.{axis}max"]) / 2 for axis in "xy")
    lon, lat = transformer(RunFolder(out).existing()["crs"], LON_LAT).transform(*middles)
    points = list(zip(lon[:20].tolist(), lat[:20].tolist(), strict=True))
    boxes = [(x - _VILLAGE, y - _VILLAGE, x + _VILLAGE, y + _VILLAGE) for x, y in points]
    print("Point, in Python:", _timed([partial(query, out, point=point) for point in points]))
    print("Village, in Python:", _timed([partial(query, out, bbox=box) for box in boxes]))
    print("Village in 1920, in Python:", _timed([partial(query, out, bbox=box, standing_in=1920) for box in boxes]))
    print("Point, command:", _timed([partial(_command, "query", out, "--point", *point) for point in points[:8]]))
    print("Village, command:", _timed([partial(_command, "query", out, "--bbox", *box) for box in boxes[:8]]))
    with tempfile.TemporaryDirectory() as scratch:
        register = pd.DataFrame({"id": rows["building_id"].map("{:09}".format), "street": "Dorfstrasse 12a"})
        register.assign(lon=lon.round(7), lat=lat.round(7)).to_csv(path := f"{scratch}/register.csv", index=False)
        for suffix in ("csv", "parquet", "gpkg"):
            took = _timed([partial(_command, "date", out, path, "--to", f"{scratch}/dated.{suffix}")])
            peak_gb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            print(f"{given.points:,} points to {suffix}: {took.rpartition('slowest ')[2]}, at most {peak_gb:.2f} GB")
        dated = pd.read_parquet(f"{scratch}/dated.parquet", columns=["id", "building_id"])
        print(f"{(dated['id'].astype(int) == dated['building_id']).sum() / len(dated):.2%} got their own building")


if __name__ == "__main__":
    main()
