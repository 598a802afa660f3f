"""Batches of examples, which for a GPU are made by every core of the processor."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

_MOST_WORKERS = 15  # Each holds its own maps, up to 2 GB of them.
Example = Sequence[Any]  # Arrays and NumPy scalars.


def batches(examples: Iterator[Example], size: int, rng: Generator, device: torch.device) -> Iterator[list[Tensor]]:
    """`examples` is endless and draws on `rng`. Each worker goes on with a copy of both, seeded anew."""
    supply = _Supply(examples, size, rng)
    if not (workers := worker_count(device)):
        yield from supply
        return
    loader = DataLoader(
        supply,
        batch_size=None,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork",
        generator=torch.Generator().manual_seed(int(rng.integers(2**62))),
    )
    for batch in loader:
        yield [part.to(device, non_blocking=True) for part in batch]


def worker_count(device: torch.device) -> int:
    """None where the processor has the network to train as well."""
    return 0 if device.type == "cpu" else min(len(os.sched_getaffinity(0)) - 1, _MOST_WORKERS)


class _Supply(IterableDataset):
    def __init__(self, examples: Iterator[Example], size: int, rng: Generator) -> None:
        self._examples, self._size, self._rng = examples, size, rng

    def __iter__(self) -> Iterator[list[Tensor]]:
        if worker := get_worker_info():
            self._rng.bit_generator.state = np.random.default_rng(worker.seed).bit_generator.state
            cv2.setNumThreads(0)
        while True:
            yield [torch.from_numpy(np.stack(part)) for part in zip(*islice(self._examples, self._size), strict=True)]
