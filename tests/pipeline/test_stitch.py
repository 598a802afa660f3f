from itertools import product

import geopandas as gpd
import pandas as pd
import pytest
from shapely import box

from pipeline.stitch.dating import YEARS, date_buildings
from pipeline.stitch.identity import assign_ids, updated_ledger
from pipeline.stitch.seams import join_seams

STATES = {"P": "present", "a": "absent", "?": "unknown"}


def observed(*histories):
    rows = [
        {"building": number, "year": 1900 + 10 * n, "year_from": 1900 + 10 * n, "state": STATES[letter]}
        for number, history in enumerate(histories)
        for n, letter in enumerate(history)
    ]
    return pd.DataFrame(rows).assign(geometry=box(0, 0, 1, 1), confidence=1.0, reason=None)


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
    rows = [{"track": n, "chunk": n, "geometry": shape} for n, shape in enumerate(shapes)]
    return pd.DataFrame(rows).assign(
        year=1900, state="present", score=1.0, confidence=1.0, sheet_id="a", reason=None, partial=partial
    )


def test_a_building_seen_by_four_chunks_comes_out_once_and_its_neighbour_stays_apart():
    joined = join_seams(tracks(*[box(0, 0, 10, 10)] * 4, box(8, 0, 20, 10)), pixel_m=1)
    assert [shape.area for shape in joined["geometry"]] == [100, 120]


def test_parts_of_a_long_building_join_through_a_chain_of_chunks():
    joined = join_seams(tracks(box(0, 0, 300, 10), box(560, 0, 900, 10), box(280, 0, 580, 10), partial=True), pixel_m=1)
    assert [shape.bounds for shape in joined["geometry"]] == [(0, 0, 900, 10)]


def test_a_mask_that_ran_along_a_street_is_no_building():
    joined = join_seams(tracks(box(0, 0, 600, 7), box(590, 0, 597, 500), box(0, 50, 400, 60), partial=True), pixel_m=1)
    assert [shape.bounds for shape in joined["geometry"]] == [(0, 50, 400, 60)]


def test_ids_carry_over_and_are_never_given_to_another_building():
    def run(ledger, *places):
        buildings = gpd.GeoDataFrame(
            {"first_seen": [year for _, year in places]}, geometry=[box(x, 0, x + 10, 10) for x, _ in places]
        )
        buildings["last_seen"] = buildings["first_seen"]
        buildings["building_id"] = assign_ids(
            buildings, buildings.assign(building=buildings.index, year=buildings["first_seen"]), ledger
        )
        return buildings["building_id"].tolist(), updated_ledger(buildings, ledger)

    first, ledger = run(None, (0, 1900), (50, 1900))
    second, ledger = run(ledger, (100, 1900), (1, 1900), (50, 1950))
    third, _ = run(ledger, (50, 1900), (200, 1900))
    assert (first, second, third) == ([1, 2], [3, 1, 4], [2, 5])
