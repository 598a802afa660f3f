"""MapSAM2's self-sorting memory bank (equations 2 to 4), with labelled tiles that never leave it."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import normalize

SLOTS, RECALLS = 6, 2
MIN_QUALITY = 0.7


def keys_of(coarse: Tensor) -> Tensor:
    """What tiles are compared by: the mean of their features."""
    return coarse.detach().float().mean(dim=(2, 3)).cpu()


def most_dissimilar(directions: Tensor, count: int) -> list[int]:
    """The `count` unit vectors with the highest total dissimilarity to the others, in their given order."""
    total = (1 - directions @ directions.T).sum(dim=1)
    return sorted(total.argsort(descending=True, stable=True)[:count].tolist())


class MemoryBank:
    """Entries are whatever the caller wants back. `seeds` stay; of the rest, the most diverse do."""

    def __init__(self, seed_keys: Tensor, seeds: list[Tensor]) -> None:
        # Tiles of one map are so alike that their cosines are all near 1, unless what they share is taken out.
        self._centre = seed_keys.mean(dim=0)
        self._directions, self.entries, self._seeds = self._direction(seed_keys), list(seeds), len(seeds)

    def offer(self, key: Tensor, entry: Tensor, quality: float) -> None:
        if quality > MIN_QUALITY:
            directions, entries = torch.cat([self._directions, self._direction(key[None])]), [*self.entries, entry]
            kept = [*range(self._seeds), *(self._seeds + n for n in most_dissimilar(directions[self._seeds :], SLOTS))]
            self._directions, self.entries = directions[kept], [entries[n] for n in kept]

    def recall(self, keys: Tensor, rng: Generator) -> list[Tensor]:
        """`RECALLS` stacks with an entry for each key, drawn with a chance in proportion to similarity."""
        chances = (self._direction(keys) @ self._directions.T).double().clamp(min=1e-6).numpy()
        # Sorting by chance over an exponential draw samples without replacement.
        drawn = np.argsort(rng.exponential(size=chances.shape) / chances, axis=1)[:, :RECALLS]
        return [torch.stack([self.entries[n] for n in column]) for column in drawn.T.tolist()]

    def _direction(self, keys: Tensor) -> Tensor:
        return normalize(keys - self._centre, dim=1)
