import numpy as np
import pytest
from scipy.ndimage import label

from model_core.examples import Example, Labelled
from model_core.scale import Scale
from model_core.training import pseudo
from model_core.training.scenes import Scenes

PAPER, INK = (220, 200, 160), (170, 30, 30)


def village():
    """Pairs of red houses, 4 px apart, on brown paper."""
    labels = np.zeros((336, 336), np.int32)
    for number in range(32):
        y, x = 40 + number // 8 * 70, 40 + number % 8 // 2 * 70 + number % 2 * 16
        labels[y : y + 12, x : x + 12] = number + 1
    return Labelled(np.where(labels[..., None], INK, PAPER).astype(np.uint8), labels)


@pytest.fixture
def changes(monkeypatch):
    monkeypatch.setattr(pseudo, "_reissued", lambda rng, scene, moved: scene)
    stamps = pseudo.stamps_of(village(), np.ones((336, 336), bool))
    return [pseudo.pseudo_series(np.random.default_rng(seed), village(), stamps, 2) for seed in range(12)]


def test_buildings_are_printed_in_the_sheets_ink_and_erased_with_its_paper(changes):
    for before, after in changes:
        new, gone = (after.labels > 0) & (before.labels == 0), (before.labels > 0) & (after.labels == 0)
        assert np.abs(np.median(after.image[new], axis=0) - INK).max() < 12
        assert np.abs(after.image[gone] - np.array(PAPER)).mean() < 2


def test_every_change_occurs_with_the_papers_identities(changes):
    seen = set()
    for before, after in changes:
        for identity in np.union1d(before.labels, after.labels)[1:]:
            was, now = before.labels == identity, after.labels == identity
            if not was.any():
                assert not before.labels[now].any()
                seen.add("appearance")
            elif not now.any():
                seen.add("disappearance")
            elif label(was)[1] == 2:
                assert now[was].all() and label(now, np.ones((3, 3)))[1] == 1
                seen.add("merge")
            elif now.sum() > was.sum():
                assert now[was].all() and label(now, np.ones((3, 3)))[1] == 1
                seen.add("shape change")
    assert seen == {"appearance", "disappearance", "merge", "shape change"}


def test_a_shift_of_up_to_five_pixels_moves_image_and_labels_together():
    shifts = []
    for seed in range(8):
        first, scene = pseudo.pseudo_series(np.random.default_rng(seed), village(), [], 2)
        inked = scene.image[..., 1] < scene.image[..., 1][scene.labels > 0].mean() + 50
        assert (inked & (scene.labels > 0)).sum() / (inked | (scene.labels > 0)).sum() > 0.8
        kept = np.unique(scene.labels)[1]
        shifts += list(np.argwhere(scene.labels == kept).min(axis=0) - np.argwhere(first.labels == kept).min(axis=0))
    assert 2 <= np.abs(shifts).max() <= 5


def test_a_building_on_unlabelled_ground_is_never_shown_as_background():
    scene, known = village(), np.indices((1, 336, 336))[2] < 160
    labels = scene.labels[None] * known
    example = Example(name="a", place="a", images=scene.image[None], labels=labels, known=known, scales=(Scale(),))
    scenes = Scenes([example], Scale(), np.random.default_rng(0))
    for _ in range(20):
        (seen,) = scenes.single()
        assert ((seen.image[..., 1] < 70) & (seen.labels == 0)).sum() <= 0.1 * (seen.labels > 0).sum()
