"""Scans with no georeferencing, whose corners the catalogue or a sheet index gives."""

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from PIL import Image

from pipeline.catalogue import headers
from pipeline.catalogue.archive import read_archive
from pipeline.grid import LON_LAT
from pipeline.sources.folder import list_folder
from pipeline.synthetic_archive import CRS, NORTH, WEST
from tests.pipeline.cubes import SHEET, difference, ingest

BOX = WEST, NORTH - 640, WEST + 640, NORTH
HEADER, ROW = "path,year,crs,west,south,east,north", f"a.png,1900,{CRS},{','.join(map(str, BOX))}"
SQUARE = np.array([(0, 0), (512, 0), (512, 512), (0, 512)], float)


def save(path, image, frames=(SQUARE,), degrees=0):
    """The map with these frames drawn on it, on a larger sheet. Returns where the first frame's corners come to lie."""
    turn = cv2.getRotationMatrix2D((256, 256), degrees, 1) + [[0, 0, 90], [0, 0, 110]]
    scan = cv2.warpAffine(image, turn, (700, 760), None, cv2.INTER_CUBIC, borderValue=(250, 245, 220))
    drawn = [cv2.transform(frame[None] - 0.5, turn)[0] for frame in frames]
    cv2.polylines(scan, [np.int32(np.rint(own * 16)) for own in drawn], True, (30, 30, 30), 1, cv2.LINE_AA, 4)
    Image.fromarray(scan).save(path)
    return drawn and drawn[0] + 0.5


def read(folder, row=ROW, header=HEADER, known=None):
    (folder / "c.csv").write_text(f"{header}\n{row}")
    return read_archive(folder / "c.csv", known)


@pytest.fixture
def image(archive):
    return archive.editions[-1].image


@pytest.mark.parametrize("degrees", [0, 1.3, -5])
def test_the_inner_line_of_a_double_frame_places_a_scan_that_lies_askew(tmp_path, image, degrees):
    corners = save(tmp_path / "a.png", image, (SQUARE, (SQUARE - 256) * 1.06 + 256), degrees)
    (sheet,) = read(tmp_path).sheets
    assert np.abs(sheet.placement.to_pixels(SQUARE * (1.25, -1.25) + (WEST, NORTH)) - corners).max() < 0.7


def test_its_pixels_reach_the_cube_in_their_place(tmp_path, image):
    save(tmp_path / "a.png", image, degrees=2)
    stored = ingest(tmp_path, [ROW], HEADER)[0].read(1900, SHEET).pixels
    assert difference(stored, image) < difference(np.roll(image, 1, 0), image) / 2


def test_converging_meridians_are_followed(tmp_path, image):
    """A degree of longitude at 60° north is half as long as one of latitude, and 3% shorter a degree further on."""
    corners = save(tmp_path / "a.png", image, [SQUARE + [(4, 0), (-4, 0), (4, 0), (-4, 0)]])
    outline = shapely.segmentize(shapely.box(9, 59.5, 11, 60.5), 0.1)
    (sheet,) = read(tmp_path, f'a.png,1900,"{outline.wkt}",{LON_LAT}', "path,year,neatline,neatline_crs").sheets
    placed = sheet.placement.to_pixels(np.array([(9, 60.5), (11, 60.5), (11, 59.5), (9, 59.5)]))
    assert np.abs(placed - corners).max() < 0.7


@pytest.mark.parametrize(
    ("frames", "row", "cause"),
    [
        ([], ROW, "no frame of four drawn lines"),
        ([SQUARE], ROW.replace(str(BOX[2]), str(WEST + 700)), "times as wide as high"),
        ([SQUARE], ROW.replace(CRS, LON_LAT), "nowhere on Earth"),
        ([SQUARE], ROW.replace(CRS, ""), "has no CRS"),
        ([SQUARE], "a.png,1900", "Give its corners and CRS"),
    ],
)
def test_a_scan_with_no_sure_neatline_is_refused_by_name(tmp_path, image, frames, row, cause):
    save(tmp_path / "a.png", image, frames)
    (problem,) = read(tmp_path, row).problems
    assert "a.png" in str(problem) and cause in str(problem)


def test_it_is_searched_again_only_when_its_corners_change(tmp_path, image, monkeypatch):
    save(tmp_path / "a.png", image)
    first = read(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(headers, "read_placement")
        assert read(tmp_path, known=first.headers.entries).sheets[0].id == first.sheets[0].id
    moved = read(tmp_path, f"a.png,1900,{CRS},{','.join(str(e + 640) for e in BOX)}", known=first.headers.entries)
    assert moved.sheets[0].placement.transform.c == pytest.approx(first.sheets[0].placement.transform.c + 640, abs=0.1)


def test_a_sheet_index_gives_the_corners_by_the_sheets_name(tmp_path, image):
    for name in ("Bern West_1900.png", "Thun_1900.png"):
        save(tmp_path / name, image)
    outlines = [shapely.box(*np.add(BOX, 640)), shapely.box(*BOX)]
    index = gpd.GeoDataFrame({"name": ["Bern", "Bern West"], "year": 1900}, geometry=outlines, crs=CRS)
    index.to_file(tmp_path / "index.gpkg")
    listing = list_folder(tmp_path, index_file=tmp_path / "index.gpkg")
    assert [(entry.sheet, entry.neatline.bounds) for entry in listing.entries] == [("Bern West", BOX)]
    assert "Thun_1900.png: the scan is not georeferenced" in listing.failures[0]
