"""How far `confidence` and `absent` can be trusted, on synthetic series of 1 to 16 editions.

    python -m benchmarks.calibration [--series N] [--first-seed S] [--plot FILE] [--fit] [--model DIR]

In a third of the series, tint, lettering and damage hide buildings. A track is real if it matches a true
building by linked IoU. `--fit` prints the weights for `model_core.confidence`, which come from seeds below 1000.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import minimize

from model_core.card import model_folder
from model_core.confidence import traits
from model_core.evaluation import painted
from model_core.frame import Frame
from model_core.loading import load
from model_core.metrics import matches
from model_core.paper import VEILS
from model_core.scale import Scale
from model_core.synthetic.hazards import displaced, veiled
from model_core.synthetic.series import make_series
from model_core.verdicts import settled, weighed

_SIDE_PX = 512
_EDITIONS = 4, 4, 2, 1, 4, 8, 3, 1, 4, 16
_BINS = np.linspace(0, 1, 11)


def draw(seed: int, zoom: float) -> tuple[list[Frame], np.ndarray]:
    rng, count = np.random.default_rng(seed), _EDITIONS[seed % len(_EDITIONS)]
    editions = make_series(seed, _SIDE_PX, _SIDE_PX, buildings=int(rng.choice([20, 45, 70])), editions=count)
    for number, edition in enumerate(editions):
        if seed % 3 == 0 and rng.random() < 0.4 and count > 1:
            built = np.argwhere(edition.labels)[:, ::-1]
            editions[number] = veiled(rng, edition, rng.choice(VEILS), built[rng.integers(len(built))].astype(float))
    images = [displaced(rng, edition, 0, 0.8)[0].image for edition in editions[:-1]] + [editions[-1].image]
    return [Frame(image, symbol_zoom=zoom) for image in images], np.stack([edition.labels for edition in editions])


def reliability(tracks: pd.DataFrame) -> pd.DataFrame:
    bins = tracks.groupby(pd.cut(tracks["confidence"], _BINS), observed=True)
    return bins.agg(tracks=("real", "size"), confidence=("confidence", "mean"), real=("real", "mean"))


def plot(table: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(4.6, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.75")
    error = 2 * np.sqrt(table["real"] * (1 - table["real"]) / table["tracks"])
    axes.errorbar(table["confidence"], table["real"], error, fmt="o-", capsize=3)
    for row in table.itertuples():
        axes.annotate(row.tracks, (row.confidence, 0.01), ha="center", fontsize=7, color="0.4")
    axes.set(xlabel="confidence (and number of tracks)", ylabel="share that is real", xlim=(0, 1.03), ylim=(0, 1.03))
    figure.savefig(path, dpi=100)


def fitted(features: pd.DataFrame, real: pd.Series) -> dict[str, float]:
    signed = features.to_numpy(float) * np.where(real, -1, 1)[:, None]
    best = minimize(lambda w: np.logaddexp(0, signed @ w).sum() + 0.025 * w @ w, np.zeros(signed.shape[1]))
    return dict(zip(features, best.x.round(2).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    model, rows, features, unseen = load(model_folder(arguments.model)), [], [], Counter()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.series):
        frames, truth = draw(seed, model.card.zoom_from(Scale(dpi=500)))
        found, evidence = model.track(frames, (0, 0, _SIDE_PX, _SIDE_PX))
        tracks = weighed(found, evidence, model.confidence_weights)
        labels = painted(tracks, evidence.zoom, *truth.shape)
        real = dict(zip(*matches(labels, truth), strict=True))
        shown = {number: tracks[number - 1] for number in np.unique(labels)[1:]}
        features += [traits(track, evidence) for track in shown.values()]
        kept = set(settled(tracks, evidence, model.card.min_confidence))
        for number, track in shown.items():
            rows.append({"confidence": track.confidence, "real": number in real, "kept": track in kept})
            for edition in set(range(len(frames))) - set(track.footprints) if number in real and track in kept else ():
                unseen[bool((truth[edition] == real[number]).any()), edition in track.unknown] += 1
    table = pd.DataFrame(rows)
    print(reliability(table).round(3))
    for name, own in (("all tracks", table), ("published buildings", table[table["kept"]])):
        bins = reliability(own)
        error = np.average(abs(bins["real"] - bins["confidence"]), weights=bins["tracks"])
        print(f"{name}: {len(own)}, expected calibration error {error:.3f}")
    print(f"standing but not seen: {unseen[True, True]} unknown, {unseen[True, False]} wrongly absent")
    print(f"not standing: {unseen[False, False]} absent, {unseen[False, True]} unknown")
    if arguments.plot:
        plot(reliability(table), arguments.plot)
    if arguments.fit:
        print(fitted(pd.DataFrame(features), table["real"]))


if __name__ == "__main__":
    main()
