import json

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine

from benchmarks.alignment import MisplacedSeries
from model_core.synthetic.series import make_series
from pipeline.align.match import Matcher
from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.archive import read_archive
from pipeline.run.folder import RunFolder
from pipeline.run.units import record_of
from pipeline.scans.survey import Survey
from pipeline.synthetic_archive import CRS, NORTH, PIXEL_M, TRANSFORM, WEST, write_scan
from tests.pipeline.cubes import SHEET, difference, ingest, outcomes, write_bands


@pytest.fixture
def image(archive):
    return archive.editions[-1].image


def test_shifts_between_editions_are_measured_to_a_fraction_of_a_pixel(tmp_path, archive):
    archive.write(tmp_path)
    _, plan = ingest(tmp_path, [f"A1_{year}.tif,{year}" for year in archive.years])
    places = np.random.default_rng(0).uniform([WEST, NORTH - 640], [WEST + 640, NORTH], (20, 2))
    for placed, edition in zip(plan.placed.values(), archive.editions, strict=True):
        assert np.abs(plan.job.grid.to_pixels(placed.shift.at(places)) - edition.shift_xy).max() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_far_offsets_and_smooth_warps_are_undone_across_styles(tmp_path, seed):
    series = MisplacedSeries.draw(seed, 640, offset_m=220, warp_px=8, other_ground=seed > 0, editions=2)
    series.archive.write(tmp_path)
    ingest(tmp_path, [f"A1_{year}.tif,{year}" for year in series.archive.years])
    assert np.median(series.residuals_px(tmp_path / "c.csv", tmp_path / "out")) < 1.5


@pytest.mark.parametrize("metres", [(500, 0), (-350, 350), (0, -500)])
def test_a_sheet_500_m_off_at_another_scale_comes_home(tmp_path, metres):
    old, new = (edition.image for edition in make_series(3, 1024, 1024, buildings=150, editions=2))
    coarse = cv2.resize(old, (400, 400), interpolation=cv2.INTER_AREA)
    write_scan(tmp_path / "old.tif", coarse, Affine.translation(*metres) @ TRANSFORM @ Affine.scale(2.56))
    write_scan(tmp_path / "new.tif", new)
    cube, plan = ingest(tmp_path, ["old.tif,1900", "new.tif,1950"])
    assert np.abs(np.array(plan.placed[plan.job.sheets[0]].shift.metres) - metres).max() < 3 * PIXEL_M
    assert cube.read(1900, SHEET.moved(4, 4)).sheets.all()


def test_a_stretched_sheet_is_straightened_and_a_placed_one_never_moves(tmp_path, image):
    write_scan(tmp_path / "old.tif", image)
    write_scan(tmp_path / "new.tif", image, TRANSFORM @ Affine.translation(4, -9) @ Affine.scale(1.008))
    ingest(tmp_path, ["old.tif,1900"])
    cube, _ = ingest(tmp_path, ["old.tif,1900", "new.tif,1950"])
    assert np.array_equal(cube.read(1900, SHEET).pixels, image)
    assert difference(cube.read(1950, SHEET).pixels, image) < difference(np.roll(image, 1, 0), image) / 2


@pytest.mark.parametrize("seed", range(4))
def test_a_sheet_of_another_place_is_not_moved(tmp_path, image, seed):
    write_scan(tmp_path / "new.tif", image)
    write_scan(tmp_path / "old.tif", other := make_series(seed, 512, 512, buildings=60, editions=1)[0].image)
    cube, plan = ingest(tmp_path, ["old.tif,1900", "new.tif,1950"])
    assert outcomes(plan) == ["unmatched", "anchor"] and np.array_equal(cube.read(1900, SHEET).pixels, other)


def test_correcting_a_wrong_sheet_brings_the_others_into_the_frame(tmp_path, image):
    rows = [f"{year}.tif,{year}" for year in (1900, 1920, 1940)]
    for year, off in ((1900, 0), (1920, 3), (1940, 0)):
        write_scan(tmp_path / f"{year}.tif", np.rot90(image, year == 1940), TRANSFORM @ Affine.translation(off, 0))
    assert outcomes(ingest(tmp_path, rows)[1]) == ["adrift", "unmatched", "anchor"]
    write_scan(tmp_path / "1940.tif", image)
    cube, plan = ingest(tmp_path, rows)
    assert outcomes(plan) == ["aligned", "aligned", "anchor"]
    assert difference(cube.read(1920, SHEET).pixels, image) < 1


def test_a_blank_scan_does_not_set_the_frame(tmp_path, image):
    write_scan(tmp_path / "old.tif", image)
    write_scan(tmp_path / "new.tif", np.full_like(image, 240))
    assert outcomes(ingest(tmp_path, ["old.tif,1900", "new.tif,1950"])[1]) == ["anchor", "unmatched"]


def test_sheets_that_share_a_strip_and_do_not_match_are_not_compared(tmp_path, image):
    write_scan(tmp_path / "a.tif", image)
    write_scan(tmp_path / "beside.tif", np.rot90(image), TRANSFORM @ Affine.translation(390, 0))
    assert outcomes(ingest(tmp_path, ["a.tif,1900", "beside.tif,1905"])[1]) == ["unmatched", "anchor"]


def test_correcting_the_anchors_place_moves_the_others_with_it_for_good(tmp_path, image):
    write_scan(tmp_path / "old.tif", image)
    write_scan(tmp_path / "new.tif", image, TRANSFORM @ Affine.translation(90, 0))
    assert ingest(tmp_path, rows := ["old.tif,1900", "new.tif,1950"])[0].read(1900, SHEET).sheets.mean() < 0.9
    write_scan(tmp_path / "new.tif", image)
    for listed in (rows, rows[:1]):
        assert difference(ingest(tmp_path, listed)[0].read(1900, SHEET).pixels, image) < 1


def test_neighbours_and_scraps_need_no_match(tmp_path, image):
    write_scan(tmp_path / "a.tif", image)
    write_scan(tmp_path / "beside.tif", np.rot90(image), TRANSFORM @ Affine.translation(505, 0))
    bands = np.concatenate([image.transpose(2, 0, 1), np.zeros((1, 512, 512), np.uint8)])
    bands[3, 200:240, 200:240] = 255
    with write_bands(tmp_path / "scrap.tif", bands) as scan:
        scan.write(bands)
    placed = ingest(tmp_path, ["a.tif,1900", "beside.tif,1905", "scrap.tif,1950"])[1].placed
    assert placed[next(iter(placed))].shift.in_frame and max(own.shift.typical_m for own in placed.values()) < 1


def test_of_two_sheets_of_one_year_and_place_the_later_content_wins_and_the_other_is_aligned_to_it(tmp_path, image):
    write_scan(tmp_path / "a.tif", image // 2, TRANSFORM @ Affine.translation(30, 0))
    write_scan(tmp_path / "b.tif", image)
    cube, plan = ingest(tmp_path, ["a.tif,1900,1880", "b.tif,1900,1895"], "path,year,year_from")
    assert outcomes(plan) == ["aligned", "anchor"] and np.array_equal(cube.read(1900, SHEET).pixels, image)


def test_a_sheet_that_release_0_2_placed_stays_where_it_is(tmp_path, image):
    """There the older sheet set the frame, and the newer one was added later."""
    write_scan(tmp_path / "old.tif", image)
    write_scan(tmp_path / "new.tif", image, TRANSFORM @ Affine.translation(9, 0))
    old = ingest(tmp_path, ["old.tif,1900"])[1].job.sheets[0]
    (record,) = (tmp_path / "out/state/align").iterdir()
    stored = {name: value for name, value in json.loads(record.read_text()).items() if name not in ("survey", "frame")}
    record_of(RunFolder(tmp_path / "out"), "align", old.id, 0, versions={"align": 1}).write_json(stored)
    record.unlink()
    assert outcomes(ingest(tmp_path, ["old.tif,1900", "new.tif,1950"])[1]) == ["anchor", "aligned"]


def test_bent_control_points_are_followed(tmp_path, image):
    def bent(x, y):
        return x + 4e-5 * (y - 256) ** 2, y

    rows, columns = np.indices((512, 512), np.float32) + 0.5
    scan_pixels = cv2.remap(image, *(np.float32(v - 0.5) for v in bent(columns, rows)), cv2.INTER_CUBIC)
    lattice = [(x, y) for x in (0, 256, 512) for y in (0, 256, 512)]
    points = [rasterio.control.GroundControlPoint(y, x, *(TRANSFORM @ bent(x, y))) for x, y in lattice]
    with write_bands(tmp_path / "a.tif", bands := scan_pixels.transpose(2, 0, 1), transform=None, gcps=points) as scan:
        scan.write(bands)
    stored = ingest(tmp_path, ["a.tif,1900"])[0].read(1900, SHEET).pixels
    assert difference(stored, image) < difference(np.roll(image, 1, 1), image) / 2.5


def test_a_sheet_that_is_stated_to_be_aligned_is_compared_as_it_lies(tmp_path, image):
    write_scan(tmp_path / "old.tif", np.rot90(image))
    write_scan(tmp_path / "new.tif", image)
    write_scan(tmp_path / "newer.tif", image, TRANSFORM @ Affine.translation(9, 0))

    def placed(*rows):
        return outcomes(ingest(tmp_path, rows, "path,year,aligned", tmp_path / "".join(rows))[1])

    assert placed("old.tif,1900,Yes", "new.tif,1950,no") == ["stated", "anchor"]
    assert placed("old.tif,1900,", "new.tif,1950,yes") == ["unmatched", "stated"]
    assert placed("new.tif,1950,yes", "newer.tif,1960,") == ["stated", "aligned"]


def test_a_plan_whose_blocks_are_each_a_little_off_is_aligned_and_another_town_is_not(tmp_path):
    def plan(name, town, jitter_px):
        """Yellow houses, each block of which is drawn a little elsewhere."""
        houses, moves = np.random.default_rng(town), np.random.default_rng(1)
        scan = np.full((1400, 1400, 3), 235, np.uint8)
        for block in np.ndindex(10, 10):
            corner = np.multiply(block, 140) + moves.integers(-jitter_px, jitter_px + 1, 2) + 3 * jitter_px
            for at in corner + houses.integers(0, 120, (4, 2)):
                for colour, thickness in (((230, 215, 90), -1), ((40, 40, 40), 1)):
                    cv2.rectangle(scan, at.tolist(), (at + 24).tolist(), colour, thickness)
        write_scan(tmp_path / name, scan)
        (tmp_path / "c.csv").write_text(f"path,year\n{name},1900")
        return PlacedSheet(read_archive(tmp_path / "c.csv").sheets[0], CRS, Survey(zoom=0.6))

    new = plan("new.tif", 0, 0)
    shift = Matcher(plan("old.tif", 0, 8), [new]).measure()
    assert np.abs(np.median(shift.metres, axis=(0, 1)) / PIXEL_M - (24, -24)).max() < 4
    assert Matcher(plan("other.tif", 5, 8), [new]).measure() is None
