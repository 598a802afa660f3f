import hashlib
from pathlib import Path

import pytest

from tests.pipeline.sources.services import geotiff, listed

ITEMS = "/collections/ch.swisstopo.pixelkarte-farbe-pk25.noscale/items"
BOUNDS = 2585000, 1194000, 2602500, 1206000


@pytest.fixture
def items(server):
    def item(year):
        assets = {}
        for seed, variant in enumerate(("kgrs", "komb", "krel")):
            scan = server.files[f"/{year}_{variant}.tif"] = geotiff(BOUNDS, "EPSG:2056", seed)
            assets[f"../{variant}.tif"] = {
                "href": f"{server.url}/{year}_{variant}.tif",
                "geoadmin:variant": variant,
                "file:checksum": f"1220{hashlib.sha256(scan).hexdigest().upper()}",
            }
        return {"id": f"raster25_{year}_1166", "properties": {"datetime": f"{year}-01-01T00:00:00Z"}, "assets": assets}

    def page(path, query):
        start = int(query.get("cursor", 0))
        links = [{"rel": "next", "href": f"{server.url}{ITEMS}?cursor={start + 2}"}] if items[start + 2 :] else []
        return {"features": items[start : start + 2], "links": links} if path == ITEMS else None

    items, server.answer = [item(year) for year in (1954, 1963, 1975, 1987, 2004)], page
    return items


@pytest.fixture
def swisstopo(make, server, items):
    return lambda *arguments: make("swisstopo", "--api", server.url, "--bbox", 7.4, 46.9, 7.5, 47, *arguments)


def test_every_page_is_read_through_faults(swisstopo, server):
    server.faults[ITEMS] = [(429, 0), None, 502, "cut"]
    assert swisstopo("--years", 1960, 2010) == (0, "")
    rows = listed()
    assert [row["year"] for row in rows] == ["1963", "1975", "1987", "2004"]
    assert server.log[0]["query"]["bbox"] == "7.4,46.9,7.5,47.0"
    assert {(row["sheet"], row["scale"]) for row in rows} == {("raster25_1166", "25000")}
    assert tuple(int(rows[0][edge]) for edge in ("west", "south", "east", "north")) == BOUNDS
    assert Path(rows[0]["path"]).read_bytes() == server.files["/1963_komb.tif"]


def test_bad_items_fail_alone(swisstopo, server, items):
    server.files["/1963_krel.tif"] = server.files["/1963_komb.tif"]
    items[2]["assets"]["../krel.tif"]["href"] = "file:///1975.tif"
    items[3]["properties"]["datetime"] = None
    status, said = swisstopo("--variant", "krel")
    assert status == 1 and all(part in said for part in ("checksum", "1975", "1987"))
    assert [row["year"] for row in listed()] == ["1954", "2004"]


def test_a_wrong_collection_is_bad_input_and_an_outage_is_not(swisstopo, server):
    assert swisstopo("--collection", "typo")[0] == 2
    server.faults[ITEMS] = [None, *[503] * 5]
    assert swisstopo()[0] == 1 and not Path("catalogue.csv").exists()


def test_pages_that_repeat_come_to_an_end(swisstopo, server, items):
    server.files[ITEMS] = {"features": items[:1], "links": [{"rel": "next", "href": server.url + ITEMS}]}
    status, said = swisstopo()
    assert status == 1 and "repeat" in said


def test_years_long_before_the_first_item_point_to_the_historical_series(swisstopo):
    status, said = swisstopo("--years", 1870, 1960)
    assert status == 0 and "begins here in 1954" in said and "catalogue zeitreihen" in said
    status, said = swisstopo("--years", 1870, 1900)
    assert status == 2 and "catalogue zeitreihen" in said
    assert swisstopo("--years", 1950, 1960) == (0, "")
