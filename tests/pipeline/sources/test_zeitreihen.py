import json
from pathlib import Path

import pytest
import shapely

from pipeline.catalogue.rows import read_rows
from tests.pipeline.sources.services import capabilities, colour_at, listed, noise, png

LAYER, IDENTIFY = "ch.swisstopo.zeitreihen", "/rest/services/all/MapServer/identify"
BOX = "--bbox", 7.435, 46.945, 7.455, 46.955
SEAM = 2600300
WEST, EAST = shapely.box(2590000, 1190000, SEAM, 1210000), shapely.box(SEAM, 1190000, 2610000, 1210000)
# The series, topmost first, and each sheet's number, year and outline.
SERIES = {
    "lk25": [("1166", 1954, WEST | EAST)],
    "ta25": [("319", 1870, WEST), ("319", 1899, WEST)],
    "ta50": [("320", 1880, EAST)],
    "tk100": [("12", 1860, WEST | EAST), ("12", 1890, WEST | EAST)],
}
TIMES = [f"{year}1231" for year in (1864, 1870, 1875, 1880, 1890, 1899, 1954, 1960)]


def on_top(area, year):
    """As the geoportal answers: of the sheets in the area, only those of the topmost series."""
    for series, sheets in SERIES.items():
        current = {number: (dated, outline) for number, dated, outline in sheets if dated <= year}
        if found := [(number, *rest) for number, rest in current.items() if rest[1].intersects(area)]:
            return [
                {"properties": {"produkt": series, "kbnum": n, "release_year": dated}, "geometry": o.__geo_interface__}
                for n, dated, o in found
            ]
    return []


@pytest.fixture
def zeitreihen(make, server):
    def answer(path, query):
        if path == "/wmts.xml":
            return capabilities(server.url, {LAYER: TIMES}, rest=True, level="25")
        if path == IDENTIFY:
            ring, *more = json.loads(query["geometry"])["rings"]
            return 400 if more else {"results": on_top(shapely.Polygon(ring), int(query["timeInstant"]))}
        return png(noise(int(path.split("/")[2][:4])))

    server.answer = answer
    return lambda *flags: make("zeitreihen", "--wmts", f"{server.url}/wmts.xml", "--api", server.url, *BOX, *flags)


def test_each_edition_comes_once_with_its_own_year_scale_and_outline(zeitreihen, server):
    assert zeitreihen() == (0, "")
    rows = read_rows(Path("catalogue.csv"))
    assert {(row.name, row.year_from, row.year, row.scale) for row in rows} == {
        ("tk100 12", 1860, 1860, 100000),
        ("ta25 319", 1870, 1870, 25000),
        ("ta50 320", 1880, 1880, 50000),
        ("ta25 319", 1899, 1899, 25000),
        ("lk25 1166", 1954, 1954, 25000),
    }
    ground = {
        year: shapely.union_all([shapely.from_wkt(row.neatline) for row in rows if row.year == year])
        for year in (1860, 1870, 1880)
    }
    assert ground[1870].bounds[2] == SEAM == ground[1880].bounds[0] and ground[1860].equals(ground[1870] | ground[1880])
    of_1880 = [row for row in listed() if row["year"] == "1880"]
    assert colour_at(of_1880, 2600485, 1199595, "EPSG:2056") == noise(1880)[0, 0].tolist()
    assert not any(server.asked(f"/{year}1231/") for year in (1875, 1890, 1960))


@pytest.mark.parametrize("outline", [(2600000, 1199500, 2600400, 1199900), (2600000, 1190000, 2600400, 1210000)])
def test_a_lower_sheet_is_found_all_around_one_that_lies_on_it(zeitreihen, monkeypatch, outline):
    monkeypatch.setitem(SERIES, "ta25", [("319", 1870, shapely.box(*outline))])
    assert zeitreihen("--years", 1870, 1880)[0] == 0
    ground = {"1870": shapely.Polygon(), "1880": shapely.Polygon()}
    for row in listed():
        ground[row["year"]] |= shapely.from_wkt(row["neatline"])
    assert ground["1880"].bounds[0] >= SEAM and not (ground["1880"] & ground["1870"]).area
    assert (ground["1880"] | ground["1870"]).contains(shapely.box(SEAM, 1199300, 2601200, 1200400))


def test_years_are_those_of_the_sheets_and_not_of_the_layer(zeitreihen):
    assert zeitreihen("--years", 1875, 1900)[0] == 0 and {row["year"] for row in listed()} == {"1880", "1899"}
    status, said = zeitreihen("--years", 1700, 1800)
    assert status == 2 and "1864 to 1960" in said


@pytest.mark.parametrize("faults", [[503] * 5, [b"<html>"], [b'{"results": [{"properties": {}}]}']])
def test_no_sheet_is_listed_with_a_guessed_year(zeitreihen, server, faults):
    server.faults[IDENTIFY] = [None, *faults]
    status, said = zeitreihen()
    assert status == 1 and "identify" in said and not Path("catalogue.csv").exists()


def test_the_plain_tiles_of_the_layer_point_to_this_command(zeitreihen, make, server):
    status, said = make("wmts", f"{server.url}/wmts.xml", *BOX, "--zoom", 25, "--year", 1870)
    assert status == 0 and "catalogue zeitreihen" in said
