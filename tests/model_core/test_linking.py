"""The shipped linker, on maps that are made by hand and with instances that are given to it."""

import cv2
import numpy as np
import pytest
import torch

from model_core.footprint import Footprint
from model_core.frame import Frame
from model_core.linking.asking import load_linker
from model_core.linking.choice import chosen
from model_core.linking.legibility import Legibility
from model_core.linking.sweep import Sweep
from model_core.linking.windows import Reading
from model_core.model import decoded
from model_core.reading.ground import Ground
from model_core.reading.instances import Instance
from model_core.synthetic.world.redrawing import make_redrawn_series

LEFT, RIGHT, BOTH = (60, 60, 14, 12), (82, 60, 14, 12), (60, 60, 36, 12)
NEIGHBOURS = [(40, 84, 12, 9), (66, 86, 9, 9), (100, 84, 14, 10), (72, 36, 10, 12)]


@pytest.fixture(scope="module")
def linker():
    return load_linker(torch.device("cpu"))


def instance(x, y, width, height, score=0.95):
    logits = np.full((height, width), 8, np.float32)
    return Instance(Footprint.of(logits > 0, logits, x, y), score, partial=False)


def linked(linker, inked, read=None):
    """Boxes by edition. Returns each building's boxes by edition."""
    frames = []
    for boxes in inked:
        image = np.full((192, 192, 3), 235, np.uint8)
        for x, y, width, height in boxes:
            image[y : y + height, x : x + width] = 35
        frames.append(Frame(cv2.GaussianBlur(image, (0, 0), 0.6)))
    legibility = Legibility(frames, dict.fromkeys(frames, Ground(np.zeros((5, 24, 24), np.float32), 0, 0, 1)), 1)
    readings = [Reading(n, frames[n], [instance(*box) for box in own], 1) for n, own in enumerate(read or inked)]
    buildings = decoded(chosen(Sweep(linker, readings, legibility).tracks()))
    return [{edition: footprint.box for edition, footprint in own.footprints.items()} for own in buildings]


def lives(linker, inked, read=None):
    """The editions of each building but the neighbours, which are added."""
    inked, read = ([[*own, *NEIGHBOURS] for own in boxes] for boxes in (inked, read or inked))
    return sorted(sorted(own) for own in linked(linker, inked, read) if 50 < own[min(own)][1] < 70)


@pytest.mark.parametrize("seed", range(6))
def test_a_redrawn_village_is_linked_though_no_house_overlaps_its_old_place(linker, seed):
    rng = np.random.default_rng(seed)
    places = np.mgrid[45:150:26, 45:150:26].reshape(2, -1).T + rng.uniform(-7, 7, (25, 2))
    moved = places + 11 * np.array([np.cos(seed), np.sin(seed)]) + rng.normal(0, 0.7, places.shape)
    older, newer = ([(*corner, 8, 8) for corner in own.round().astype(int).tolist()] for own in (places, moved))
    pairs = {tuple(own[e][:2] if e in own else None for e in (0, 1)) for own in linked(linker, [older, newer])}
    assert len(pairs & {(a[:2], b[:2]) for a, b in zip(older, newer, strict=True)}) >= 23


def test_among_houses_that_stayed_a_new_one_near_a_demolished_one_is_another(linker):
    assert lives(linker, [[LEFT], [RIGHT]]) == [[0], [1]]


@pytest.mark.parametrize("order", [1, -1])
def test_a_house_that_the_reader_missed_is_found_by_its_memory(linker, order):
    assert lives(linker, [[LEFT], [LEFT]], [[LEFT], []][::order]) == [[0, 1]]


@pytest.mark.parametrize("order", [1, -1])
def test_two_houses_that_one_edition_reads_as_one_stay_two(linker, order):
    close = (76, 60, 14, 12)
    read = [[LEFT, close], [LEFT, close], [(60, 60, 30, 12, 0.85)]][::order]
    assert lives(linker, [[LEFT, close]] * 3, read) == [[0, 1, 2]] * 2


def test_a_real_merge_ends_both_houses(linker):
    assert lives(linker, [[LEFT, RIGHT], [BOTH]]) == [[0], [0], [1]]


@pytest.mark.parametrize("seed", range(3))
def test_a_redrawn_series_draws_no_building_that_it_leaves_out_and_names_true_parents(seed):
    series = make_redrawn_series(np.random.default_rng(seed), 256, 3)
    assert all(edition.labels.any() for edition in series)
    for before, edition in zip(series, series[1:], strict=False):
        assert not np.isin(edition.labels, [*edition.left_out, *(parent for parent, _ in edition.descents)]).any()
        assert not np.isin(before.labels, [child for _, child in edition.descents]).any()
