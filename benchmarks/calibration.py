"""How far `confidence` can be trusted, on synthetic series of 1 to 16 editions.

    python -m benchmarks.calibration [--series N] [--first-seed S] [--plot FILE] [--fit] [--model DIR]

A third of the series are redrawn, in any legend, and in another third tint, lettering and damage hide buildings.
A track is real if most of it lies on true buildings. `--fit` prints the weights for `choice` and `groups` in
`model_core.linking`, which come from seeds below 1000.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import minimize

from model_core.card import model_folder
from model_core.evaluation import painted
from model_core.frame import Frame
from model_core.linking import groups
from model_core.linking.asking import answers
from model_core.linking.choice import LEAST_CONFIDENCE, chosen, traits
from model_core.linking.network import Linker
from model_core.linking.tracks import Track
from model_core.linking.windows import Question, Sighting
from model_core.loading import load
from model_core.model import decoded
from model_core.paper import VEILS
from model_core.scale import Scale
from model_core.synthetic.hazards import displaced, veiled
from model_core.synthetic.series import make_series
from model_core.synthetic.world.redrawing import make_redrawn_series

_SIDE_PX = 512
_EDITIONS = 4, 4, 2, 1, 4, 8, 3, 1, 4, 16
_BINS = np.linspace(0, 1, 11)


def draw(seed: int, zoom: float) -> tuple[list[Frame], np.ndarray]:
    rng, count = np.random.default_rng(seed), _EDITIONS[seed % len(_EDITIONS)]
    if seed % 3 == 1 and count > 1:
        editions = make_redrawn_series(rng, _SIDE_PX, count)
    else:
        editions = make_series(
            seed,
            _SIDE_PX,
            _SIDE_PX,
            buildings=int(rng.choice([20, 45, 70])),
            editions=count,
            changes=rng.choice([None, 0.3]),
        )
    for number, edition in enumerate(editions):
        if seed % 3 == 0 and rng.random() < 0.4 and count > 1:
            built = np.argwhere(edition.labels)[:, ::-1]
            editions[number] = veiled(rng, edition, rng.choice(VEILS), built[rng.integers(len(built))].astype(float))
    images = [displaced(rng, edition, 0, 0.8)[0].image for edition in editions[:-1]] + [editions[-1].image]
    return [Frame(image, symbol_zoom=zoom) for image in images], np.stack([edition.labels for edition in editions])


def group_cases(linker: Linker, tracks: list[Track], truth: np.ndarray) -> Iterator[tuple[dict[str, float], bool]]:
    """The traits of each group of neighbouring editions, and whether it is a true merge or split."""
    sightings = [sighting for track in tracks for sighting in track.sightings.values()]
    readings, questions = {own.reading.edition: own.reading for own in sightings}, defaultdict(list)
    for sighting in sightings:
        if (older := readings.get(sighting.reading.edition - 1)) and (group := groups.group_of(sighting, older)):
            questions[group].append(Question(older, [sighting]))

    def building(sighting: Sighting) -> int:
        at = (np.array(sighting.instance.footprint.pixels) / sighting.reading.zoom).astype(int).clip(0, _SIDE_PX - 1)
        return int(np.bincount(truth[sighting.reading.edition][tuple(at)]).argmax())

    for group, own in questions.items():
        whole, parts = building(group.whole), {building(part) for part in group.parts} - {0}
        is_change = bool(whole) and len(parts) > 1 and whole not in parts
        yield groups.traits(group, [answer.findings for _, answer in answers(linker, own)]), is_change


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
    model, rows, features, cases = load(model_folder(arguments.model)), [], [], []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.series):
        frames, truth = draw(seed, model.card.zoom_from(Scale(dpi=500)))
        tracks, legibility = model.candidates(frames, (0, 0, _SIDE_PX, _SIDE_PX))
        cases += group_cases(model.linker, tracks, truth) if arguments.fit else []
        own = {track: traits(track) for track in tracks}
        kept = [(track, building) for track in chosen(tracks, 0) for building in decoded([track])]
        labels = painted([building for _, building in kept], legibility.zoom, *truth.shape)
        areas, built = (np.bincount(own.ravel(), minlength=len(kept) + 1) for own in (labels, labels[truth > 0]))
        for number, (track, _) in enumerate(kept, 1):
            features.append(own[track])
            rows.append({"confidence": track.confidence, "real": built[number] > areas[number] / 2})
    table = pd.DataFrame(rows)
    print(reliability(table).round(3))
    for name, own in (("all tracks", table), ("published buildings", table[table["confidence"] >= LEAST_CONFIDENCE])):
        bins = reliability(own)
        error = np.average(abs(bins["real"] - bins["confidence"]), weights=bins["tracks"])
        print(f"{name}: {len(own)}, expected calibration error {error:.3f}")
    if arguments.plot:
        plot(reliability(table), arguments.plot)
    if arguments.fit:
        print("choice:", fitted(pd.DataFrame(features), table["real"]))
        print("groups:", fitted(pd.DataFrame([own for own, _ in cases]), pd.Series([true for _, true in cases])))
        print(f"{len(cases)} groups, {sum(true for _, true in cases)} of them changes")


if __name__ == "__main__":
    main()
