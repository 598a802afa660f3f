"""Where a process's time, memory and multiplications go, by the functions that it is in. Linux only."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from torch import nn

from benchmarks.command import memory
from model_core.device import fastest_precision


class Stopwatch:
    """A part that runs within another is not counted for that one too."""

    def __init__(self) -> None:
        self.seconds, self.operations, self.peak_bytes = Counter[str](), Counter[str](), dict[str, int]()
        self._open: list[str] = []
        self._since = time.monotonic()
        nn.modules.module.register_module_forward_hook(self._count)

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        if is_outermost := not self._open:
            Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        self._lap()
        self._open.append(name)
        yield
        self._lap()
        self._open.pop()
        if is_outermost:
            self.peak_bytes[name] = memory(psutil.Process(), "VmHWM")

    def watch(self, owner: object, function: str, name: str) -> None:
        real: Callable = getattr(owner, function)

        def timed(*arguments: object, **named: object) -> object:
            with self.part(name):
                return real(*arguments, **named)

        setattr(owner, function, timed)

    def _lap(self) -> None:
        before, self._since = self._since, time.monotonic()
        if self._open:
            self.seconds[self._open[-1]] += self._since - before

    def _count(self, layer: nn.Module, _: object, output: torch.Tensor) -> None:
        if self._open and isinstance(layer, nn.Conv2d | nn.Linear):
            self.operations[self._open[-1]] += 2 * output.numel() * layer.weight.numel() // len(layer.weight)


def matrix_operations_a_second() -> float:
    """The best of some products of large matrices, in the precision that the models use."""
    with fastest_precision(torch.device("cpu")):
        square, times = torch.ones(1536, 1536) @ torch.ones(1536, 1536), []
        for _ in range(8):
            started = time.monotonic()
            square @ square
            times.append(time.monotonic() - started)
    return 2 * len(square) ** 3 / min(times)
