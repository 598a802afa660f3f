import numpy as np
import pytest

from model_core.footprint import Footprint
from model_core.sam.proposals import Detection, Glimpse, ProposalBook


def block(x, y, width=10, height=10, logit=6):
    return Glimpse(Footprint.largest_in(np.ones((height, width), np.float32), x, y), logit)


def book(*editions):
    return ProposalBook([[Detection(box, 0.9) for box in boxes] for boxes in editions])


def test_a_second_prompt_on_a_tracked_building_adds_nothing():
    tracks = book([], [])
    tracks.enter(1, 0.9, {1: block(0, 0), 0: block(0, 0)}, partial=False)
    assert tracks.enter(0, 0.9, {0: block(1, 1), 1: block(1, 1)}, partial=False) is None
    assert [sorted(track.footprints) for track in tracks.proposals] == [[0, 1]]


def test_a_doubtful_sighting_counts_only_where_the_detector_agrees():
    tracks = book([], [(0, 0, 10, 10)], [])
    track = tracks.enter(2, 0.9, {2: block(0, 0), 1: block(0, 0, logit=0.5), 0: block(0, 0, logit=0.5)}, partial=False)
    assert sorted(track.footprints) == [1, 2]


def test_a_building_that_the_tracker_lost_and_the_detector_found_stays_one_building():
    tracks = book([], [])
    tracks.enter(1, 0.9, {1: block(0, 0), 0: block(0, 0, logit=-9)}, partial=False)
    tracks.enter(0, 0.9, {0: block(1, 0), 1: block(0, 0)}, partial=False)
    assert [sorted(track.footprints) for track in tracks.proposals] == [[0, 1]]


def test_a_hut_on_the_site_of_a_later_hall_is_a_building_of_its_own():
    tracks = book([], [])
    tracks.enter(1, 0.9, {1: block(0, 0, 40), 0: block(0, 0, logit=-9)}, partial=False)
    tracks.enter(0, 0.9, {0: block(0, 0), 1: block(0, 0, 40)}, partial=False)
    assert [sorted(track.footprints) for track in tracks.proposals] == [[1], [0]]


def test_parts_of_a_long_building_are_joined_even_when_the_middle_comes_last():
    tracks = book([])
    for x in (0, 160, 80):
        tracks.enter(0, 0.9, {0: block(x, 0, 100)}, partial=True)
    (track,) = tracks.proposals
    assert (track.footprints[0].box, track.footprints[0].area) == ((0, 0, 260, 10), 2600)


@pytest.mark.parametrize(("shown", "kept"), [("PPaP", [0, 1, 3]), ("PaaP", [3]), ("PPaaPP", [4, 5])])
def test_a_track_bridges_one_missed_edition_but_not_two(shown, kept):
    sightings = {n: block(0, 0, logit=9 if letter == "P" else -9) for n, letter in enumerate(shown)}
    assert sorted(book(*[[]] * len(shown)).enter(len(shown) - 1, 0.9, sightings, partial=False).footprints) == kept


def test_two_houses_that_merge_end_and_the_whole_is_a_new_building():
    tracks = book([], [])
    tracks.enter(1, 0.9, {1: block(0, 0, 30), 0: block(0, 0)}, partial=False)
    tracks.enter(0, 0.9, {0: block(20, 0), 1: block(0, 0, 30)}, partial=False)
    lives = [{edition: footprint.area for edition, footprint in track.footprints.items()} for track in tracks.proposals]
    assert lives == [{1: 300}, {0: 100}, {0: 100}]


def test_a_sure_detection_of_a_whole_overrules_the_memory_of_its_two_parts():
    whole = Detection((0, 0, 30, 10), 0.9)
    tracks = ProposalBook([[whole], []])
    for x, width in ((0, 14), (20, 10)):
        tracks.enter(1, 0.9, {1: block(x, 0, width), 0: block(x, 0, width)}, partial=False)
    assert tracks.disputes(0, whole)
    tracks.correct(0, whole, block(0, 0, 30))
    lives = [{edition: footprint.area for edition, footprint in track.footprints.items()} for track in tracks.proposals]
    assert lives == [{0: 300, 1: 140}, {1: 100}] and not tracks.disputes(0, whole)
