import cv2
import numpy as np
import pytest
import shapely
from affine import Affine

from model_core.synthetic.series import make_series
from pipeline.grid import LON_LAT, reprojected
from pipeline.run.serial import run_serially
from pipeline.scans.collar import find_neatline
from pipeline.synthetic_archive import CRS, NORTH, TRANSFORM, WEST, write_scan
from pipeline.tables.query import query
from tests.pipeline.cubes import SHEET, ingest

LEFT, TOP = 70, 90


def with_collar(edition, kind="frame"):
    """A title above, and a legend of houses on the right."""
    (height, width), paper = edition.labels.shape, (255, 255, 255) if kind == "white" else edition.style.paper
    scan = cv2.copyMakeBorder(edition.image, TOP, 60, LEFT, 170, cv2.BORDER_CONSTANT, value=paper)
    for gap in {"frame": (1, 2), "double": (1, 2, 13, 14, 15, 16)}.get(kind, ()):
        cv2.rectangle(scan, (LEFT - gap, TOP - gap), (LEFT + width + gap - 1, TOP + height + gap - 1), (30, 30, 30))
    cv2.putText(scan, "SHEET 12", (200, 50), cv2.FONT_HERSHEY_DUPLEX, 1.2, (20, 20, 20), 2)
    for y in range(TOP + 20, TOP + height, 40):
        cv2.rectangle(scan, (LEFT + width + 40, y), (LEFT + width + 56, y + 11), (20, 20, 20), -1)
        cv2.putText(scan, "House", (LEFT + width + 70, y + 11), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (20, 20, 20))
    return scan


@pytest.fixture(scope="module")
def maps():
    return [make_series(seed, 640, 640, buildings=60, editions=1)[0] for seed in range(200, 206)]


@pytest.mark.parametrize(("kind", "degrees"), [("frame", 0), ("double", 0), ("white", 0), ("bare", 0), ("frame", 4)])
def test_the_neatline_is_found(maps, kind, degrees):
    turn = cv2.getRotationMatrix2D((440, 400), degrees, 1)
    corners = cv2.transform(np.array([[(0, 0), (640, 0), (640, 640), (0, 640)]], float) + (LEFT, TOP), turn)[0]
    for edition in maps:
        scan = cv2.warpAffine(with_collar(edition, kind), turn, (880, 790), borderMode=cv2.BORDER_REPLICATE)
        assert np.abs(find_neatline(scan) - corners).max() < 6


def test_a_frame_is_found_with_a_corner_torn_off(maps):
    scan = cv2.fillPoly(with_collar(maps[0]), [np.array([(0, 0), (340, 0), (0, 340)])], (255, 255, 255))
    assert np.abs(find_neatline(scan)[0] - (LEFT, TOP)).max() < 6


def test_a_scan_with_no_clear_collar_is_kept_whole(maps):
    rows = np.full((600, 600, 3), 240, np.uint8)
    for y, x in np.ndindex(12, 12):
        rows[20 + 48 * y :, 20 + 48 * x :][:12, :16] = 30
    beyond_a_road = rows.copy()
    beyond_a_road[150:153] = beyond_a_road[150:, 100::200] = 30
    for image in (rows, beyond_a_road, np.full_like(rows, 240), *(edition.image for edition in maps)):
        gridded = image.copy()
        gridded[60::160], gridded[:, 60::160] = 30, 30
        assert find_neatline(image) is None and find_neatline(gridded) is None


def test_a_legend_yields_no_building_and_hides_no_neighbour(archive, tmp_path):
    edition = archive.editions[-1]
    write_scan(tmp_path / "a.tif", with_collar(edition), TRANSFORM @ Affine.translation(-LEFT, -TOP))
    write_scan(tmp_path / "b.tif", edition.image[:256], TRANSFORM @ Affine.translation(512, 0))
    cube, _ = ingest(tmp_path, ["a.tif,1900,25000", "b.tif,1900,25000"], "path,year,scale")
    beside = cube.read(1900, SHEET.moved(512, 0))
    assert np.array_equal(beside.pixels[:256, 2:], edition.image[:256, 2:]) and not beside.sheets[260:, 3:].any()
    run_serially(tmp_path / "c.csv", tmp_path / "out")
    buildings = query(tmp_path / "out")
    assert len(buildings) > 40 and not buildings.intersects(shapely.box(WEST + 650, 0, WEST + 999, NORTH - 330)).any()


@pytest.mark.parametrize("crs", ["", "pixels", LON_LAT])
def test_a_neatline_may_be_a_polygon_in_any_crs(archive, tmp_path, crs):
    write_scan(tmp_path / "a.tif", archive.editions[-1].image)
    pixels = shapely.Polygon([(40, 20), (400, 20), (40, 380)])
    ground = shapely.affinity.affine_transform(pixels, TRANSFORM.to_shapely())
    stated = {"": ground, "pixels": pixels, LON_LAT: reprojected(ground, CRS, LON_LAT)}[crs]
    cube, _ = ingest(tmp_path, [f'a.tif,1900,"{stated.wkt}",{crs}'], "path,year,neatline,neatline_crs")
    rows, columns = np.indices((512, 512)) + 0.5
    assert np.count_nonzero((cube.read(1900, SHEET).sheets > 0) != shapely.contains_xy(pixels, columns, rows)) <= 360
