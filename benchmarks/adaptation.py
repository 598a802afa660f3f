"""Models from today's vectors and no historical label.

    python -m benchmarks.adaptation buildings WORK --data FOLDER [--sheet TA124]
    python -m benchmarks.adaptation bridges WORK [--rows NAME...]

FOLDER has the Siegfried tiles in images/ and labels/, and whole sheets of labels in sheets/. The footprints come from
the other sheet. Bridges are synthetic, and scored on other ground. Finished trainings in WORK are not repeated.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import fmean

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import shapes

from benchmarks.command import MAPSTRATA
from benchmarks.rig.bridges import BUFFER_M, MODERN, OLD, make_country
from model_core.adaptation.material import TRANSLATORS
from model_core.card import CARD_FILE, SEGMENTERS, STARTER, ModelCard
from pipeline.labels.source import Source
from pipeline.learning import evaluate
from pipeline.synthetic_archive import CRS, SCALE, TRANSFORM, write_scan

_BUILDING, _SPECK_PX = 7, 20
_SIDE_PX, _DPI = 3072, 508
# By name: the catalogue, and the flags. In `apart`, the old sheet shows other ground than the vectors do.
ROWS = {
    "default": ("together", []),
    "supervised": ("labelled", []),
    "apart": ("apart", []),
    "apart-print": ("apart", ["--method", "print"]),
    "paper": ("together", ["--method", "cut", "--segmenter", "unet", "--no-keep"]),
} | {
    f"{method}-{segmenter}": ("together", ["--method", method, "--segmenter", segmenter])
    for method, segmenter in product(("none", "print", "overlay", *TRANSLATORS), SEGMENTERS)
}


def _trained(model: Path, *arguments: object) -> Path:
    if not (model / CARD_FILE).exists():
        subprocess.run([MAPSTRATA, *map(str, arguments), "--out", model], check=True, stdout=sys.stderr)
    return model


def _spread(scores: list[float]) -> str:
    return f"{fmean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f}, {len(scores)} seeds)"


def _write_siegfried(data: Path, sheet: str, work: Path) -> None:
    rows = ["path,year,scale"]
    for number, image in enumerate(sorted((data / "images").glob(f"{sheet}*.png"))):
        for kind in ("images", "labels"):
            (work / "test" / kind).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data / kind / image.name, work / "test" / kind / image.name)
        place = TRANSFORM @ Affine.translation(2048 * number, 0)
        write_scan(work / f"{image.stem}.tif", np.asarray(Image.open(image).convert("RGB")), place)
        rows.append(f"{image.stem}.tif,{image.stem.split('_')[1]},{SCALE}")
    other = max(path for path in (data / "sheets").glob("*.png") if not path.name.startswith(sheet))
    built = (np.asarray(Image.open(other)) == _BUILDING).view(np.uint8)
    outlines = shapes(built, built, connectivity=8, transform=TRANSFORM @ Affine.translation(0, 20480))
    gpd.GeoSeries([shapely.geometry.shape(outline) for outline, _ in outlines], crs=CRS).to_file(work / "today.gpkg")
    (work / "maps.csv").write_text("\n".join(rows))


def buildings(asked: argparse.Namespace) -> None:
    if not ((work := asked.work / asked.sheet) / "maps.csv").exists():
        _write_siegfried(asked.data, asked.sheet, work)

    def f1(model: Path) -> float:
        test, picture = Source(work / "test", value=_BUILDING), work / f"{model.name}.png"
        figures = evaluate(test, model, min_area=_SPECK_PX, pictures=picture)
        print(
            f"{model.name}: P {figures['precision']:.3f}, R {figures['recall']:.3f}, F1 {figures['f1']:.3f}", flush=True
        )
        return figures["f1"]

    f1(STARTER)
    flags = "adapt", work / "maps.csv", "--vectors", work / "today.gpkg", "--minutes", asked.minutes or 15
    print("adapted:", _spread([f1(_trained(work / f"seed-{seed}", *flags, "--seed", seed)) for seed in asked.seeds]))


def _write_bridges(work: Path, first_seed: int) -> None:
    own, other, test = (make_country(first_seed + number, _SIDE_PX) for number in range(3))
    own.write(work / "together")
    own.write(work / "apart", old=other)
    for (name, country), kind in product((("labelled", own), ("test", test)), ("images", "labels")):
        (work / name / kind).mkdir(parents=True, exist_ok=True)
        Image.fromarray(country.images[OLD] if kind == "images" else country.mask(OLD)).save(
            work / name / kind / "a.png"
        )


def bridges(asked: argparse.Namespace) -> None:
    if not ((work := asked.work / f"bridges-{asked.country}") / "test/labels/a.png").exists():
        _write_bridges(work, asked.country)
    for seed, name in product(asked.seeds, asked.rows):
        (ground, flags), model = ROWS[name], work / f"{name}.{seed}"
        command = ["adapt", work / ground / "maps.csv", "--vectors", work / ground / "bridges.gpkg"]
        command += ["--buffer", BUFFER_M, "--contemporary", MODERN]
        command = ["train", work / ground, "--dpi", _DPI] if ground == "labelled" else command
        if not (result := Path(f"{model}.json")).exists():
            _trained(model, *command, *flags, "--layer", "bridges", "--minutes", asked.minutes or 2, "--seed", seed)
            result.write_text(json.dumps(evaluate(Source(work / "test", dpi=_DPI), model, pictures=f"{model}.png")))
    results = defaultdict(list)
    for result in sorted(work.glob("*.json")):
        training = ModelCard.read(result.with_suffix("")).training
        results[result.name.split(".")[0]].append(json.loads(result.read_bytes()) | training)
    for name, own in results.items():
        tight, loose, iou, minutes = (
            [r[key] for r in own] for key in ("instance_f1_0.1", "instance_f1_0.01", "iou", "minutes")
        )
        figures = f"{_spread(tight)}  at 0.01 {fmean(loose):.3f}  pixel IoU {fmean(iou):.3f}  {fmean(minutes):.1f} min"
        print(f"{name:22} {figures}  {own[0]['steps']} steps", own[0].get("translator", ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=("buildings", "bridges"))
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sheet", default="TA124")
    parser.add_argument("--country", type=int, default=100, help="its seed; settings were chosen on 0")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=["default", "supervised"])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float)
    asked = parser.parse_args()
    (buildings if asked.task == "buildings" else bridges)(asked)


if __name__ == "__main__":
    main()
