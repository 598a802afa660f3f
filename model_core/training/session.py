"""Training that is validated now and then, and keeps its best checkpoint."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from model_core.card import PICTURE_FILE, ModelCard
from model_core.evaluation import are_lines, evaluate, summary
from model_core.examples import Example
from model_core.loading import load
from model_core.training.stint import Budget, Stint, Trainee

log = logging.getLogger(__name__)
_VALIDATE_AT = (0.5, 0.8)  # Besides the start and the end.
_VALIDATION_SHARE = 0.03  # Of the budget, that one of those may cost.
_LEAVING_SECONDS = 3  # To write the model folder and exit.
# On a tile or two, a smaller difference is chance, and the checkpoint that has learnt for longer is the better bet.
_CHANCE = 0.02
_SPECK_PX = 20  # The edge of a held-out cell cuts such slivers off buildings.


class ModelTrainee(Trainee, Protocol):
    def export(self, folder: Path) -> None: ...


class Session(Stint):
    def __init__(
        self, trainee: ModelTrainee, card: ModelCard, validation: Sequence[Example], folder: Path, budget: Budget
    ) -> None:
        super().__init__(trainee, folder, budget)
        self._export, self._card, self._validation = trainee.export, card, validation
        self._of_lines = bool(card.layer) and are_lines(validation)

    @property
    def best(self) -> dict[str, Any]:
        highest = max(entry["merit"] for entry in self.progress.history)
        return next(entry for entry in reversed(self.progress.history) if entry["merit"] >= highest - _CHANCE)

    def run(self) -> Path:
        """Returns the folder of the best checkpoint."""
        progress, steps = self.progress, self._budget.steps
        if not progress.history:
            self._validate()  # It shows how long to leave for the last, and whether training helps at all.
        cheap = progress.validation_seconds < _VALIDATION_SHARE * 60 * self._budget.minutes
        stops = [share for share in _VALIDATE_AT if (cheap or steps) and share > progress.share]
        for number, share in enumerate([*stops, 1]):
            reserved = (len(stops) - number + 1.5) * progress.validation_seconds + _LEAVING_SECONDS
            goes_on = self.train_until(share, reserved)
            if progress.history[-1]["step"] != progress.step:
                self._validate()
            if not goes_on:
                break
        if steps and progress.step < steps:
            log.warning("--minutes ran out after %d of %d steps, so this model is not repeatable", progress.step, steps)
        return self._checkpoint(self.best["step"])

    def _checkpoint(self, step: int) -> Path:
        return self._folder / f"step-{step}"

    def _validate(self) -> None:
        """Through a model folder, so that what is scored is exactly what a run would load."""
        progress, before = self.progress, self.seconds
        shutil.rmtree(checkpoint := self._checkpoint(progress.step), ignore_errors=True)
        checkpoint.mkdir()
        self._export(checkpoint)
        self._card.write(checkpoint)
        scores = evaluate(load(checkpoint), self._validation, of_lines=self._of_lines, speck_px=_SPECK_PX)
        scores.gallery.picture().save(checkpoint / PICTURE_FILE, compress_level=1)
        progress.history.append({"step": progress.step, "merit": scores.merit, "scores": scores.figures()})
        self.say(f"validation at step {progress.step}: {summary(scores.figures())}")
        progress.validation_seconds = max(progress.validation_seconds, self.seconds - before)
        self.save()
