import numpy as np
import pytest
import torch

from model_core.layers.bank import SLOTS, MemoryBank, most_dissimilar

SEED_KEYS = torch.tensor([[1.0, 0, 0], [-1.0, 0, 0]])


def bank():
    return MemoryBank(SEED_KEYS, [torch.tensor(-1), torch.tensor(-2)])


@pytest.mark.parametrize("seed", range(5))
def test_the_kept_entries_are_the_top_k_by_total_dissimilarity(seed):
    vectors = np.random.default_rng(seed).normal(size=(7, 5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    totals = [sum(1 - a @ b for j, b in enumerate(vectors) if j != i) for i, a in enumerate(vectors)]
    assert most_dissimilar(torch.from_numpy(vectors), 4) == sorted(np.argsort(totals)[-4:])


def test_a_doubtful_tile_is_not_remembered():
    (own := bank()).offer(torch.tensor([0, 1.0, 0]), torch.tensor(5), quality=0.5)
    assert own.entries == [-1, -2]


def test_seeds_and_the_odd_tile_outlast_a_flood_of_like_tiles():
    (own := bank()).offer(torch.tensor([0, 0, 1.0]), torch.tensor(99), quality=0.9)
    for number in range(30):
        own.offer(torch.tensor([0, 1.0, 0]), torch.tensor(number), quality=0.9)
    assert own.entries[:3] == [-1, -2, 99] and len(own.entries) == 2 + SLOTS


def test_recall_is_in_proportion_to_similarity_and_never_the_same_entry_twice():
    (own := bank()).offer(torch.tensor([0, 1.0, 0]), torch.tensor(7), quality=0.9)
    first, second = own.recall(torch.tensor([[3.0, 1, 0]] * 4000), np.random.default_rng(0))
    assert (first == -1).float().mean() == pytest.approx(0.75, abs=0.03)
    assert (first != second).all() and -2 not in first
