"""What is not drawn is not taken for not there. Whole runs with the real model."""

from dataclasses import replace

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine

from model_core.synthetic.hazards import veiled
from model_core.synthetic.series import make_series
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import TRANSFORM, write_scan
from pipeline.tables.query import query
from tests.conftest import legible

HOUSE = np.s_[186:198, 182:202]
PLACE = shapely.Point(TRANSFORM @ (192, 192))


@pytest.fixture(scope="module")
def bare():
    """A map with an open field in its middle, which a track crosses."""
    (edition,) = make_series(4, 384, 384, buildings=20, editions=1, family="plain", restyle=legible)
    edition.image[150:234, 150:234], edition.labels[150:234, 150:234] = edition.style.paper, 0
    edition.image[[212, 213, 219, 220], 150:234] = 40
    return edition


@pytest.fixture(scope="module")
def built(bare):
    image, labels = bare.image.copy(), bare.labels.copy()
    image[HOUSE], labels[HOUSE] = 30, 99
    return replace(bare, image=image, labels=labels)


def run(folder, *scans):
    """Each scan is an image, or an image, its transform and its scale. They are ten years apart from 1900."""
    rows = []
    for number, scan in enumerate(scans):
        image, transform, scale = scan if isinstance(scan, tuple) else (scan, TRANSFORM, 25000)
        write_scan(folder / f"{number}.tif", image, transform)
        rows.append(f"{number}.tif,{1900 + 10 * number},{scale}")
    (folder / "c.csv").write_text("\n".join(["path,year,scale", *rows]))
    run_serially(folder / "c.csv", folder / "out")
    return query(folder / "out"), gpd.read_parquet(folder / "out/observations")


def history(buildings, observations):
    """The house, and for each year its state or the reason why that is unknown."""
    (house,) = buildings[buildings.intersects(PLACE.buffer(5))].itertuples()
    own = observations[observations["building_id"] == house.building_id]
    return house, own["reason"].fillna(own["state"]).tolist()


def test_bare_ground_is_absence_and_a_confident_single_sighting_is_a_building(tmp_path, bare, built):
    house, states = history(*run(tmp_path, bare.image, built.image, bare.image))
    assert states == ["absent", "present", "absent"] and (house.built_after, house.gone_by) == (1900, 1920)


@pytest.mark.parametrize("kind", ["tint", "lettering", "damage"])
def test_a_veil_demolishes_nothing(tmp_path, built, kind):
    hidden = veiled(np.random.default_rng(5), built, kind, np.array([192.0, 192.0]))
    buildings, observations = run(tmp_path, built.image, hidden.image)
    assert history(buildings, observations)[1] == ["present", kind] and buildings["gone_by"].isna().all()


def test_the_faintest_pink_screen_is_tint(tmp_path, bare, built):
    screened = bare.image.copy()
    screened[120:270, 120:270] = screened[120:270, 120:270] * np.array([1, 0.96, 0.98])
    assert history(*run(tmp_path, built.image, screened))[1] == ["present", "tint"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_hole_in_the_colour_of_the_paper_dates_nothing(tmp_path, built, order):
    holed = cv2.rectangle(built.image.copy(), (130, 130), (254, 254), built.style.paper, -1)
    assert history(*run(tmp_path, *[built.image, holed][::order]))[1] == ["present", "damage"][::order]


def test_one_missed_edition_is_no_demolition_but_two_are(tmp_path, bare, built):
    house, states = history(*run(tmp_path, built.image, bare.image, built.image))
    assert (states, house.flags) == (["present", "missed", "present"], "gap")
    buildings, _ = run(tmp_path, built.image, bare.image, bare.image, built.image)
    assert sorted(buildings.loc[buildings.intersects(PLACE), "first_seen"]) == [1900, 1930]


def test_a_building_outlasts_any_number_of_editions_that_hide_it(tmp_path, built):
    hidden = veiled(np.random.default_rng(5), built, "tint", np.array([192.0, 192.0])).image
    assert history(*run(tmp_path, built.image, hidden, hidden, built.image))[1] == [
        "present",
        "tint",
        "tint",
        "present",
    ]


def test_an_edition_too_coarse_for_a_building_does_not_date_it(tmp_path, bare, built):
    coarse = cv2.resize(bare.image, (128, 128), interpolation=cv2.INTER_AREA), TRANSFORM @ Affine.scale(3), 75000
    assert history(*run(tmp_path, coarse, built.image))[1] == ["coarse", "present"]


@pytest.mark.parametrize("wrong", range(3))
def test_a_sheet_that_does_not_lock_on_builds_and_demolishes_nothing(tmp_path, built, wrong):
    other = make_series(9, 384, 384, buildings=40, editions=1, restyle=legible)[0].image
    buildings, observations = run(tmp_path, *(other if n == wrong else built.image for n in range(3)))
    assert buildings[["built_after", "gone_by"]].isna().all(axis=None) and set(buildings["flags"]) == {"unaligned"}
    assert observations.loc[observations["year"] == 1900 + 10 * wrong, "reason"].tolist() == ["unaligned"] * len(
        buildings
    )
    assert len(buildings) < 1.2 * len(np.unique(built.labels))


@pytest.mark.parametrize("cut", [186, 192])
def test_a_building_across_the_border_of_sheets_of_different_years_is_one_and_whole(tmp_path, bare, built, cut):
    halves = [
        half
        for image in (bare.image, built.image)
        for half in (image[:, :cut], (image[:, cut:], TRANSFORM @ Affine.translation(cut, 0), 25000))
    ]
    house, _ = history(*run(tmp_path, *halves))
    assert house.geometry.area == pytest.approx(12 * 20 * 1.25**2, rel=0.15)
    assert house.built_after == 1910 and house.last_seen == 1930
