"""Misreadings that the ink must correct, given as the tracker might make them."""

import numpy as np
import pytest

from model_core.confidence import TRACKER_WEIGHTS
from model_core.evidence import Evidence
from model_core.footprint import Footprint
from model_core.frame import Frame
from model_core.reading.ground import Ground
from model_core.tracks import Track
from model_core.verdicts import weighed

LEFT, RIGHT, BOTH = np.s_[60:72, 40:54], np.s_[60:72, 62:76], np.s_[60:72, 40:76]


def painted(places, inside, outside, shape=(128, 128)):
    pixels = np.full(shape, outside)
    for place in places:
        pixels[place] = inside
    return pixels


def track(sightings, presence=10):
    """By edition: the place that was read, and the detector's score."""
    footprints = {e: Footprint.largest_in(painted([at], 8.0, -8.0), 0, 0) for e, (at, _) in sightings.items()}
    detected = {edition: score for edition, (_, score) in sightings.items()}
    return Track(footprints, dict.fromkeys(sightings, 1.0), detected, dict.fromkeys(sightings, presence))


def areas(tracks, *inked):
    frames = [Frame(painted(places, 30, 240, (128, 128, 3)).astype(np.uint8)) for places in inked]
    grounds = dict.fromkeys(frames, Ground(np.zeros((5, 16, 16), np.float32), 0, 0, 1))
    tracks = weighed(tracks, Evidence(frames, grounds, 1), TRACKER_WEIGHTS)
    return [{edition: footprint.area for edition, footprint in own.footprints.items()} for own in tracks]


@pytest.mark.parametrize(
    ("score", "expected"), [(0.95, [{0: 432, 1: 432}]), (0.6, [{0: 168, 1: 168}, {0: 168, 1: 168}])]
)
def test_the_same_ink_is_read_in_the_same_way_by_the_surer_reading(score, expected):
    tracks = [track({0: (BOTH, score), 1: (LEFT, 0.9)}), track({1: (RIGHT, 0.7)})]
    assert areas(tracks, [BOTH], [BOTH]) == expected


@pytest.mark.parametrize("gap", [4, 8])
def test_a_real_split_stays_however_little_ink_it_takes(gap):
    right = np.s_[60:72, 54 + gap : 76]
    tracks = [track({0: (BOTH, 0.95), 1: (LEFT, 0.9)}), track({1: (right, 0.7)})]
    assert areas(tracks, [BOTH], [LEFT, right]) == [{0: 432, 1: 168}, {1: 12 * (22 - gap)}]


@pytest.mark.parametrize(("older", "editions"), [([np.s_[65:67, :]], {1}), ([LEFT], {0, 1})])
def test_a_doubtful_sighting_that_the_detector_does_not_share_needs_the_ink(older, editions):
    (found,) = areas([track({0: (LEFT, 0.1), 1: (LEFT, 0.9)}, presence=4)], older, [LEFT])
    assert set(found) == editions
