"""Training against the clock: validate now and then, keep the best, and leave enough behind to resume."""

import json
import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError

from model_core.card import PICTURE_FILE, ModelCard
from model_core.errors import BadInput, BadModel
from model_core.evaluation import are_lines, evaluate, summary
from model_core.examples import Example
from model_core.loading import load
from model_core.tensors import read_note, read_tensors, write_tensors
from model_core.training.destination import STATE_FILE
from model_core.training.loop import Learner, pace, under

log = logging.getLogger(__name__)
_SAVE_SECONDS = 20
_VALIDATE_AT = (0.5, 0.8)  # Besides the start and the end.
_VALIDATION_SHARE = 0.03  # Of the budget, that one of those may cost.
_LEAVING_SECONDS = 3  # To write the model folder and exit.
# On a tile or two, a smaller difference is chance, and the checkpoint that has learnt for longer is the better bet.
_CHANCE = 0.02
_WARM_UP_STEPS = 5
_SPECK_PX = 20  # The edge of a held-out cell cuts such slivers off buildings.


class Trainee(Protocol):
    learners: dict[str, Learner]

    def step(self, pace: float) -> float: ...

    def export(self, folder: Path) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Budget:
    """With `steps`, the learning rate follows them and not the clock, so that a seed gives the same model again."""

    minutes: float
    steps: int | None = None
    started: float = field(default_factory=time.monotonic)


@dataclass
class Progress:
    step: int = 0
    share: float = 0  # Of the course.
    seconds: float = 0  # Spent in all, by the time that this was saved.
    validation_seconds: float = 0
    history: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        if not (path := folder / STATE_FILE).exists():
            return cls()
        try:
            return cls(**json.loads(read_note(path)))
        except SafetensorError as error:
            raise BadModel(f"{path}: damaged ({error}). Delete {folder} to train afresh.") from error

    @property
    def best(self) -> dict[str, Any]:
        highest = max(entry["merit"] for entry in self.history)
        return next(entry for entry in reversed(self.history) if entry["merit"] >= highest - _CHANCE)


class Session:
    def __init__(
        self, trainee: Trainee, card: ModelCard, validation: Sequence[Example], folder: Path, budget: Budget
    ) -> None:
        self._trainee, self._card, self._validation, self._folder = trainee, card, validation, folder
        self._budget, self._of_lines = budget, bool(card.layer) and are_lines(validation)
        self.progress = Progress.read(folder)
        self._started = budget.started - self.progress.seconds
        if self.progress.history:
            log.info("Resuming after %.1f min", self.progress.seconds / 60)
            state = read_tensors(folder / STATE_FILE)
            for name, learner in trainee.learners.items():
                learner.restore(under(name, state))

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def run(self) -> Path:
        """Returns the folder of the best checkpoint."""
        progress, steps = self.progress, self._budget.steps
        if not progress.history:
            self._validate()  # It shows how long to leave for the last, and whether training helps at all.
        cheap = progress.validation_seconds < _VALIDATION_SHARE * 60 * self._budget.minutes
        stops = [share for share in _VALIDATE_AT if (cheap or steps) and share > progress.share]
        saved, step_seconds, losses = self.seconds, progress.validation_seconds, []  # A guess, for the first step.
        while progress.share < 1 and (left := self._seconds_left(len(stops))) > 2 * step_seconds:
            before = self.seconds
            losses.append(self._trainee.step(pace(progress.step, progress.share, _WARM_UP_STEPS)))
            step_seconds, progress.step = self.seconds - before, progress.step + 1
            progress.share = (
                progress.step / steps if steps else progress.share + (1 - progress.share) * step_seconds / left
            )
            if stops and stops[0] <= progress.share < 1:
                del stops[0]
                self._validate()
            elif self.seconds - saved > _SAVE_SECONDS:
                self._say(f"step {progress.step}, loss {sum(losses) / len(losses):.3f}")
                self._save()
                saved, losses = self.seconds, []
        if not progress.step:
            (self._folder / STATE_FILE).unlink()  # There is nothing to resume.
            raise BadInput(f"--minutes: loading and validating took {self.seconds:.0f} s, and left no time. Give more.")
        if steps and progress.step < steps:
            log.warning("--minutes ran out after %d of %d steps, so this model is not repeatable", progress.step, steps)
        if progress.history[-1]["step"] != progress.step:
            self._validate()
        return self._checkpoint(progress.best["step"])

    def _seconds_left(self, validations_between: int) -> float:
        reserved = (validations_between + 1.5) * self.progress.validation_seconds + _LEAVING_SECONDS
        return 60 * self._budget.minutes - self.seconds - reserved

    def _checkpoint(self, step: int) -> Path:
        return self._folder / f"step-{step}"

    def _validate(self) -> None:
        """Through a model folder, so that what is scored is exactly what a run would load."""
        progress, before = self.progress, self.seconds
        shutil.rmtree(checkpoint := self._checkpoint(progress.step), ignore_errors=True)
        checkpoint.mkdir()
        self._trainee.export(checkpoint)
        self._card.write(checkpoint)
        scores = evaluate(load(checkpoint), self._validation, of_lines=self._of_lines, speck_px=_SPECK_PX)
        scores.gallery.picture().save(checkpoint / PICTURE_FILE, compress_level=1)
        progress.history.append({"step": progress.step, "merit": scores.merit, "scores": scores.figures()})
        self._say(f"validation at step {progress.step}: {summary(scores.figures())}")
        progress.validation_seconds = max(progress.validation_seconds, self.seconds - before)
        self._save()

    def _save(self) -> None:
        learners = self._trainee.learners.items()
        state = {f"{name}/{key}": tensor for name, learner in learners for key, tensor in learner.state().items()}
        self.progress.seconds = self.seconds
        write_tensors(self._folder / STATE_FILE, state, note=json.dumps(asdict(self.progress)))

    def _say(self, news: str) -> None:
        log.info("%.1f of %g min, %s", self.seconds / 60, self._budget.minutes, news)
