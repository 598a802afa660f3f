from pathlib import Path

import pytest

from tests.pipeline.sources.services import geotiff, listed

BOX = "--bbox", -122.49, 37.78, -122.44, 37.81
NORTH, SOUTH = (-122.5, 37.75, -122.375, 37.875), (-122.5, 37.625, -122.375, 37.75)
# Id, name, scale, date on map, imprint, aerial photos, field check, photo revision, photo inspection, edges.
SHEETS = [
    (11, "Bay North", 24000, 1947, 1948, 1946, 1947, "", "", NORTH),
    (12, "Bay North", 24000, 1950, 1952, 1946, 1947, "", 1951, NORTH),
    (13, "Bay North", 24000, 1956, 1975, 1973, 1956, 1973, "", NORTH),
    (14, "Bay North", 24000, 1993, 1997, "", "", "NA", "", NORTH),
    (15, "Bay South", 24000, 1956, 1957, 1956, "", "", "", SOUTH),
    (16, "Bay", 62500, 1915, 1920, "", 1913, "", "", NORTH),
]
HEADERS = {
    "present": "scan_id,map_name,map_scale,date_on_map,imprint_year,aerial_photo_year,field_check_year,"
    "photo_revision_year,photo_inspection_year,primary_state,hdatum_printed,westbc,southbc,eastbc,northbc,geotiff_url",
    "earlier": "Scan ID,Map Name,Scale,Date On Map,Imprint Year,Aerial Photo Year,Field Check Year,"
    "Photo Revision Year,Photo Inspection Year,Primary State,Datum,W Long,S Lat,E Long,N Lat,Download Product S3",
    "first": "LinktoMetadata,MapName,MapScale,DateOnMap,ImprintYear,AerialPhotoYear,FieldCheckYear,"
    "PhotoRevisionYear,PhotoInspectionYear,PrimaryState,Datum",
}


@pytest.fixture
def usgs(server, make):
    def call(form, *arguments, datum="NAD27"):
        lines = [HEADERS[form]]
        for *cells, edges in SHEETS:
            stem = f"CA_{cells[1]}_{cells[0]}_{cells[3]}_{cells[2]}_geo"
            server.files[f"/CA/{stem}.tif"] = geotiff(edges, "EPSG:4267" if datum == "NAD27" else "EPSG:4269")
            url = f"{server.url}/CA/{stem}.tif?key=hush" if form == "present" else f"{server.url}/PDF/{stem}.pdf"
            lines.append(",".join(map(str, [*cells, "CA", datum, *([] if form == "first" else [*edges, url])])))
        Path("usgs.csv").write_text("\n".join(lines))
        return make("usgs", "usgs.csv", *arguments, *([] if form == "present" else ["--mirror", server.url]))

    return call


@pytest.mark.parametrize("form", HEADERS)
def test_each_content_year_in_the_box_is_downloaded_once(usgs, server, form):
    assert usgs(form, *BOX, "--scale", 24000)[0] == 0
    rows = listed()
    assert [(row["year_from"], row["year"]) for row in rows] == [("1946", "1947"), ("1956", "1973"), ("", "1993")]
    assert Path(rows[0]["path"]).read_bytes() == server.files["/CA/CA_Bay North_11_1947_24000_geo.tif"]
    assert not server.asked("_12_") and "hush" not in Path("catalogue.csv").read_text()
    if form != "first":
        assert tuple(float(rows[0][edge]) for edge in ("west", "south", "east", "north")) == NORTH
        assert rows[0]["neatline_crs"] == "EPSG:4267" and not server.asked("South")


def test_an_unstated_datum_is_that_of_the_geotiff(usgs):
    assert usgs("present", *BOX, "--scale", 62500, datum="Unstated")[0] == 0
    assert [(row["year"], row["neatline_crs"]) for row in listed()] == [("1913", "EPSG:4269")]


def test_one_failed_sheet_is_named_and_a_repeat_fetches_only_that(usgs, server):
    server.faults["/CA/CA_Bay North_13_1956_24000_geo.tif"] = [500] * 5
    status, said = usgs("present", *BOX, "--scale", 24000)
    assert status == 1 and "Bay North 1973" in said and "hush" not in said and len(listed()) == 2
    server.log.clear()
    assert usgs("present", *BOX, "--scale", 24000)[0] == 0
    assert len(listed()) == 3 and len(server.log) == 1


def test_links_by_name_and_years_need_no_download(usgs, server):
    assert usgs("first", "--name", "bay north", "--years", 1960, 1980, "--scale", 24000, "--link")[0] == 0
    assert [row["path"] for row in listed()] == [f"{server.url}/CA/CA_Bay%20North_13_1956_24000_geo.tif"]
    assert not server.log


def test_what_cannot_be_met_is_refused_before_any_download(usgs, server, monkeypatch):
    assert "24000, 62500" in usgs("present", *BOX, "--scale", 25000)[1]
    monkeypatch.setattr("pipeline.sources.usgs._MAX_UNPLACED", 2)
    assert "--name" in usgs("first", *BOX, "--scale", 24000)[1]
    monkeypatch.setattr("pipeline.sources.listing.MAX_SHEETS", 2)
    status, said = usgs("present", *BOX, "--scale", 24000)
    assert status == 2 and "limit" in said and not server.log and not Path("scans").exists()


@pytest.mark.parametrize(
    ("sheets", "kept"),
    [
        # Id, date on map, imprint, aerial photos, field check, photo revision, edit.
        ("2,1984,1994,1979,1980,,1994 3,1994,1997,1993,1994,,", [("3", "1993", "1994", "")]),
        ("2,1984,1994,1993,1980,1994,1994 3,1996,1999,1994,,,", [("3", "", "1994", "")]),
        ("2,1984,1995,1979,1980,,1995 3,1994,1997,1993,1994,,", [("3", "1993", "1994", "")]),
        ("2,1984,1994,1979,1980,,1994", [("2", "1979", "1994", "presence")]),
        ("2,1984,1994,1990,1980,1991,1994", [("2", "1984", "1994", "")]),
    ],
)
def test_an_edit_neither_displaces_a_new_map_nor_proves_absence(make, sheets, kept):
    header = "scan_id,date_on_map,imprint_year,aerial_photo_year,field_check_year,photo_revision_year,edit_year"
    lines = [f"{sheet},Mill,CA,24000" for sheet in ("1,1984,1984,1979,1980,,1984", *sheets.split())]
    Path("usgs.csv").write_text("\n".join([f"{header},map_name,primary_state,map_scale", *lines]))
    assert make("usgs", "usgs.csv", "--name", "Mill", "--scale", 24000, "--link")[0] == 0
    found = [(row["path"].split("_")[2], row["year_from"], row["year"], row.get("proves", "")) for row in listed()]
    assert found == [("1", "1979", "1984", ""), *kept]
