import cv2
import numpy as np
import pytest
import shapely

from pipeline.run.forecast import forecast
from pipeline.run.settings import Settings
from pipeline.scans.collar import find_neatline
from pipeline.scans.fill import outline_without_fill
from pipeline.synthetic_archive import PIXEL_M, write_scan
from tests.pipeline.cubes import SHEET, ingest

SHEETS = shapely.box(100, 20, 400, 200) | shapely.box(0, 288, 512, 800)


def mosaic(image, colour):
    """A small sheet above a large one, with a gap that looks like the moat of a collar."""
    scan = np.full((800, 512, 3), colour, np.uint8)
    scan[20:200, 100:400], scan[288:] = image[:180, :300], image
    return scan


@pytest.fixture
def image(archive):
    return (archive.editions[-1].image * 0.95).astype(np.uint8)


@pytest.mark.parametrize("colour", [255, 0, 128, (255, 0, 255)])
def test_fill_of_any_usual_colour_is_found_through_compression(image, colour):
    scan = cv2.imdecode(cv2.imencode(".jpg", mosaic(image, colour))[1], cv2.IMREAD_COLOR)
    assert (outline_without_fill(scan, 1) ^ SHEETS).area < 0.05 * SHEETS.area


def test_blank_paper_a_sea_and_a_black_block_are_no_fill(image):
    bleached = np.where(image.min(axis=2, keepdims=True) > 150, 255, image).astype(np.uint8)
    blocks, with_block = np.full_like(image, 255), bleached.copy()
    blocks[100:300, 100:300] = with_block[:100, :100] = with_block[300:320, 300:400] = 0
    for scan in (mosaic(bleached, 255), mosaic(image, (170, 210, 240)), blocks, with_block, np.zeros_like(image)):
        assert outline_without_fill(scan, 1) is None


def test_a_mosaic_keeps_all_its_sheets_and_its_fill_is_not_mapped(image, tmp_path):
    assert find_neatline(scan := mosaic(image, 255)) is not None
    write_scan(tmp_path / "a.tif", scan)
    cube, plan = ingest(tmp_path, ["a.tif,1900"])
    rows, columns = np.indices((800, 512)) + 0.5
    covered = cube.read(1900, SHEET | SHEET.moved(0, 288)).sheets > 0
    assert np.mean(covered != shapely.contains_xy(SHEETS, columns, rows)) < 0.005
    assert max(plan.placed[plan.job.sheets[0]].survey.paper) < 250
    (year,) = forecast(tmp_path / "c.csv", Settings())["years"]
    assert year["km2"] == pytest.approx(SHEETS.area * PIXEL_M**2 / 1e6, abs=0.01)
