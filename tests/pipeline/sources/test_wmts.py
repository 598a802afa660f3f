import re
from math import asinh, pi, radians, tan
from pathlib import Path

import numpy as np
import pytest
import rasterio

from tests.pipeline.sources.services import capabilities, colour_at, listed, noise, png

BOX = "--bbox", 7.435, 46.945, 7.455, 46.955
PLACES = [(7.4361, 46.9462), (7.4473, 46.9511), (7.4542, 46.9544)]


def tile(year, column, row):
    return noise([year, column, row])


def xyz_of(lon, lat, zoom=15):
    return (lon + 180) / 360 * 2**zoom, (1 - asinh(tan(radians(lat))) / pi) / 2 * 2**zoom


def drawn(year, x, y):
    return tile(year, int(x), int(y))[int(y % 1 * 64), int(x % 1 * 64)].tolist()


def of_year(year):
    return [row for row in listed() if row["year"] == str(year)]


def path_of(year, place):
    return "/{}/15/{}/{}.png".format(year, *map(int, xyz_of(*place)))


@pytest.fixture
def xyz(make, server):
    def answer(path, query):
        year, _, column, row = map(int, re.findall(r"\d+", path))
        return png(tile(year, column, row)) if query == {"key": "hush"} else 403

    server.answer = answer
    template = f"{server.url}/{{year}}/{{z}}/{{x}}/{{y}}.png?key=hush"
    return lambda *arguments, template=template: make("wmts", template, *BOX, "--zoom", 15, *arguments)


def test_xyz_pixels_land_at_their_place_in_scans_of_bounded_size(xyz, server, monkeypatch):
    monkeypatch.setattr("pipeline.sources.mosaics._SCAN_TILES", 2)
    server.faults[path_of(1900, PLACES[0])] = [(429, 0), 503, "cut"]
    assert xyz("--year", 1900, "--year", 1950) == (0, "")
    for year in (1900, 1950):
        assert [colour_at(of_year(year), *place) for place in PLACES] == [drawn(year, *xyz_of(*p)) for p in PLACES]
    for row in listed():
        with rasterio.open(row["path"]) as scan:
            assert max(scan.shape) <= 128
            assert [float(row[edge]) for edge in ("west", "south", "east", "north")] == pytest.approx(scan.bounds)
    assert not any("hush" in str(file) or b"hush" in file.read_bytes() for file in Path().rglob("*") if file.is_file())


def test_tms_rows_count_from_the_south(xyz, server):
    assert xyz(template=f"1900={server.url}/1900/{{z}}/{{x}}/{{-y}}.png?key=hush")[0] == 0
    x, y = xyz_of(*PLACES[0])
    assert colour_at(listed(), *PLACES[0]) == drawn(1900, x, 2**15 - 1 - int(y) + y % 1)


@pytest.mark.parametrize("gap", [404, 204, 403, png(np.full((64, 64, 3), 255, np.uint8))], ids=lambda gap: str(gap)[:3])
def test_a_missing_tile_is_transparent_and_a_repeat_asks_and_writes_nothing(xyz, server, gap):
    server.files[path_of(1900, PLACES[1])] = gap
    assert xyz("--year", 1900, "--missing", 403)[0] == 0
    assert colour_at(listed(), *PLACES[1]) is None and colour_at(listed(), *PLACES[0])
    before = len(server.log), [Path(row["path"]).stat().st_mtime_ns for row in listed()]
    assert xyz("--year", 1900, "--missing", 403)[0] == 0
    assert (len(server.log), [Path(row["path"]).stat().st_mtime_ns for row in listed()]) == before


def test_what_a_later_year_repeats_is_not_new_evidence(xyz, server):
    fresh = server.answer
    server.answer = lambda path, query: fresh("/1900" + path[5:], query)
    x, y = xyz_of(*PLACES[1])
    half_new = tile(1900, int(x), int(y))
    half_new[:, 32:] = noise(1)[:, 32:]
    server.files[path_of(1902, PLACES[1])] = png(half_new)
    status, said = xyz("--years", 1900, 1902)
    assert status == 0 and "1901" in said and not of_year(1901)
    west, east = ((int(x) + share) / 2**15 * 360 - 180 for share in (0.4, 0.6))
    assert colour_at(of_year(1902), east, PLACES[1][1]) == half_new[int(y % 1 * 64), 38].tolist()
    assert colour_at(of_year(1902), west, PLACES[1][1]) is None and colour_at(of_year(1902), *PLACES[0]) is None


@pytest.mark.parametrize("faults", [[500] * 5, [b"<ServiceException/>"]])
def test_a_failed_tile_leaves_its_place_out_until_a_repeat_gets_it(xyz, server, faults):
    server.faults[path_of(1900, PLACES[1])] = list(faults)
    status, said = xyz("--year", 1900, "--year", 1950)
    assert status == 1 and path_of(1900, PLACES[1]) in said and "hush" not in said
    assert colour_at(listed(), *PLACES[1]) is None and colour_at(of_year(1950), *PLACES[0])
    assert xyz("--year", 1900, "--year", 1950)[0] == 0 and colour_at(of_year(1900), *PLACES[1])


def test_too_many_tiles_and_a_wrong_key_are_refused_quickly(xyz, server):
    status, said = xyz("--year", 1900, "--bbox", -180, -90, 180, 90)
    assert status == 2 and "limit" in said and not server.log
    status, said = xyz("--zoom", 19, template=f"1900={server.url}/1900/{{z}}/{{x}}/{{y}}.png?key=wrong")
    assert status == 2 and "403" in said and len(server.log) < 30


@pytest.fixture
def wmts(make, server):
    def call(layers, *arguments, rest=True, **grid):
        def answer(path, query):
            if query.get("key") != "hush":
                return 403
            if query.get("REQUEST") == "GetCapabilities":
                return capabilities(server.url, layers, rest=rest, **grid)
            keys = "LAYER", "TIME", "TILEMATRIX", "TILECOL", "TILEROW"
            name, time, level, column, row = path[1:-4].split("/") if rest else map(query.get, keys)
            return png(tile(int(time[:4]), int(column), int(row))) if name in layers and level == "grid:07" else 400

        server.answer = answer
        return make("wmts", f"{server.url}/wmts?key=hush", *BOX, "--zoom", 7, *arguments)

    return call


@pytest.mark.parametrize("rest", [True, False])
def test_a_time_dimension_gives_a_year_each_and_spans_the_skipped_ones(wmts, rest):
    times = ["current", "19501231", "19301231", "19201231", "19101231", "19001231"]
    assert wmts({"series": times}, "--year", 1910, "--years", 1930, 1960, rest=rest) == (0, "")
    assert {(row["year_from"], row["year"]) for row in listed()} == {("1900", "1910"), ("1920", "1930"), ("", "1950")}
    east, north = 2600505, 1199995
    assert colour_at(of_year(1930), east, north, "EPSG:2056") == drawn(
        1930, (east - 2420000) / 640, (1350000 - north) / 640
    )


@pytest.mark.parametrize(
    ("crs", "corner"), [("EPSG:4326", "90 -180"), ("EPSG:4326", "-180 90"), ("OGC:CRS84", "-180 90")]
)
def test_a_grid_in_degrees_is_placed_in_either_order_of_axes(wmts, crs, corner):
    scale = 1e-4 * 111319.49079327357 / 0.00028
    assert wmts({"series": ["1900/1910/P10Y"]}, crs=crs, corner=corner, scale=scale)[0] == 0
    lon, lat = 7.44735, 46.95115
    assert colour_at(of_year(1910), lon, lat) == drawn(1910, (lon + 180) / 0.0064, (90 - lat) / 0.0064)


def test_layers_are_dated_by_name_or_flag_and_not_by_a_single_time(wmts):
    layers = {"topo_1880": ["20140101"], "later": ["20150101"]}
    assert "topo_1880, later" in wmts(layers)[1]
    status, said = wmts(layers, "--layer", "later")
    assert status == 2 and "YEAR=later" in said
    assert wmts(layers, "--layer", "topo_1880", "--layer", "1925=later")[0] == 0
    assert {(row["source"], row["year"]) for row in listed()} == {("topo_1880", "1880"), ("later", "1925")}
