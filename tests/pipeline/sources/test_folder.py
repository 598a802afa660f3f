from pathlib import Path

import geopandas as gpd
import pytest
import shapely

from pipeline.catalogue.rows import read_rows
from pipeline.sources.years import years_in
from tests.pipeline.sources.services import geotiff, listed, noise, png

HERE, NEXT = (2600000, 1200000, 2601000, 1201000), (2600800, 1200000, 2601800, 1201000)
INSIDE_HERE, INSIDE_NEXT = (shapely.box(*bounds).buffer(-100) for bounds in (HERE, NEXT))


def put(*names, bounds=HERE):
    for name in names:
        (path := Path("maps", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(geotiff(bounds, "EPSG:2056"))


def dated():
    return {Path(row.location).name: (row.year_from, row.year) for row in read_rows(Path("catalogue.csv"))}


def index(file, **columns):
    gpd.GeoDataFrame(columns, crs="EPSG:2056").to_crs("EPSG:4326").to_file(file)
    return file


@pytest.mark.parametrize(
    ("text", "years"),
    [
        ("north_1947_24000", (1947, 1947)),
        ("north_1956_photorevised-1973_24000", (1956, 1973)),
        ("LK1091_1956_1600dpi", (1956, 1956)),
        ("sheet-1834_1902", (1902, 1902)),
        ("bern_1890-1895", (1890, 1895)),
        ("bern_1930_scanned_2019", (1930, 1930)),
        ("Town plan 1:2000, 1911", (1911, 1911)),
        ("Wigtown (4), Revised: 1895, Published: 1897", (1895, 1895)),
        ("Surveyed: 1850 to 1852, Revised: 1893, Published: 1896", (1850, 1893)),
        ("Revised: 0, Published: 1897", (1897, 1897)),
        ("north_1947_rev56", (1947, 1956)),
        ("north_1904-05-17", (1904, 1904)),
        ("74487492", None),
        ("view_1920x1600", None),
        ("1950s", None),
    ],
)
def test_years_are_read_by_their_roles(text, years):
    assert years_in(text) == years


@pytest.mark.parametrize(
    "text", ["bern_1930_2019", "1893-95", "1990_revised_1973", "1834-1950", "a_1904-05", "bern_vor_1919", "1947_rev_02"]
)
def test_years_with_unclear_roles_are_refused(text):
    with pytest.raises(ValueError):
        years_in(text)


def test_scans_are_dated_by_their_names_and_folders(make):
    put("a_1956_photorevised-1973_24000.tif", "1900-1950/1920/b.TIF", ".hidden/c.tif", "._a_1956.tif")
    Path("maps/d_1930.png").write_bytes(png(noise(0)))
    Path("maps/d_1930.pgw").write_text("1\n0\n0\n-1\n600000\n200000\n")
    assert make("folder", "maps", "--crs", "EPSG:21781") == (0, "")
    assert [(row["path"], row["year"], row["year_from"], row["scale"], row["crs"]) for row in listed()] == [
        ("maps/1900-1950/1920/b.TIF", "1920", "", "", ""),
        ("maps/d_1930.png", "1930", "", "", "EPSG:21781"),
        ("maps/a_1956_photorevised-1973_24000.tif", "1973", "1956", "24000", ""),
    ]


def test_every_unclear_year_is_named_at_once_and_a_pattern_resolves_them(make):
    put("1834_1902.tif", "2019/a_1950.tif", "plain.tif", "fine_1900.tif")
    status, said = make("folder", "maps")
    assert status == 2 and len(said.splitlines()) == 1 and not Path("catalogue.csv").exists()
    assert (
        all(part in said for part in ("1834_1902.tif", "a_1950.tif", "plain.tif", "--pattern")) and "fine" not in said
    )
    assert make("folder", "maps", "--year", 1880)[0] == 2
    assert make("folder", "maps", "--pattern", r"_(\d{4})\.", "--year", 1880)[0] == 0
    assert sorted(year for _, year in dated().values()) == [1880, 1900, 1902, 1950]


def test_a_scan_that_cannot_be_placed_is_named_and_the_rest_are_listed(make):
    put("a_1900.tif")
    Path("maps/b_1910.png").write_bytes(png(noise(0)))
    status, said = make("folder", "maps")
    assert status == 1 and "b_1910.png" in said and list(dated()) == ["a_1900.tif"]


def test_revisions_with_usgs_names_need_the_inventory(make):
    put("CA_Mill 2000_300061_1956_24000_geo.tif")
    status, said = make("folder", "maps")
    assert status == 0 and "base edition" in said
    assert [(row["year"], row["scale"], row["sheet"]) for row in listed()] == [("1956", "24000", "Mill 2000")]
    put("CA_Mill 2000_363065_1956_24000_geo.tif")
    assert make("folder", "maps")[0] == 2
    Path("usgs.csv").write_text(
        "scan_id,map_name,map_scale,date_on_map,photo_revision_year\n300061,M,24000,1956,\n363065,M,24000,1956,1973\n"
    )
    assert make("folder", "maps", "--usgs", "usgs.csv")[0] == 0
    assert sorted(dated().values()) == [(1956, 1956), (1956, 1973)]
    Path("usgs.csv").write_text(Path("usgs.csv").read_text().replace("photo_revision_year", "edit_year"))
    assert make("folder", "maps", "--usgs", "usgs.csv")[0] == 0
    assert [(row["year"], row["proves"]) for row in listed()] == [("1956", ""), ("1973", "presence")]


@pytest.mark.parametrize("file", ["index.geojson", "index.gpkg", "index.shp"])
def test_an_index_gives_neatlines_and_years_by_name_or_by_place(make, file):
    put("5501.tif", "5502.tif")
    put("unnamed.tif", bounds=NEXT)
    put("far_1950.tif", bounds=(2700000, 1200000, 2701000, 1201000))
    titles = [f"Sheet 1701, Revised: {year}, Published: {year + 2}" for year in (1895, 1920, 1896)]
    index(file, IMAGE=[5501, 5502, 5503], WFS_TITLE=titles, geometry=[INSIDE_HERE, INSIDE_HERE, INSIDE_NEXT])
    status, said = make("folder", "maps", "--index", file)
    assert status == 0 and "far_1950.tif matches no sheet" in said
    rows = {row["sheet"]: row for row in listed()}
    assert {name: row["year"] for name, row in rows.items()} == {
        "5501": "1895",
        "5502": "1920",
        "unnamed": "1896",
        "far_1950": "1950",
    }
    outline = gpd.GeoSeries.from_wkt([rows["unnamed"]["neatline"]], crs=rows["unnamed"]["neatline_crs"])
    assert outline.to_crs("EPSG:2056")[0].hausdorff_distance(INSIDE_NEXT) < 0.1


def test_a_short_span_is_read_from_an_index_and_by_a_pattern(make):
    put("a.tif")
    put("b_1904-05.tif", bounds=NEXT)
    index("index.gpkg", year=["1896/97"], geometry=[INSIDE_HERE])
    assert make("folder", "maps", "--index", "index.gpkg", "--pattern", r"_([\d-]+)")[0] == 0
    assert dated() == {"a.tif": (1896, 1897), "b_1904-05.tif": (1904, 1905)}


@pytest.mark.parametrize(("scans", "years"), [(["a.tif"], [1900, 1920]), (["a.tif", "b.tif"], [1900])])
def test_place_alone_does_not_tell_editions_apart(make, scans, years):
    put(*scans)
    index("index.gpkg", year=years, geometry=[INSIDE_HERE] * len(years))
    status, said = make("folder", "maps", "--index", "index.gpkg")
    assert status == 2 and "a.tif" in said and "the index has" in said
