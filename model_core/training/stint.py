"""Steps against the clock, with enough left behind to resume."""

import json
import logging
import time
from dataclasses import asdict, dataclass, field
from math import inf
from pathlib import Path
from typing import Any, Protocol

from safetensors import SafetensorError

from model_core.errors import BadInput, BadModel
from model_core.tensors import read_note, read_tensors, write_tensors
from model_core.training.destination import STATE_FILE
from model_core.training.loop import Learner, pace, under

log = logging.getLogger(__name__)
_SAVE_SECONDS = 20
_WARM_UP_STEPS = 5


class Trainee(Protocol):
    learners: dict[str, Learner]

    def step(self, pace: float) -> float: ...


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


class Stint:
    def __init__(self, trainee: Trainee, folder: Path, budget: Budget) -> None:
        self._trainee, self._folder, self._budget = trainee, folder, budget
        self.progress = Progress.read(folder)
        self._started = budget.started - self.progress.seconds
        if (folder / STATE_FILE).exists():
            log.info("Resuming after %.1f min", self.progress.seconds / 60)
            state = read_tensors(folder / STATE_FILE)
            for name, learner in trainee.learners.items():
                learner.restore(under(name, state))

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def train_until(self, share: float, reserved_seconds: float = 0) -> bool:
        """Whether that share of the course was reached with some of the course, and of the time, still to go."""
        progress, steps = self.progress, self._budget.steps
        saved, losses = self.seconds, []
        step_seconds = 0.0 if progress.step else progress.validation_seconds  # A guess.
        end = 60 * self._budget.minutes - reserved_seconds
        while progress.share < share and (left := end - self.seconds) > 2 * step_seconds:
            before = self.seconds
            losses.append(self._trainee.step(pace(progress.step, progress.share, _WARM_UP_STEPS)))
            step_seconds, progress.step = self.seconds - before, progress.step + 1
            progress.share = (
                progress.step / steps if steps else progress.share + (1 - progress.share) * step_seconds / left
            )
            if self.seconds - saved > _SAVE_SECONDS:
                self.say(f"step {progress.step}{f' of {steps}' if steps else ''}, loss {sum(losses) / len(losses):.3f}")
                self.save()
                saved, losses = self.seconds, []
        if not progress.step:
            (self._folder / STATE_FILE).unlink(missing_ok=True)  # There is nothing to resume.
            raise BadInput(f"--minutes: getting ready took {self.seconds:.0f} s, and left no time. Give more.")
        return share <= progress.share < 1

    def save(self) -> None:
        learners = self._trainee.learners.items()
        state = {f"{name}/{key}": tensor for name, learner in learners for key, tensor in learner.state().items()}
        self.progress.seconds = self.seconds
        write_tensors(self._folder / STATE_FILE, state, note=json.dumps(asdict(self.progress)))

    def say(self, news: str) -> None:
        budget = f" of {self._budget.minutes:.3g}" if self._budget.minutes < inf else ""
        log.info("%.1f%s min, %s", self.seconds / 60, budget, news)
