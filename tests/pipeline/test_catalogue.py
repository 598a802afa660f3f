import pytest

from pipeline.catalogue.rows import read_rows
from pipeline.errors import BadCatalogue

CLEAN = "path,year,scale,west,south,east,north\nmaps/a.tif,1950,24000,-122.5,37.75,-122.375,37.875\n"


def rows(tmp_path, text):
    (tmp_path / "c.csv").write_bytes(text.encode())
    return read_rows(tmp_path / "c.csv")


def test_paths_are_relative_to_the_catalogue(tmp_path):
    (row,) = rows(tmp_path, CLEAN)
    assert (row.location, row.name, row.year, row.scale) == (str(tmp_path / "maps/a.tif"), "a", 1950, 24000)
    assert row.neatline == (-122.5, 37.75, -122.375, 37.875)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";")
        .replace(".5", ",5")
        .replace(".75", ",75")
        .replace(".375", ",375")
        .replace(".875", ",875"),
        "Sheets of the city,,\n\n" + CLEAN.replace("path,year", "Path,YEAR ") + ",,,,,,\n\n",
        CLEAN + CLEAN,
        CLEAN.replace("maps/", "maps\\"),
        *(CLEAN.replace("1950", year) for year in ("1950.0", "1950-06-01", "01.06.1950", "6/1/1950", '"1,950"')),
        *(CLEAN.replace("24000", scale) for scale in ('"1:24,000"', "24.000", "24'000", "1:24 000", "24000.0")),
    ],
)
def test_a_catalogue_as_spreadsheets_save_it_reads_like_the_clean_one(tmp_path, text):
    assert rows(tmp_path, text) == rows(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no sheet"),
        ("path,year\n", "lists no sheet"),
        ("file,date\na.tif,1950\n", "no header with the columns path and year"),
        ("path,year\na.tif,\n", "line 2: a.tif has no year"),
        ("path,year\n,1950\n", "line 2: the path is missing"),
        *(
            (f"path,year\na.tif,{y}\n", "not a possible year")
            for y in ("195", "19500", "2950", "1950s", "-1950", "1950.5")
        ),
        ("path,year\na.tif,1901-06\n", "line 2: '1901-06' may be a month or a span"),
        ("path,year,year_from\na.tif,1950,1960\n", "after year"),
        ("path,year\na.tif,1950\na.tif,1960\n", "line 3: a.tif is listed above"),
        ("path,year,scale\na.tif,1950,1:24,000\n", "more cells than the header"),
        ("path,year,proves\na.tif,1950,absence\n", "line 2: 'absence' is not what a sheet proves"),
        ("path,year,aligned\na.tif,1950,roughly\n", "'roughly' is not yes or no"),
        ("path,year,west\na.tif,1950,7\n", "not a box"),
        ("path,year,crs\na.tif,1950,Swiss please\n", "not a known CRS"),
    ],
)
def test_a_bad_catalogue_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(BadCatalogue, match=cause):
        rows(tmp_path, text)


def test_a_sheet_proves_both_unless_it_is_said_to_prove_presence(tmp_path):
    listed = rows(tmp_path, "path,year,Proves\na.tif,1950,\nb.tif,1950,Both\nc.tif,1950,PRESENCE\n")
    assert [row.presence_only for row in listed] == [False, False, True]
