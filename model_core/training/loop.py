"""The optimisation step that every network here shares, and a plain loop around it."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from model_core.training.muon import MuSGD

log = logging.getLogger(__name__)
_CHECKPOINT_STEPS = 200


class Learner:
    """A network, the loss of its next batch, and its optimisers."""

    def __init__(self, network: nn.Module, loss: Callable[[], Tensor], optimisers: Sequence[Optimizer]) -> None:
        self._network, self._loss, self._optimisers = network, loss, optimisers
        self._rates = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]

    def step(self, pace: float) -> float:
        """`pace` scales the learning rates."""
        for group, rate in self._rates:
            group["lr"] = rate * pace
        loss = self._loss()
        loss.backward()
        weights = [weight for group, _ in self._rates for weight in group["params"]]
        if nn.utils.clip_grad_norm_(weights, 1.0, foreach=True).isfinite():
            for optimiser in self._optimisers:
                optimiser.step()
        self._network.zero_grad()
        return loss.item()

    def weights(self) -> dict[str, Tensor]:
        """What training changes: the parameters that are not frozen, and the running statistics beside them."""
        tuned = {name for name, weight in self._network.named_parameters() if weight.requires_grad}
        owners, state = {name.rpartition(".")[0] for name in tuned}, self._network.state_dict()
        tuned |= {name for name, _ in self._network.named_buffers() if name.rpartition(".")[0] in owners}
        return {name: tensor for name, tensor in state.items() if name in tuned}

    def state(self) -> dict[str, Tensor]:
        """The weights and the optimisers' moments, flat, so that safetensors can hold them."""
        state = {f"weights/{name}": tensor for name, tensor in self.weights().items()}
        for number, optimiser in enumerate(self._optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                state |= {f"{number}/{index}/{name}": tensor for name, tensor in moments.items()}
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        self._network.load_state_dict(under("weights", state), strict=False)
        for number, optimiser in enumerate(self._optimisers):
            own = under(str(number), state)
            moments = {int(index): under(index, own) for index in {name.partition("/")[0] for name in own}}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
            for weight, held in optimiser.state.items():  # A fused step takes them to be laid out as their weight is.
                held |= {name: torch.empty_like(weight).copy_(m) for name, m in held.items() if m.ndim > 1}
        groups = (group for optimiser in self._optimisers for group in optimiser.param_groups)
        self._rates = [(group, rate) for group, (_, rate) in zip(groups, self._rates, strict=True)]


def under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.partition("/")[2]: tensor for name, tensor in state.items() if name.startswith(f"{prefix}/")}


def pace(step: int, progress: float, warm_up_steps: float) -> float:
    """A short warm-up, a plateau, then a linear decay to nothing as `progress` reaches 1."""
    return min((step + 1) / warm_up_steps, 1, (1 - progress) / 0.6)


def muon_and_adam(weights: Sequence[Tensor], muon_rate: float, adam_rate: float) -> list[Optimizer]:
    """Orthogonalised updates suit full convolutions; depthwise filters, output layers and gains get Adam."""
    matrices = [w for w in weights if w.ndim == 4 and min(w.shape[:2]) > 1]
    others = [w for w in weights if w.ndim != 4 or min(w.shape[:2]) == 1]
    return [
        MuSGD(matrices, muon_rate, momentum=0.95, nesterov=True, weight_decay=0.01, use_muon=True, muon=1.0, sgd=0.1),
        torch.optim.AdamW(others, lr=adam_rate, weight_decay=0, fused=True),
    ]


@dataclass(frozen=True, kw_only=True)
class Course:
    steps: int
    checkpoint: Callable[[], None]
    rate: float = 1.0  # Scales the learning rates, for a network that is already trained.


def fit(learner: Learner, course: Course) -> None:
    steps, started, losses = course.steps, time.monotonic(), []
    for step in range(1, steps + 1):
        losses.append(learner.step(course.rate * pace(step - 1, (step - 1) / steps, min(60, steps / 10))))
        if step % _CHECKPOINT_STEPS == 0 or step == steps:
            course.checkpoint()
            minutes_left = (time.monotonic() - started) / step * (steps - step) / 60
            log.info("step %d of %d, loss %.3f, %.1f min left", step, steps, sum(losses) / len(losses), minutes_left)
            losses.clear()
