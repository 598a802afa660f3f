"""Train the linker on synthetic series."""

from collections.abc import Iterator
from math import inf
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from model_core.card import STARTER
from model_core.device import device_of, fastest_precision, pick_device
from model_core.linking.asking import LINKER_WEIGHTS
from model_core.linking.network import Answers, Linker
from model_core.reading.maps import load_reader
from model_core.reading.network import Reader
from model_core.tensors import write_tensors
from model_core.training.batches import batches
from model_core.training.crops import UNKNOWN
from model_core.training.destination import STATE_FILE, Destination
from model_core.training.link_lessons import LinkExample, LinkLesson
from model_core.training.loop import Learner, muon_and_adam
from model_core.training.stint import Budget, Progress, Stint

STEPS, _BATCHES_A_STEP = 1600, 10
EXAMPLES = {"cpu": 64, "cuda": 512}
_REUSE, _SERIES_KEPT = 3, 400  # How often a question is asked, and how many series a process holds.


def linker_learner(network: Linker, reader: Reader, rng: Generator) -> Learner:
    """`reader` is frozen, and on the processor."""
    device = device_of(network)
    supply = batches(_examples(rng, reader), EXAMPLES[device.type], rng, device)

    def loss_of_next_batch() -> Tensor:
        windows, banks, *targets = next(supply)
        with fastest_precision(device):
            answers = network(windows, banks)
        return _loss(answers, *targets)

    return Learner(network.train(), loss_of_next_batch, muon_and_adam(list(network.parameters()), 0.008, 2e-3))


class _Trainee:
    def __init__(self, rng: Generator) -> None:
        self.network = Linker().to(pick_device())
        self.learners = {"linker": linker_learner(self.network, load_reader(STARTER, torch.device("cpu")), rng)}

    def step(self, pace: float) -> float:
        return sum(self.learners["linker"].step(pace) for _ in range(_BATCHES_A_STEP)) / _BATCHES_A_STEP


def train_linker(out: Path, *, effort: float = 1.0, seed: int = 0) -> Path:
    """On what the shipped starter reads. Returns the file of weights. After an interruption, the same call goes on."""
    steps, weights = max(round(STEPS * effort), 1), out / LINKER_WEIGHTS.name
    with Destination(out, overwrite=False).claimed(f"linker {steps} {seed}") as folder:
        torch.manual_seed(seed)
        trainee = _Trainee(np.random.default_rng([seed, Progress.read(folder).step]))
        Stint(trainee, folder, Budget(minutes=inf, steps=steps)).train_until(1)
        write_tensors(weights, trainee.network.state_dict(), torch.float16)
        (folder / STATE_FILE).unlink(missing_ok=True)
    return weights


def _examples(rng: Generator, reader: Reader) -> Iterator[LinkExample]:
    lessons: list[LinkLesson] = []
    while True:
        if (lesson := LinkLesson(rng, reader)).questions:
            lessons = [*lessons[-_SERIES_KEPT:], lesson]
            totals, count = np.array([own.weights.sum() for own in lessons]), len(lesson.questions)
            for number in rng.choice(len(lessons), min(_REUSE, len(lessons)) * count, p=totals / totals.sum()):
                own = lessons[number]
                question = own.questions[rng.choice(len(own.questions), p=own.weights / totals[number])]
                yield _turned(rng, own.example(rng, *question))


def _turned(rng: Generator, example: LinkExample) -> LinkExample:
    """Mirrored along either axis, both or neither."""
    rows, columns = (slice(None, None, way) for way in rng.choice([1, -1], 2))
    window, bank, finding, real, mask = example
    return LinkExample(window[rows, columns], bank[:, rows, columns], finding, real, mask[rows, columns])


def _loss(answers: Answers, finding: Tensor, real: Tensor, mask: Tensor) -> Tensor:
    truth, soft = mask.float(), answers.mask.sigmoid()
    areas = truth.sum((1, 2))
    pixels = binary_cross_entropy_with_logits(answers.mask, truth, reduction="none").sum((1, 2)) / (areas + 40)
    dice = 1 - 2 * (soft * truth).sum((1, 2)) / (soft.sum((1, 2)) + areas + 1e-3)
    findings = cross_entropy(answers.finding, finding, ignore_index=UNKNOWN, reduction="none")
    masks = (0.5 * pixels + dice) * (areas > 0)
    return findings.mean() + 0.5 * binary_cross_entropy_with_logits(answers.real, real) + masks.mean()
