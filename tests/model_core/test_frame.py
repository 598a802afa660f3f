import numpy as np
import pytest

from model_core.frame import Frame


@pytest.mark.parametrize("zoom", [1, 2, 3.33, 0.62])
def test_a_square_is_the_same_from_any_frame_that_holds_it(zoom):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 255, (300, 300, 3), np.uint8)
    for _ in range(20):
        left, top = rng.integers(0, 60, 2)
        whole, part = Frame(pixels, (-1000, 5000), zoom), Frame(pixels[top:, left:], (left - 1000, top + 5000), zoom)
        x, y = ((rng.integers(80, 150, 2) + [-1000, 5000]) * zoom).astype(int)
        assert np.array_equal(whole.sample(x, y, 36, zoom), part.sample(x, y, 36, zoom))


def test_enlarging_keeps_a_mark_in_its_place():
    pixels = np.full((40, 40, 3), 255, np.uint8)
    pixels[10:14, 20:26] = 0
    rows, columns = np.nonzero(Frame(pixels).sample(0, 0, 120, 3)[..., 0] < 128)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (30, 41, 60, 77)


@pytest.mark.parametrize(("x", "y", "ink"), [(-5, -5, 25), (5, 5, 25), (-50, 0, 0), (0, 50, 0)])
def test_beyond_the_pixels_is_blank_paper(x, y, ink):
    assert (Frame(np.zeros((10, 10, 3), np.uint8)).sample(x, y, 10, 1)[..., 0] == 0).sum() == ink
