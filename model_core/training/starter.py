"""The recipe for the starter: synthetic maps first, and then also real sheets that it labels itself."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Sequence
from math import ceil, inf
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from model_core.card import READER_FILE, ModelCard
from model_core.device import pick_device
from model_core.reading.network import Reader
from model_core.scale import READER_DPI
from model_core.tensors import write_tensors
from model_core.training.crops import Lesson
from model_core.training.destination import Destination
from model_core.training.lessons import synthetic_lesson
from model_core.training.loop import Learner
from model_core.training.reader import reader_learner
from model_core.training.real_ink import RealSheet, real_lessons, teacher_of
from model_core.training.stint import Budget, Progress, Stint
from model_core.training.supply import recycled

STEPS, _BATCHES_A_STEP = 3700, 10
_LABELLING_AT = (0.35, 0.55, 0.75)  # Shares of the training, at each of which the real sheets are labelled anew.
_REAL_SHARE, _REAL_LESSONS = 0.2, 1000


class _Trainee:
    def __init__(self, rng: Generator, first: int) -> None:
        self.network, self.real, self._rng = Reader().to(pick_device()), list[Lesson](), rng
        self._synthetic = recycled(rng, lambda: [synthetic_lesson(rng)], reuse=25, first=first)
        self.learners = {"reader": self._learner([])}

    def learn_also(self, real: list[Lesson]) -> None:
        """A new learner takes over, as the old one's workers hold the old lessons."""
        (learner := self._learner(real)).restore(self.learners["reader"].state())
        self.learners["reader"], self.real = learner, real

    def _learner(self, real: list[Lesson]) -> Learner:
        def draw() -> Lesson:
            is_real = real and self._rng.random() < _REAL_SHARE
            return real[self._rng.integers(len(real))] if is_real else self._synthetic()[0]

        return reader_learner(self.network, draw, self._rng)

    def step(self, pace: float) -> float:
        return sum(self.learners["reader"].step(pace) for _ in range(_BATCHES_A_STEP)) / _BATCHES_A_STEP


def train_starter(out: Path, sheets: Sequence[RealSheet] = (), *, effort: float = 1.0, seed: int = 0) -> None:
    """`effort` scales the steps. After an interruption, the same call goes on."""
    steps, destination = max(round(STEPS * effort), 1), Destination(out, overwrite=False)
    card = starter_card(steps * _BATCHES_A_STEP, seed, [sheet.credit for sheet in sheets])
    key = repr(
        (
            card,
            [
                (sheet.name, zlib.crc32(np.ascontiguousarray(sheet.image).data), sheet.zoom, sheet.inks)
                for sheet in sheets
            ],
        )
    )
    destination.check()
    with destination.claimed(hashlib.sha256(key.encode()).hexdigest()) as folder:
        torch.manual_seed(seed)
        rng = np.random.default_rng([seed, Progress.read(folder).step])
        trainee = _Trainee(rng, first=min(steps, 40))
        stint = Stint(trainee, folder, Budget(minutes=inf, steps=steps))
        for share in (*_LABELLING_AT, 1):
            if stint.progress.share >= share:
                continue
            if stint.progress.share >= _LABELLING_AT[0]:
                trainee.learn_also(labelled(trainee.network, sheets, ceil(_REAL_LESSONS * min(effort, 1)), rng))
            stint.train_until(share)
        (done := folder / "done").mkdir(exist_ok=True)
        write_tensors(done / READER_FILE, trainee.network.state_dict(), torch.float16)
        destination.publish(done, card)


def starter_card(batches: int, seed: int, credits: Sequence[str]) -> ModelCard:
    training = {"data": "synthetic", "seed": seed, "batches": batches}
    if credits:
        training |= {"data": "synthetic, and real sheets without labels", "credits": sorted(set(credits))}
    return ModelCard(reader=True, dpi=READER_DPI, training=training)


def labelled(network: Reader, sheets: Sequence[RealSheet], count: int, rng: Generator) -> list[Lesson]:
    """Sheets with one credit are taken for one series, and every series gets an equal share."""
    teacher, series = teacher_of(network), Counter(sheet.credit for sheet in sheets)
    shares = (ceil(count / len(series) / series[sheet.credit]) for sheet in sheets)
    return [
        own for sheet, share in zip(sheets, shares, strict=True) for own in real_lessons(teacher, sheet, share, rng)
    ]
