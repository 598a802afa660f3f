import numpy as np
import pytest

from model_core.synthetic.series import make_series
from tests.conftest import legible


def test_a_seed_always_gives_the_same_series():
    first, again, other = (make_series(seed, 200, 160, buildings=10, editions=2)[0] for seed in (1, 1, 2))
    assert first.image.shape == (160, 200, 3)
    assert np.array_equal(first.image, again.image) and np.array_equal(first.labels, again.labels)
    assert not np.array_equal(first.labels, other.labels)


@pytest.mark.parametrize("seed", range(4))
def test_labels_lie_on_the_ink_once_the_stated_shift_is_undone(seed):
    for edition in make_series(seed, 256, 256, buildings=25, editions=2, max_shift_px=5, restyle=legible):
        image = np.roll(edition.image, -np.rint(edition.shift_xy[::-1]).astype(int), axis=(0, 1))
        assert (image[edition.labels > 0].max(axis=1) < 160).mean() > 0.85


def test_buildings_come_and_go_but_never_come_back(archive):
    ids = range(1, max(edition.labels.max() for edition in archive.editions) + 1)
    lives = {"".join(str(int((edition.labels == n).any())) for edition in archive.editions) for n in ids}
    assert {"1111", "0011", "1100"} <= lives
    assert not any("0" in life.strip("0") for life in lives)
