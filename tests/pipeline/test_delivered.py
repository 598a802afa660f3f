"""Scans and catalogues as archives deliver them, and as users then rename them."""

import shutil
import unicodedata
from datetime import date
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyproj
import pytest
import rasterio.shutil
from affine import Affine
from openpyxl import Workbook
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, TextStringObject

from model_core.errors import BadInput
from pipeline.catalogue.archive import read_archive
from pipeline.catalogue.rows import read_rows
from pipeline.grid import LON_LAT, transformer
from pipeline.scans.pixels import scan_pixels
from pipeline.scans.placement import read_placement
from pipeline.sources.folder import list_folder
from pipeline.synthetic_archive import CRS, TRANSFORM, write_scan
from tests.pipeline.cubes import SHEET, difference, ingest, outcomes
from tests.pipeline.test_formats import serving


@pytest.fixture
def image(archive):
    return archive.editions[-1].image


@pytest.fixture
def delivered(tmp_path, image):
    """One scan in each form."""
    write_scan(tmp_path / "a.tif", image)
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "geo.pdf", "PDF", dpi=300, tiled=True)
    Image.fromarray(image).save(tmp_path / "b.png", compress_level=1)
    (tmp_path / "b.pgw").write_text("\n".join(map(str, (TRANSFORM @ Affine.translation(0.5, 0.5)).to_shapely())))
    (tmp_path / "b.prj").write_text(pyproj.CRS(CRS).to_wkt("WKT1_ESRI"))
    held = {"one": ["a.tif"], "world": ["b.png", "b.pgw", "b.prj"], "pdf": ["geo.pdf"], "two": ["a.tif", "geo.pdf"]}
    for name, files in held.items():
        with ZipFile(tmp_path / f"{name}.zip", "w", ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("__MACOSX/maps/._a.tif", "")
            for file in files:
                archive.write(tmp_path / file, f"maps/{file}")
    return tmp_path


def check_is_the_scan(location, image):
    placement = read_placement(location, None)
    assert pyproj.CRS(placement.crs) == CRS and placement.transform.almost_equals(TRANSFORM, 0.01)
    assert np.array_equal(scan_pixels(location, "").overview(1)[0], image)


def test_each_form_gives_the_same_pixels_in_the_same_place(delivered, image):
    for name in ("geo.pdf", "b.png", "one.zip", "world.zip", "pdf.zip", "two.zip/maps/a.tif"):
        check_is_the_scan(str(delivered / name), image)
    assert np.array_equal(ingest(delivered, ["two.zip/maps/geo.pdf,1900"])[0].read(1900, SHEET).pixels, image)


def test_a_pdf_whose_size_is_no_round_number_is_not_blurred(tmp_path):
    write_scan(tmp_path / "a.tif", noise := np.random.default_rng(0).integers(0, 255, (2983, 168, 3), np.uint8))
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "a.pdf", "PDF", dpi=150, tiled=True, write_userunit=False)
    check_is_the_scan(str(tmp_path / "a.pdf"), noise)


def test_they_are_read_from_the_web_too(delivered, image):
    with serving(delivered) as host:
        for name in ("geo.pdf", "b.png", "two.zip/maps/a.tif?token=SECRET"):
            check_is_the_scan(f"http://{host}/{name}", image)
        with pytest.raises(BadInput, match="gone.zip: cannot be read .its server answers 404"):
            read_placement(f"http://{host}/gone.zip?token=SECRET", None)


def test_what_is_unclear_or_cut_short_is_named(delivered):
    for name in ("geo.pdf", "one.zip"):
        (delivered / name).write_bytes((delivered / name).read_bytes()[:50_000])
    (delivered / "b.prj").write_text("No idea")
    causes = {"geo.pdf": "damaged PDF", "one.zip": "not a zip", "two.zip": "holds maps/a.tif, maps/geo", "b.png": "prj"}
    for name, cause in causes.items():
        with pytest.raises(BadInput, match=f"{name}: .*{cause}"):
            read_placement(str(delivered / name), None)


def test_a_folder_lists_them_once_each_and_passes_over_documents(delivered, image):
    shutil.copy(delivered / "one.zip", delivered / "a.zip")
    Image.fromarray(image).save(delivered / "readme.pdf")
    listing = list_folder(delivered, year=1900)
    names = "a.tif b.png geo.pdf one.zip pdf.zip two.zip/maps/a.tif two.zip/maps/geo.pdf world.zip".split()
    assert [entry.scan for entry in listing.entries] == [delivered / name for name in names] and not listing.failures


def as_pdf(value):
    if isinstance(value, dict):
        return DictionaryObject({NameObject(f"/{key}"): as_pdf(own) for key, own in value.items()})
    return ArrayObject(map(as_pdf, value)) if isinstance(value, list) else TextStringObject(str(value))


@pytest.mark.parametrize("turn", [0, 90])
def test_a_geopdf_in_terragos_encoding_is_placed_by_its_main_map(tmp_path, image, turn):
    Image.fromarray(image).save(tmp_path / "plain.pdf", resolution=144)
    projection = {"ProjectionType": "PH", "Datum": "NAS-C", "CentralMeridian": "122 30 0.0W", "OriginLatitude": 37.75}
    main = {"Description": "Map Layers", "CTM": [8, 0, 0, 8, -80, -160], "Neatline": [10, 20, 210, 240]}
    diagram = {"Description": "Quadrangle Location", "CTM": [900, 0, 0, 900, 0, 0], "Neatline": [0, 0, 256, 256]}
    writer = PdfWriter(clone_from=tmp_path / "plain.pdf")
    writer.pages[0].rotate(turn).update(as_pdf({"LGIDict": [f | {"Projection": projection} for f in (diagram, main)]}))
    writer.write(tmp_path / "a.pdf")
    (tmp_path / "c.csv").write_text("path,year\na.pdf,1900")
    (sheet,) = read_archive(tmp_path / "c.csv").sheets
    assert sheet.placement.size_xy == (512, 512) and sheet.mapped.bounds == pytest.approx((0, 0, 1600, 1760), abs=0.01)
    origin = transformer("EPSG:4267", LON_LAT).transform(-122.5, 37.75)
    assert transformer(sheet.crs, LON_LAT).transform(0, 0) == pytest.approx(origin, abs=1e-6)
    assert sheet.placement.to_pixels(np.zeros((1, 2)))[0] == pytest.approx((40, 20) if turn else (20, 472), abs=0.01)


def test_a_workbook_reads_like_its_csv(tmp_path):
    (tmp_path / "c.csv").write_text("path,year,scale,zoom,aligned\na.tif,1950,24000,1.5,yes\nb.tif,1960,,,\n")
    book = Workbook()
    book.active.append(["Notes on the sheets"])
    sheet = book.create_sheet("Scans")
    header = ["Path", "Year", "Scale", "Zoom", "Aligned"]
    for row in (["City"], [], header, ["a.tif", 1950.0, 24000, 1.5, True, "torn"], [], ["b.tif", date(1960, 6, 1)]):
        sheet.append(row)
    book.save(tmp_path / "c.xlsx")
    assert read_rows(tmp_path / "c.xlsx") == read_rows(tmp_path / "c.csv")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "c.xlsx")
    with pytest.raises(BadInput, match="Scans, Scans Copy each have"):
        read_rows(tmp_path / "c.xlsx")
    with pytest.raises(BadInput, match="not a readable workbook"):
        read_rows(shutil.copy(tmp_path / "c.csv", tmp_path / "c.xlsx"))


@pytest.mark.parametrize(("stored", "listed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_umlauts_match_however_they_are_spelt(tmp_path, image, stored, listed):
    (path := tmp_path / unicodedata.normalize(stored, "Blätter/Zürich.tif")).parent.mkdir()
    write_scan(path, image)
    (tmp_path / "c.csv").write_text(unicodedata.normalize(listed, "path,year\nBlätter/Zürich.tif,1900"), "utf-8")
    assert len(read_archive(tmp_path / "c.csv").sheets) == 1


def test_scans_that_are_renamed_and_copied_elsewhere_stay_where_they_were_placed(tmp_path, image):
    """The older sheet set the frame. Aligned afresh, everything would move by 30 px and get new ids."""
    write_scan(tmp_path / "old.tif", image)
    write_scan(tmp_path / "new.tif", image, TRANSFORM @ Affine.translation(30, 0))
    ingest(tmp_path, ["old.tif,1900"])
    ingest(tmp_path, ["old.tif,1900", "new.tif,1950"])
    (moved := tmp_path / "moved").mkdir()
    for name in ("old", "new"):
        shutil.copyfile(tmp_path / f"{name}.tif", moved / f"sheet_{name}.tif")
    cube, plan = ingest(moved, ["sheet_old.tif,1900", "sheet_new.tif,1950"], out=tmp_path / "out")
    assert outcomes(plan) == ["anchor", "aligned"] and difference(cube.read(1950, SHEET).pixels, image) < 1
