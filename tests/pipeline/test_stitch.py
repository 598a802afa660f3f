from itertools import product

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from shapely import box

from pipeline.stitch.dating import EVENT_CONFIDENCES, YEARS, date_buildings
from pipeline.stitch.identity import Claims, best_claims, settled_ids
from pipeline.stitch.seams import join_seams
from tests.pipeline.measurements import measured

STATES = {"P": "present", "a": "absent", "?": "unknown"}


def observed(*histories):
    rows = [
        {"building": number, "year": 1900 + 10 * n, "year_from": 1900 + 10 * n, "state": STATES[letter]}
        for number, history in enumerate(histories)
        for n, letter in enumerate(history)
    ]
    plain = {"sheet": "a", "confidence": 0.9, "certainty": 0.5, "reason": None, "extended": False, "displaced": False}
    return pd.DataFrame(rows).assign(geometry=box(0, 0, 1, 1), **plain)


def dates(row):
    return tuple(None if pd.isna(row[column]) else row[column] for column in YEARS)


@pytest.mark.parametrize(
    ("history", "expected", "flags"),
    [
        ("P", (None, 1900, 1900, None), ""),
        ("aaPPaa", (1910, 1920, 1930, 1940), ""),
        ("a?P?a", (1900, 1920, 1920, 1940), ""),
        ("?P?", (None, 1910, 1910, None), ""),
        ("PaP", (None, 1900, 1920, None), "gap"),
    ],
)
def test_only_absence_bounds_an_interval(history, expected, flags):
    row = date_buildings(observed(history)).iloc[0]
    assert (dates(row), row["flags"]) == (expected, flags)


@pytest.mark.parametrize(
    ("history", "fate", "confidences"),
    [("aP", "standing", [0.45, None]), ("Pa?", "demolished", [None, 0.45]), ("P?", "unknown", [None, None])],
)
def test_an_event_has_a_confidence_and_a_building_a_fate(history, fate, confidences):
    row = date_buildings(observed(history)).iloc[0]
    assert row["fate"] == fate
    assert [None if pd.isna(own) else round(float(own), 2) for own in row[EVENT_CONFIDENCES]] == confidences


def test_every_history_gets_ordered_dates_that_its_editions_bear_out():
    histories = ["".join(letters) for letters in product("Pa?", repeat=5) if "P" in letters]
    for number, row in date_buildings(observed(*histories)).iterrows():
        years = [(year - 1900) // 10 for year in dates(row) if year]
        shown = "".join(histories[number][n] for n in years)
        assert years == sorted(years) and shown in ("PP", "aPP", "PPa", "aPPa")
        assert histories[number][years[0] : years[-1] + 1].count("P") == histories[number].count("P")


def test_a_partly_revised_sheet_proves_absence_only_at_its_first_year():
    assert dates(date_buildings(observed("aP").assign(year_from=[1885, 1910])).iloc[0])[:2] == (1885, 1910)
    gone = date_buildings(observed("Pa", "Pa").assign(year_from=[1900, 1905, 1900, 1895]))
    assert [(dates(row)[3], row["flags"]) for _, row in gone.iterrows()] == [(1905, ""), (None, "")]


def test_buildings_on_a_sheet_that_is_not_aligned_are_flagged():
    observations = observed("?P", "?P").assign(reason=["unaligned", None, "tint", None])
    assert date_buildings(observations)["flags"].tolist() == ["unaligned", ""]


def tracks(*shapes, partial=False):
    rows = [measured("P", shape, track=n, chunk=n) for n, shape in enumerate(shapes)]
    return pd.DataFrame(rows).assign(year=1900, state="present", sheet_id="a", partial=partial)


def test_a_building_seen_by_four_chunks_comes_out_once_and_its_neighbour_stays_apart():
    joined = join_seams(tracks(*[box(0, 0, 10, 10)] * 4, box(8, 0, 20, 10)), pixel_m=1)
    assert [shape.area for shape in joined["geometry"]] == [100, 120]


def test_parts_of_a_long_building_join_through_a_chain_of_chunks():
    joined = join_seams(tracks(box(0, 0, 300, 10), box(560, 0, 900, 10), box(280, 0, 580, 10), partial=True), pixel_m=1)
    assert [shape.bounds for shape in joined["geometry"]] == [(0, 0, 900, 10)]


def test_a_mask_that_ran_along_a_street_is_no_building():
    joined = join_seams(tracks(box(0, 0, 600, 7), box(590, 0, 597, 500), box(0, 50, 400, 60), partial=True), pixel_m=1)
    assert [shape.bounds for shape in joined["geometry"]] == [(0, 50, 400, 60)]


@pytest.mark.parametrize(
    ("shift", "history", "kept"),
    [(1, {1900: "present"}, True), (6, {1900: "present"}, False), (0, {1900: "absent", 1950: "present"}, False)]
    + [(0, {1901: "present"}, True), (3, {1901: "present"}, False)],
)
def test_an_id_goes_to_the_same_outline_in_its_years_or_in_a_corrected_year(shift, history, kept):
    ledger = gpd.GeoDataFrame({"building_id": [7], "first_seen": 1900, "last_seen": 1900}, geometry=[box(0, 0, 10, 10)])
    seen = pd.DataFrame(history.items(), columns=["year", "state"])
    seen = seen.assign(building=0, sheet="a", geometry=box(shift, 0, shift + 10, 10))
    assert best_claims(seen, ledger)["building_id"].tolist() == [7] * kept


def test_an_id_that_two_places_claim_goes_to_the_better_and_new_ones_are_above_all_ever_given():
    places = [Claims(np.array([3, 0, 5]), np.array([1.5, 0, 2])), Claims(np.array([3, 5]), np.array([1.9, 1.5]))]
    assert [ids.tolist() for ids in settled_ids(places, highest=9)] == [[10, 11, 5], [3, 12]]
