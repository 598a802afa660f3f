"""What all sources of `mapstrata catalogue` share: the file that is written, and the exit status."""

import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.catalogue.rows import read_rows
from tests.pipeline.sources.services import geotiff, listed

SCAN = geotiff((2600000, 1200000, 2601000, 1201000), "EPSG:2056")
BOX = "--bbox 7 46 7.1 46.1"


@pytest.fixture(autouse=True)
def one_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a_1900.tif").write_bytes(SCAN)


def test_a_catalogue_is_replaced_until_it_is_edited(mapstrata):
    assert mapstrata("catalogue", "folder", ".") == (0, "catalogue.csv: 1 scan, of 1900\n", "")
    Path("a_1920.tif").write_bytes(SCAN)
    assert mapstrata("catalogue", "folder", ".")[:2] == (0, "catalogue.csv: 2 scans, of 1900 to 1920\n")
    Path("catalogue.csv").write_text(edited := Path("catalogue.csv").read_text().replace(",1920,", ",1918,"))
    status, _, said = mapstrata("catalogue", "folder", ".")
    assert status == 2 and "--out" in said and Path("catalogue.csv").read_text() == edited


def test_names_stay_text_and_paths_are_read_back(mapstrata):
    names = ["-x_1900.tif", "=1+1_1900.tif", " space_1900.tif", '@Zürich; "Nord", a_1900.tif']
    for name in names:
        Path(name).write_bytes(SCAN)
    Path("far/away").mkdir(parents=True)
    Path("link").symlink_to("far/away")
    for out in (Path("catalogue.csv"), Path("link/new/catalogue.csv")):
        assert mapstrata("catalogue", "folder", ".", "--out", out)[0] == 0
        assert not any(cell.startswith(tuple("=+-@")) for row in listed(out) for cell in row.values())
        found = {Path(row.location).resolve() for row in read_rows(out)}
        assert found == {Path(name).resolve() for name in (*names, "a_1900.tif")}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("folder . --out a_1900.tif", "a_1900.tif"),
        ("folder . --out .", "exists"),
        ("folder . --out a_1900.tif/c.csv", "a_1900.tif"),
        ("folder nowhere", "nowhere"),
        ("folder . --crs nonsense", "nonsense"),
        ("folder . --pattern (", "--pattern"),
        ("folder . --pattern year", "--pattern"),
        ("folder . --year 12", "12"),
        ("folder . --index a_1900.tif", "a_1900.tif"),
        (f"usgs a_1900.tif --scale 24000 {BOX}", "a_1900.tif"),
        ("usgs usgs.csv --scale 24000", "--bbox"),
        (f"usgs usgs.csv --scale 24000 {BOX} --years 1950 1900", "--years"),
        (f"usgs usgs.csv --scale 24000 {BOX} --rate 0", "--rate"),
        (f"usgs usgs.csv --scale 24000 {BOX} --scans a_1900.tif", "a_1900.tif"),
        ("swisstopo --api nowhere --bbox 2600000 1200000 2601000 1201000", "degrees"),
        (f"swisstopo --api nowhere {BOX}", "--api"),
        (f"wmts http://127.0.0.1/{{z}}/{{x}}/{{y}}?key=hush --zoom 9 {BOX}", "YEAR=URL"),
        (f"wmts 1900=http://me:hush@127.0.0.1/{{z}}/{{x}} --zoom 9 {BOX}", "template"),
        (f"wmts 1900=tiles.example/{{z}}/{{x}}/{{y}}?key=hush --zoom 9 {BOX}", "web address"),
        ("allmaps a_1900.tif", "a_1900.tif"),
        ("allmaps nowhere.json", "nowhere.json"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(mapstrata, arguments, named):
    status, out, said = mapstrata("catalogue", *arguments.split())
    assert (status, out, len(said.splitlines())) == (2, "", 1) and named in said and "hush" not in said
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("a_1900.tif", SCAN)]


def test_help_imports_nothing_heavy():
    code = "import sys, flows.cli; print({'numpy', 'requests', 'rasterio'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.stdout == "set()\n"
