"""Every accuracy figure on real maps, and the speed ratios. Use a quiet machine.

    python -m benchmarks.scorecard DATA WORK [--parts crops usgs sanborn dpi speed] [--model DIR]

Runs are `mapstrata run` with default settings and no `scale`. WORK gets `scorecard.json`, and a picture of the worst
errors of each part.
"""

import argparse
import json
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import pandas as pd
import torch
from affine import Affine

from benchmarks.command import run
from benchmarks.rig.real import HELD_OUT, STYLES, Crop, sanborn_crops, siegfried_crops, style_crops
from benchmarks.rig.sanborn import Lawrence
from benchmarks.rig.scenes import scene
from benchmarks.rig.usgs import SanFrancisco
from benchmarks.speed import baseline_seconds
from benchmarks.unet import forward_seconds
from model_core.card import STARTER
from model_core.evaluation import Scores
from model_core.examples import Example
from model_core.frame import Frame
from model_core.metrics import Tally
from model_core.reading.instances import instances
from model_core.reading.model import ReaderModel
from model_core.reading.zoom import zoom_of_images
from model_core.scale import rounded_zoom
from model_core.synthetic.series import make_series
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import TRANSFORM, YEARS, SyntheticArchive, found_labels, write_scan
from pipeline.tables.query import query

Figures = Iterator[tuple[str, float]]
_APART_PX = 4096  # Between crops, so that each is a place of its own.
_SAN_FRANCISCO = -122.5, 37.787, -122.42, 37.8749
_SAUSALITO = -122.5, 37.852, -122.478, 37.866
_DPIS, _DPI_SERIES, _DPI_SIDE_PX = (150, 300, 500, 1200), 6, 640


def crops(data: Path, work: Path, flags: list[str]) -> Figures:
    """Each is a sheet by itself."""
    every = [*style_crops(data), *siegfried_crops(data), *sanborn_crops(data)]
    places = {crop: TRANSFORM @ Affine.translation(_APART_PX * n, 0) for n, crop in enumerate(every)}
    for crop, place in places.items():
        write_scan(work / f"{crop.name}.tif", crop.image, place)
    (work / "crops.csv").write_text("path,year\n" + "".join(f"{crop.name}.tif,1900\n" for crop in every))
    run(work / "crops.csv", work / "out", *flags)
    groups: dict[str, list[tuple[Crop, np.ndarray]]] = defaultdict(list)
    for crop, place in places.items():
        groups[crop.group].append((crop, found_labels(work / "out", [1900], crop.image.shape[:2], place)[0]))
    scores = {}
    for group, found in groups.items():
        scores[group] = [sum(own, Tally()) for own in zip(*(crop.scored(ids) for crop, ids in found), strict=True)]
        errors = Scores(of_buildings=True)
        for crop, ids in found:
            errors.add(crop.example(), ids[crop.at][None], view_px=200)
        errors.gallery.picture().save(work.parent / f"{group}.png")
    for group, (buildings, pixels) in scores.items():
        name = f"{group}{' (held out)' * (group in HELD_OUT)}"
        yield from ((f"{name}: F1", buildings.f1), (f"{name}: area IoU", pixels.iou))
    yield "five styles: mean F1", fmean(scores[style][0].f1 for style in STYLES)
    yield "five styles: mean area IoU", fmean(scores[style][1].iou for style in STYLES)
    yield "five styles: worst F1", min(scores[style][0].f1 for style in STYLES)
    yield "sanborn: found, of 300 px or more", scores["sanborn"][0].recall


def usgs(data: Path, work: Path, flags: list[str]) -> Figures:
    folder = data / "usgs-san-francisco"
    rows = pd.read_csv(folder / "catalogue.csv").drop(columns="scale")
    rows.assign(path=[folder.absolute() / name for name in rows["path"]]).to_csv(work / "catalogue.csv", index=False)
    cost = run(work / "catalogue.csv", work / "out", "--bbox", *map(str, _SAN_FRANCISCO), *flags)
    found = SanFrancisco(folder, work / "catalogue.csv", work / "out")
    yield "drawn buildings found", found.found_share()
    yield from ((f"events: {name}", figure) for name, figure in found.events().items())
    yield "changes between 1947 and 1950", found.reprint_changes()
    tinted = query(work / "out", bbox=_SAUSALITO, standing_in=1950)
    yield "share demolished in Sausalito, which faint tint hides", tinted["gone_by"].notna().mean()
    yield from ((f"buildings on {name}", count) for name, count in found.false_buildings().items())
    yield from ((f"share found of {name}", share) for name, share in found.landmark_shares().items())
    yield from (("seconds", cost.seconds), ("largest worker, GB", cost.worker_bytes / 1e9))
    found.picture(found.squares | found.landmarks).save(work.parent / "usgs.png")


def sanborn(data: Path, work: Path, flags: list[str]) -> Figures:
    folder = data / "sanborn-lawrence"
    run(folder / "catalogue.csv", work / "out", *flags)
    found = Lawrence(folder, folder / "catalogue.csv", work / "out")
    yield from ((f"events: {name}", figure) for name, figure in found.events().items())
    found.picture(found.squares).save(work.parent / "sanborn-events.png")


def dpi(data: Path, work: Path, flags: list[str]) -> Figures:
    """Synthetic series in any of the generator's styles, whose editions are scanned at four resolutions."""
    total, errors = Tally(), Scores(of_buildings=True)
    for seed in range(1000, 1000 + _DPI_SERIES):
        (folder := work / str(seed)).mkdir()
        series = make_series(
            seed, _DPI_SIDE_PX, _DPI_SIDE_PX, buildings=60, max_shift_px=5, restyle=lambda s: replace(s, scan_pixel=1)
        )
        for year, edition, own in zip(YEARS, series, _DPIS, strict=True):
            side, how = round(_DPI_SIDE_PX * own / 500), cv2.INTER_AREA if own < 500 else cv2.INTER_CUBIC
            image = cv2.resize(edition.image, (side, side), interpolation=how)
            write_scan(folder / f"{year}.tif", image, TRANSFORM @ Affine.scale(_DPI_SIDE_PX / side))
        (folder / "catalogue.csv").write_text("path,year\n" + "".join(f"{year}.tif,{year}\n" for year in YEARS))
        run_serially(folder / "catalogue.csv", folder / "out", model=flags[1:])
        total += SyntheticArchive(series).score(folder / "out")
        truth = np.stack([edition.labels for edition in series])
        arrays = {"images": np.stack([edition.image for edition in series]), "labels": truth, "known": truth >= 0}
        found = found_labels(folder / "out", YEARS, truth.shape[1:])
        errors.add(Example(name=str(seed), place="", scales=(), **arrays), found, view_px=128)
    errors.gallery.picture().save(work.parent / "dpi.png")
    yield from (("linked F1", total.f1), ("rightly dated", total.dated_share))


def speed(data: Path, work: Path, flags: list[str]) -> Figures:
    """On synthetic villages of 4096² px in four editions."""
    archive, cores = scene("villages", 4096), torch.get_num_threads()
    image = archive.editions[-1].image
    seconds = (cost := run(archive.write(work / "scans"), work / "out", *flags)).seconds
    yield from (("whole run, seconds", seconds), ("largest worker, GB", cost.worker_bytes / 1e9))
    yield "whole run, times the U-Net's forward passes", forward_seconds(image) * len(archive.years) / seconds
    yield "whole run, times the paper's recipe", baseline_seconds(archive.editions) / seconds
    torch.set_num_threads(1), cv2.setNumThreads(1)
    model, unet = ReaderModel(STARTER, torch.device("cpu")), forward_seconds(image)
    yield "U-Net on one core, Mpx/s", image[..., 0].size / 1e6 / unet
    for name, zoom in (("at the zoom of this scan", rounded_zoom(zoom_of_images([image]), [])), ("unzoomed", 1)):
        reading = min(_reading_seconds(model, Frame(image, symbol_zoom=zoom)) for _ in range(2))
        yield f"reading on one core {name}, Mpx/s", image[..., 0].size / 1e6 / reading
        yield f"reading on one core {name}, times the U-Net", unet / reading
    torch.set_num_threads(cores)


def _reading_seconds(model: ReaderModel, frame: Frame) -> float:
    """From pixels to instances."""
    started = time.monotonic()
    list(instances(model.read(frame, (0, 0, *frame.pixels.shape[1::-1]))))
    return time.monotonic() - started


PARTS: dict[str, Callable[[Path, Path, list[str]], Figures]] = {
    own.__name__: own for own in (crops, usgs, sanborn, dpi, speed)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--model")
    asked, card = parser.parse_args(), {}
    for part in asked.parts:
        shutil.rmtree(folder := asked.work / f"scorecard-{part}", ignore_errors=True)
        folder.mkdir(parents=True)
        card[part] = dict(PARTS[part](asked.data, folder, ["--model", asked.model] if asked.model else []))
    card["weights"] = {"shipped, MB": sum(p.stat().st_size for p in STARTER.parent.glob("*/*.safetensors")) / 1e6}
    (asked.work / "scorecard.json").write_text(json.dumps(card, indent=2))
    for part, figures in card.items():
        print(f"\n{part}", *(f"  {name:62}{figure:8.3f}" for name, figure in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
