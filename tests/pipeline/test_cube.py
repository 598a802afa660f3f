import numpy as np
import pytest
import xarray
from affine import Affine
from pyproj import CRS
from rasterio.control import GroundControlPoint
from rasterio.warp import Resampling, calculate_default_transform, reproject

from pipeline.grid import Region
from pipeline.synthetic_archive import NORTH, TRANSFORM, WEST, write_scan
from tests.pipeline.cubes import LEFT, SHEET, TOP, difference, ingest, write_bands


@pytest.fixture
def image(archive):
    return archive.editions[-1].image


def test_a_sheet_on_the_grid_is_stored_exactly_and_opens_georeferenced_in_xarray(tmp_path, image):
    write_scan(tmp_path / "a.tif", image)
    ingest(tmp_path, ["a.tif,1900"])
    cube = xarray.open_zarr(tmp_path / "out/cube.zarr")
    sheet = cube.sel(year=1900, x=slice(WEST, WEST + 640), y=slice(NORTH, NORTH - 640))
    assert np.array_equal(sheet["pixels"].transpose("y", "x", "band"), image)
    assert (sheet["sheet"] == 1).all() and int((cube["sheet"] > 0).sum()) == 512 * 512
    assert CRS.from_cf(cube["spatial_ref"].attrs).to_epsg() == 2056


@pytest.mark.parametrize("form", ["quarter turn", "south up", "turned 20°", "degrees", "finer", "control points"])
def test_any_georeferencing_lands_in_the_same_place(tmp_path, image, form):
    bands, crs = image.transpose(2, 0, 1), "EPSG:4326" if form == "degrees" else "EPSG:2056"
    transform, width, height = {
        "quarter turn": (TRANSFORM @ Affine(0, 1, 0, -1, 0, 512), 512, 512),
        "south up": (TRANSFORM @ Affine(1, 0, 0, 0, -1, 512), 512, 512),
        "turned 20°": (TRANSFORM @ Affine.rotation(20, (256, 256)) @ Affine.translation(-100, -100), 720, 720),
        "degrees": calculate_default_transform("EPSG:2056", crs, 700, 700, WEST, NORTH - 640, WEST + 640, NORTH),
        "finer": (TRANSFORM @ Affine.scale(1 / 3), 1536, 1536),
        "control points": (TRANSFORM, 512, 512),
    }[form]
    warped = np.zeros((3, height, width), np.uint8)
    reproject(bands, warped, TRANSFORM, None, None, "EPSG:2056", None, transform, crs, resampling=Resampling.cubic)
    points = [GroundControlPoint(row, column, *(TRANSFORM @ (column, row))) for row in (0, 512) for column in (0, 512)]
    placed = {"transform": None, "gcps": points} if form == "control points" else {"transform": transform}
    with write_bands(tmp_path / "a.tif", warped, crs=crs, **placed) as scan:
        scan.write(warped)
    stored = ingest(tmp_path, ["a.tif,1900"])[0].read(1900, SHEET).pixels
    assert difference(stored, image) < difference(np.roll(image, 1, 0), image) / 2.5


@pytest.mark.parametrize(
    "form", ["grey", "palette", "16-bit", "float", "rgba", "black as no data", "white is 0", "10-bit"]
)
def test_any_band_layout_gives_the_same_pixels(tmp_path, image, form):
    grey = image[None, ..., 1].copy()
    grey[:, 100:115, 100:120], grey[:, :60, :60] = 0, 255
    bands = {
        "palette": 255 - grey,
        "white is 0": 255 - grey,
        "10-bit": np.where(grey == 255, 65535, np.rint(grey * (1023 / 255))).astype(np.uint16),
        "16-bit": grey.astype(np.uint16).repeat(3, 0) * 257,
        "float": grey.astype(np.float32) / 255,
        "rgba": np.concatenate([grey, grey, grey, np.full_like(grey, 255)]),
    }.get(form, grey)
    options = {"black as no data": {"nodata": 0}, "white is 0": {"photometric": "miniswhite"}}.get(form, {})
    with write_bands(tmp_path / "a.tif", bands, **options) as scan:
        scan.write(bands)
        if form == "palette":
            scan.write_colormap(1, {255 - value: (value,) * 3 for value in range(256)})
    layer = ingest(tmp_path, ["a.tif,1900"])[0].read(1900, SHEET)
    assert np.array_equal(layer.pixels, grey.repeat(3, 0).transpose(1, 2, 0)) and layer.sheets.all()


def test_the_collar_and_transparent_ground_are_not_covered(tmp_path, image):
    bands = np.concatenate([image.transpose(2, 0, 1), np.full((1, 512, 512), 255, np.uint8)])
    bands[3, 300:] = 0
    with write_bands(tmp_path / "a.tif", bands) as scan:
        scan.write(bands)
    row = f"a.tif,1900,{WEST + 50},{NORTH - 600},{WEST + 500},{NORTH - 25}"
    layer = ingest(tmp_path, [row], "path,year,west,south,east,north")[0].read(1900, SHEET)
    expected = np.zeros((512, 512), bool)
    expected[20:300, 40:400] = True
    assert np.array_equal(layer.sheets > 0, expected) and (layer.pixels[~expected] == 255).all()


@pytest.mark.parametrize(("scales", "switch"), [(("", ""), 250), (("25000", "50000"), 300), (("50000", "25000"), 200)])
def test_where_sheets_overlap_the_larger_scale_wins_and_then_the_deeper(tmp_path, image, scales, switch):
    write_scan(tmp_path / "a.tif", image[:, :300])
    write_scan(tmp_path / "b.tif", image[:, 200:], TRANSFORM @ Affine.translation(200, 0))
    cube, _ = ingest(tmp_path, [f"a.tif,1900,{scales[0]}", f"b.tif,1900,{scales[1]}"], "path,year,scale")
    assert cube.read(1900, SHEET).sheets[256].tolist() == [1] * switch + [2] * (512 - switch)
    assert np.array_equal(cube.read(1900, SHEET).pixels, image)


def test_the_cube_keeps_its_chunks_as_the_archive_grows_and_drops_a_removed_sheet(tmp_path, image):
    far = Region(LEFT - 40_000, TOP - 30_000, LEFT - 39_488, TOP - 29_488)
    write_scan(tmp_path / "a.tif", image)
    write_scan(tmp_path / "far.tif", image[::-1], TRANSFORM @ Affine.translation(-40_000, -30_000))
    write_scan(tmp_path / "twin.tif", image[::-1], TRANSFORM @ Affine.translation(-40_000, -30_000))
    before = {
        unit.record.path: unit.record.path.stat().st_mtime_ns
        for unit in ingest(tmp_path, ["a.tif,1900"])[1].ingest_units
    }
    cube, _ = ingest(tmp_path, ["a.tif,1900", "far.tif,1850", "twin.tif,1900"])
    assert cube.years == [1850, 1900] and before == {record: record.stat().st_mtime_ns for record in before}
    assert np.array_equal(cube.read(1900, SHEET).pixels, image) and not cube.read(1850, SHEET).sheets.any()
    assert np.array_equal(cube.read(1900, far).pixels, image[::-1])
    assert len([path for path in (tmp_path / "out/cube.zarr/pixels").rglob("[0-9]*") if path.is_file()]) <= 9
    assert not ingest(tmp_path, ["a.tif,1900", "far.tif,1850"])[0].read(1900, far).sheets.any()
