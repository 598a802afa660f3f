"""Ten labelled tiles and a few minutes of training, beside a U-Net, an ink threshold and ablations.

    python -m benchmarks.few_shot DATA WORK [--minutes N] [--draws 0 1 2] [--tasks ...] [--methods ...]

DATA holds siegfried/, paris-blocks/ and dufour-roads/. Models, pictures and scores are kept in WORK,
so a second call does only what is missing, and prints everything that is there.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks import ablations
from benchmarks.command import MAPSTRATA
from benchmarks.ink import tune_ink
from benchmarks.splits import TASKS, Task
from benchmarks.unet import train_unet
from model_core import evaluation
from model_core.card import CARD_FILE, STARTER
from model_core.examples import Example
from model_core.loading import load
from model_core.reading.zoom import at_measured_scale
from model_core.training.destination import Destination
from model_core.training.few_shot import first_card, train_model
from model_core.training.stint import Budget
from pipeline.labels.source import Source
from pipeline.learning import split


@dataclass(frozen=True)
class Trial:
    task: Task
    folder: Path
    seed: int
    minutes: float

    def examples(self, part: str) -> list[Example]:
        return Source(self.folder / part, self.task.value).read(self.task.layer)["train"]

    def trained(self, part: str = "train", segmenter: str | None = None, start: str | None = None) -> Path:
        """By the command, as a user does it."""
        if not ((model := self.folder / f"model-{start or segmenter or part}") / CARD_FILE).exists():
            flags = {
                "--layer": self.task.layer,
                "--segmenter": segmenter,
                "--model": start,
                "--value": self.task.value,
                "--minutes": self.minutes,
                "--seed": self.seed,
            }
            given = [str(word) for flag in flags.items() if flag[1] is not None for word in flag]
            subprocess.run(
                [MAPSTRATA, "train", self.folder / part, "--out", model, *given], check=True, stdout=sys.stderr
            )
        return model

    def trained_without(self, part: str) -> Path:
        """With a field of the card set to 0, which no flag does."""
        if not ((model := self.folder / f"model-no-{part}") / CARD_FILE).exists():
            budget, layer = Budget(minutes=self.minutes), self.task.layer
            training, validation = split(Source(self.folder / "train", self.task.value), layer, self.seed)
            card = replace(first_card(training, layer, None, "sam2"), **{part: 0})
            rest = {"start": None, "destination": Destination(model, False), "seed": self.seed, "source": {}}
            train_model(card, training, validation, budget=budget, **rest)
        return model

    def predictor(self, folder: Path, change: Callable[..., None] = lambda model: None) -> Callable:
        change(model := load(folder))
        if model.card.reader:
            return lambda example: evaluation.predict(model, *at_measured_scale([example]))
        return partial(evaluation.predict, model)

    def score(self, predict: Callable, picture: Path) -> dict[str, float]:
        task = self.task
        scores = evaluation.Scores(of_buildings=not task.layer, of_lines="line" in task.measure, speck_px=task.speck_px)
        for example in self.examples("test"):
            started = time.monotonic()
            predicted = predict(example)
            scores.seconds += time.monotonic() - started
            scores.add(example, predicted)
        scores.gallery.picture().save(picture)
        return {
            "score": scores.figures()[task.measure],
            "speed": scores.megapixels / scores.seconds,
            "minutes": self.minutes,
        }


_LAYERS, _BUILDINGS = ("forest", "blocks", "roads"), ("buildings", "series")
# By name: the tasks that it applies to, and how to get its predictor.
METHODS: dict[str, tuple[tuple[str, ...], Callable[[Trial], Callable]]] = {
    "mapstrata": (tuple(TASKS), lambda t: t.predictor(t.trained())),
    "pseudo-series": (("series",), lambda t: t.predictor(t.trained("single"))),
    "starter": (_BUILDINGS, lambda t: t.predictor(STARTER)),
    "ink-threshold": (_BUILDINGS, lambda t: tune_ink(t.examples("train"), t.task.speck_px)),
    "u-net": (_LAYERS, lambda t: train_unet(t.examples("train"), t.task.unet_zoom, t.minutes, t.seed)),
    "newest-only": (("series",), lambda t: t.predictor(t.trained(start="mapsam2"), ablations.newest_edition_only)),
    "sam2": (_LAYERS, lambda t: t.predictor(t.trained(segmenter="sam2"))),
    "no-sam2": (_LAYERS, lambda t: t.predictor(t.trained(segmenter="sam2"), ablations.without_sam)),
    "sam2-alone": (_LAYERS, lambda t: t.predictor(t.trained(segmenter="sam2"), ablations.sam_alone)),
    "sam2-alone-blank-memory": (
        _LAYERS,
        lambda t: t.predictor(t.trained(segmenter="sam2"), ablations.sam_alone_without_memories),
    ),
    "sam2-alone-false-memory": (
        _LAYERS,
        lambda t: t.predictor(t.trained(segmenter="sam2"), ablations.sam_alone_with_false_memories),
    ),
    "no-memory": (_LAYERS, lambda t: t.predictor(t.trained_without("memory_layers"))),
    "sam2-alone-no-memory": (_LAYERS, lambda t: t.predictor(t.trained_without("memory_layers"), ablations.sam_alone)),
    "no-lora": (_LAYERS, lambda t: t.predictor(t.trained_without("lora_rank"))),
    "sam2-alone-no-lora": (_LAYERS, lambda t: t.predictor(t.trained_without("lora_rank"), ablations.sam_alone)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--draws", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=TASKS)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    asked = parser.parse_args()
    for name, draw, method in product(asked.tasks, asked.draws, asked.methods):
        folder = asked.work / f"{name}-{draw}"
        if name in METHODS[method][0] and not (result := folder / f"{method}.json").exists():
            if not (folder / "test").exists():
                TASKS[name].draw(asked.data, draw, folder)
            trial = Trial(TASKS[name], folder, draw, asked.minutes)
            result.write_text(json.dumps(trial.score(METHODS[method][1](trial), result.with_suffix(".png"))))
    _print_all(asked.work)


def _print_all(work: Path) -> None:
    rows = defaultdict(list)
    for name, method in product(TASKS, METHODS):
        for result in sorted(work.glob(f"{name}-*/{method}.json")):
            rows[name, method].append(json.loads(result.read_bytes()))
    for (name, method), results in rows.items():
        scores = [result["score"] for result in results]
        spread = f"{fmean(scores):.3f} ({min(scores):.3f} to {max(scores):.3f}, {len(scores)} draws)"
        speed = fmean(result["speed"] for result in results)
        print(f"{name:10} {method:24} {TASKS[name].measure:15} {spread} {speed:6.2f} Mpx/s")


if __name__ == "__main__":
    main()
