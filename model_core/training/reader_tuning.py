"""Fine-tune the reader on a user's tiles."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from model_core.card import READER_FILE, ModelCard
from model_core.examples import Example, cells, renumbered
from model_core.frame import Frame
from model_core.reading.network import Reader
from model_core.tensors import read_tensors, write_tensors
from model_core.training.crops import UNKNOWN, Lesson
from model_core.training.lessons import synthetic_lesson
from model_core.training.reader import reader_learner
from model_core.training.scenes import Scenes
from model_core.training.supply import recycled

_BATCHES_A_STEP, _CROPS = 6, 8
_CELL_PX = 400  # Of the model's.
# As they are; with more of their own buildings printed on them; and synthetic maps, which keep in mind the ground,
# and the many things that look like a building and that ten tiles lack.
_SHARES = 0.45, 0.25, 0.3


class ReaderTrainee:
    def __init__(
        self, card: ModelCard, examples: Sequence[Example], *, start: Path, rng: Generator, device: torch.device
    ) -> None:
        self._network = Reader()
        self._network.load_state_dict(read_tensors(start / READER_FILE))
        examples = [_on_standard_paper(example) for example in examples]
        own, scenes = (
            [lesson for example in examples for lesson in _lessons(example, card)],
            Scenes(examples, card, rng),
        )
        # Half by labelled ground, and half by buildings.
        worth = np.array([[np.count_nonzero(lesson.labels != UNKNOWN), lesson.labels.max()] for lesson in own]).clip(0)
        chances = (worth / worth.sum(axis=0).clip(1)).sum(axis=1)
        crowded = recycled(rng, scenes.single, reuse=6, first=8)
        synthetic = recycled(rng, lambda: [synthetic_lesson(rng)], reuse=25, first=12)

        def draw() -> Lesson:
            kind = rng.choice(3, p=_SHARES)
            if kind == 0:
                return own[rng.choice(len(own), p=chances / chances.sum())]
            if kind == 1:
                return Lesson((scene := crowded()[0]).image, scene.labels)
            return synthetic()[0]

        self.learners = {"reader": reader_learner(self._network.to(device), draw, rng, _CROPS)}

    def step(self, pace: float) -> float:
        return sum(self.learners["reader"].step(pace) for _ in range(_BATCHES_A_STEP)) / _BATCHES_A_STEP

    def export(self, folder: Path) -> None:
        write_tensors(folder / READER_FILE, self._network.state_dict(), torch.float16)


def _on_standard_paper(example: Example) -> Example:
    return replace(example, images=np.stack([Frame(image).on_standard_paper.pixels for image in example.images]))


def _lessons(example: Example, card: ModelCard) -> list[Lesson]:
    """Each edition in cells, of which those with labelled ground count."""
    editions = zip(example.images, example.labels, example.known, example.zooms(card), strict=True)
    return [
        Lesson(image[cell], np.where(known[cell], renumbered(labels[cell]), UNKNOWN).astype(np.int16), zoom)
        for image, labels, known, zoom in editions
        for cell in cells(labels.shape, _CELL_PX / zoom)
        if known[cell].any()
    ]
