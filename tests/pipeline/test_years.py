import pandas as pd
import pytest

from pipeline.catalogue.rows import read_rows
from pipeline.register.known import agreement
from pipeline.register.match import ADDED
from pipeline.years import parse_years


@pytest.mark.parametrize(
    "text",
    "1950|c.1950|ca. 1950|um 1950|[1950?]|1950,00|1’950|1950-06|06/1950|19500601|1950-06-01T12:00:00+01:00|1. Juni 1950"
    "|June 1, 1950|Thursday, 1 June 1950|01-Jun-1950|6/1/1950 0:00|1950 (reprinted 1962)|published 1950".split("|"),
)
def test_a_year_is_read_however_it_is_written(text):
    assert parse_years(text) == (1950, 1950)


@pytest.mark.parametrize(
    ("text", "years"),
    [
        ("1904/05", (1904, 1905)),
        ("1911-12", (1911, 1912)),
        ("1896/97", (1896, 1897)),
        ("1896-7", (1896, 1897)),
        ("1899/00", (1899, 1900)),
        ("1956 – 1973", (1956, 1973)),
        ("c.1900 to c.1905", (1900, 1905)),
        ("1947 (rev. 56)", (1947, 1956)),
        ("1995 rev.02", (1995, 2002)),
        ("1956, photorevised 1968 and 1973", (1956, 1973)),
        ("Surveyed: 1850-52, Revised: 1893, Published: 1896", (1850, 1893)),
    ],
)
def test_a_span_gives_its_first_and_last_year(text, years):
    assert parse_years(text) == years


@pytest.mark.parametrize(
    "text",
    "vor 1919|après 1919|<1919|1919+|1919-|bis 1919|1919 or later|1919 or 1920|1919, 1930|1973-1956|1850-47|1901-06"
    "|1947 rev. 2|1947 (2)|rev. 56|before June 1950|vor 1. Juni 1950|19th century|190?".split("|"),
)
def test_what_may_mean_another_year_is_refused(text):
    with pytest.raises(ValueError, match="month or a span|not a possible year"):
        parse_years(text)


def test_a_span_in_a_catalogue_is_year_from_and_year(tmp_path):
    (tmp_path / "c.csv").write_text("path,year,year_from\na,1904/05,\nb,1956/73,1950\nc,1920,1911-12\n")
    spans = [(row.year_from, row.year) for row in read_rows(tmp_path / "c.csv")]
    assert spans == [(1904, 1905), (1950, 1973), (1911, 1920)]


def test_a_register_is_checked_only_by_its_single_years():
    own = pd.DataFrame({"built": ["1925", "19250601", "vor 1919", "1904/05", "1919-1945"]})
    found = agreement(own.assign(**dict.fromkeys(ADDED, 0) | {"built_after": 1920, "first_seen": 1930}), "built")
    assert (found["compared"], found["inside"], found["unread"]) == (2, 2, 3)
