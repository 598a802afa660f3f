"""The optimisation loop that every network here shares."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

log = logging.getLogger(__name__)
_CHECKPOINT_STEPS = 200


@dataclass(frozen=True, kw_only=True)
class Course:
    steps: int
    checkpoint: Callable[[], None]
    rate: float = 1.0  # Scales the learning rates, for a network that is already trained.


def fit(
    loss_of_next_batch: Callable[[], torch.Tensor],
    optimisers: Sequence[Optimizer],
    course: Course,
) -> None:
    """Train for a number of steps: a short warm-up, a plateau, then a linear decay to nothing."""
    steps = course.steps

    def pace(step: int) -> float:
        return course.rate * min((step + 1) / min(60, steps / 10), 1, (steps - step) / (0.6 * steps))

    schedules = [LambdaLR(optimiser, pace) for optimiser in optimisers]
    weights = [weight for optimiser in optimisers for group in optimiser.param_groups for weight in group["params"]]
    started, losses = time.monotonic(), []
    for step in range(1, steps + 1):
        loss = loss_of_next_batch()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        losses.append(loss.item())
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            course.checkpoint()
            minutes_left = (time.monotonic() - started) / step * (steps - step) / 60
            log.info("step %d of %d, loss %.3f, %.1f min left", step, steps, sum(losses) / len(losses), minutes_left)
            losses.clear()
