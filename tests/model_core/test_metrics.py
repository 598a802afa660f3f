import numpy as np

from model_core.metrics import Tally, instance_tallies, line_tally, pixel_tally, tally


def series(*stays):
    """Each stay is an id, a first and a last edition, a column and a width."""
    labels = np.zeros((4, 10, 100), np.int32)
    for identity, first, last, x, width in stays:
        labels[first : last + 1, :, x : x + width] = identity
    return labels


def test_iou_runs_over_space_and_time():
    truth = series((1, 0, 3, 0, 10), (2, 0, 3, 20, 10), (3, 0, 3, 40, 10))
    found = series((9, 0, 3, 1, 10), (8, 1, 3, 20, 10), (7, 2, 3, 40, 10), (6, 0, 0, 60, 10))
    assert tally(found, truth) == Tally(matched=2, predicted=4, true=3, dated=1)


def test_specks_count_neither_for_nor_against():
    truth = series((1, 0, 0, 0, 1), (2, 0, 0, 10, 1), (3, 0, 0, 20, 2))
    found = series((1, 0, 0, 0, 1), (2, 0, 0, 30, 1), (3, 0, 0, 40, 2))
    assert tally(found, truth, speck_px=20) == Tally(matched=0, predicted=1, true=1)


def test_nothing_against_nothing_is_an_empty_tally():
    assert tally(series(), series()) == Tally()


def test_centre_lines_agree_whatever_their_width_but_not_beyond_five_pixels():
    def road(row, width):
        return (np.abs(np.indices((1, 60, 200))[1] - row) <= width // 2).astype(np.uint8)

    assert line_tally(road(34, 3), road(30, 9)).f1 > 0.95
    assert line_tally(road(39, 3), road(30, 3)).f1 == 0
    assert line_tally(road(30, 3) * 0, road(30, 3)).f1 == 0
    assert pixel_tally(road(30, 3), road(30, 9)).iou == 1 / 3


def test_loose_instances_match_one_to_one():
    true, predicted = np.zeros((2, 1, 10, 60), np.int32)
    true[..., :10], true[..., 20:30], true[..., 40:50] = 1, 2, 3
    predicted[..., :3], predicted[..., 5:8], predicted[0, :2, 20] = 1, 2, 5  # Two pieces of one, and 2% of another.
    assert instance_tallies(predicted, true) == {0.1: Tally(1, 3, 3), 0.01: Tally(2, 3, 3)}
