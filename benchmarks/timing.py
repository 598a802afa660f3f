"""Every feature's time and memory, from Python and from the command line, on an input and on ten times as much.

    python -m benchmarks.timing [--scenes country villages city] [--side PX]

Python runs on one core, so that its parts add up. Commands use the whole machine, which must be quiet.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.command import command
from benchmarks.rig.scenes import SCENES, scene
from pipeline.grid import LON_LAT, transformer
from pipeline.synthetic_archive import CRS, TRANSFORM

_STEPS = 3  # Of training.
_MODEL = ["read", "link"]
_RUN = ["align", "ingest", "segment", *_MODEL, "stitch", "publish", "overviews", "report"]


def write_input(name: str, side: int, folder: Path) -> None:
    """Scans, a register of their buildings, and the newest edition as one labelled tile."""
    (archive := scene(name, side)).write(folder)
    newest = archive.editions[-1]
    rows, columns = np.divmod(np.unique(newest.labels, return_index=True)[1][1:], side)
    lon, lat = transformer(CRS, LON_LAT).transform(*(TRANSFORM @ (columns, rows)))
    pd.DataFrame({"lon": lon, "lat": lat}).to_csv(folder / "register.csv", index=False)
    for kind, pixels in (("images", newest.image), ("labels", (newest.labels > 0).view(np.uint8))):
        (folder / "tiles" / kind).mkdir(parents=True)
        Image.fromarray(pixels).save(folder / "tiles" / kind / "a.png", compress_level=1)


def in_python(folder: Path) -> pd.DataFrame:
    import cv2
    import torch

    from benchmarks.rig.stopwatch import Stopwatch, matrix_operations_a_second
    from flows.cli import app
    from model_core import model
    from model_core.reading import model as reading
    from pipeline import learning
    from pipeline.labels.source import Source
    from pipeline.register.match import date_register
    from pipeline.run.folder import STAGES
    from pipeline.run.serial import run_serially
    from pipeline.run.stages import Stages
    from pipeline.stitch import stage as stitching
    from pipeline.tables.query import query

    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    watch, out, tiles = Stopwatch(), folder / "python", Source(folder / "tiles", dpi=508)
    for stage in STAGES:
        watch.watch(Stages, stage, stage)
    watch.watch(reading, "read_maps", "read")
    watch.watch(model.BuildingModel, "track", "link")
    watch.watch(stitching, "publish", "publish")
    with watch.part("plan"):
        app(["plan", str(folder / "catalogue.csv")], standalone_mode=False)
    run_serially(folder / "catalogue.csv", out)
    with watch.part("query"):
        query(out)
    with watch.part("date"):
        date_register(out, folder / "register.csv")
    with watch.part("train"):
        learning.train(tiles, folder / "layer", layer="built", steps=_STEPS)
    with watch.part("layers"):
        learning.evaluate(tiles, folder / "layer")
    table = pd.DataFrame({"seconds": watch.seconds, "GB": {name: n / 1e9 for name, n in watch.peak_bytes.items()}})
    table["share of run"] = table["seconds"][_RUN] / table["seconds"][_RUN].sum()
    table["of matrix speed"] = pd.Series(watch.operations) / table["seconds"] / matrix_operations_a_second()
    return table.reindex(["plan", *_RUN, "query", "date", "train", "layers"])


def by_commands(folder: Path) -> pd.DataFrame:
    catalogue, out, tiles, layer = (folder / name for name in ("catalogue.csv", "command", "tiles", "command-layer"))
    costs = {
        "--help": command("--help"),
        "plan": command("plan", catalogue),
        "run": command("run", catalogue, "--out", out),
        "status": command("status", out),
        "query": command("query", out, "--point", *transformer(CRS, LON_LAT).transform(*TRANSFORM @ (9, 9))),
        "date": command("date", out, folder / "register.csv", "--to", folder / "b.csv"),
        "train": command("train", tiles, "--layer", "built", "--dpi", 508, "--steps", _STEPS, "--out", layer),
        "run, adding that layer": command("run", catalogue, "--out", out, "--model", layer),
    }
    rows = {name: (cost.seconds, cost.total_bytes / 1e9 or None) for name, cost in costs.items()}
    rows["run, until its first chunk"] = costs["run"].starts["segment"], None
    return pd.DataFrame.from_dict(rows, "index", columns=["seconds", "GB"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scenes", nargs="*", choices=SCENES, default=SCENES)
    parser.add_argument("--side", type=int, default=4096, help="of the large input")
    asked = parser.parse_args()
    for name in asked.scenes:
        tables = []
        for side in (round(asked.side / 10**0.5), asked.side):
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as process:
                write_input(name, side, folder := Path(scratch))
                tables.append(
                    pd.concat({"Python": process.submit(in_python, folder).result(), "command": by_commands(folder)})
                )
        small, large = tables
        large.insert(0, "small, seconds", small["seconds"])
        large.insert(2, "growth", large["seconds"] / small["seconds"])
        outside = 1 - large.loc["Python", "share of run"][_MODEL].sum()
        print(f"\n{name}, {asked.side}² px × 4; {outside:.0%} of the run is outside the model")
        print(large.to_string(float_format="{:.2f}".format, na_rep=""), flush=True)


if __name__ == "__main__":
    main()
