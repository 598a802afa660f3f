"""A run depends on no link, and replaces only what it wrote."""

import errno
import shutil
from pathlib import Path

import geopandas as gpd
import pytest
import shapely

from pipeline.errors import BadSettings
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.stitch.dating import YEARS as DATES
from pipeline.synthetic_archive import YEARS
from pipeline.tables.count import count
from pipeline.tables.export import SUFFIXES, listed, save
from pipeline.tables.query import query


def without_the_oldest(catalogue, folder):
    """A catalogue whose run numbers the buildings in another way."""
    scans = shutil.copytree(catalogue.parent, folder / "scans")
    lines = catalogue.read_text().splitlines()
    (scans / "newer.csv").write_text("\n".join(line for line in lines if str(YEARS[0]) not in line))
    return scans / "newer.csv", scans / catalogue.name


def refuse_links(monkeypatch):
    def refused(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "symlink_to", refused)
    monkeypatch.setattr("os.link", refused)


def test_a_copy_that_lost_its_links_answers_and_keeps_its_ids(catalogue, tmp_path):
    newer, whole = without_the_oldest(catalogue, tmp_path)
    for own in (newer, whole):
        run_serially(own, out := tmp_path / "out")
    before = query(out)
    (out / "buildings/my_style.qml").write_text("mine")
    for link in [path for path in out.rglob("*") if path.is_symlink()]:
        link.unlink()
    assert query(out).equals(before)
    run_serially(whole, out)
    assert query(out).equals(before) and RunFolder(out).has_table("buildings")
    assert (out / "buildings/my_style.qml").read_text() == "mine"


def test_a_disk_without_links_holds_a_run_through_two_publications(catalogue, finished, tmp_path, monkeypatch):
    refuse_links(monkeypatch)
    for own in without_the_oldest(catalogue, tmp_path):
        run_serially(own, out := tmp_path / "out")
    assert RunFolder(out).status()["complete"] and not any(path.is_symlink() for path in out.rglob("*"))
    assert len(gpd.read_parquet(out / "buildings")) == len(query(out)) == len(query(finished))


@pytest.mark.parametrize("links", [True, False], ids=["with its links", "following its links"])
def test_a_users_file_beside_a_table_outlasts_later_publications(catalogue, finished, tmp_path, links):
    out = shutil.copytree(finished, tmp_path / "out", symlinks=links)
    (out / "buildings/my_style.qml").write_text("mine")
    for _ in range(2):
        shutil.rmtree(out / "state/stitch")
        run_serially(catalogue, out)
    assert (out / "buildings/my_style.qml").read_text() == "mine"


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("columns", [["path", "year"], ["town", "buildings"], ["my_notes", *DATES]])
def test_an_export_replaces_an_earlier_one_and_nothing_else(finished, tmp_path, suffix, columns):
    found, ours, theirs = query(finished), tmp_path / f"ours{suffix}", tmp_path / f"buildings{suffix}"
    for rows in (found, found[:0], found):
        save(rows, ours, "buildings", listed)
    save(count(finished, "built"), ours, "counts")
    save(found, ours, "buildings", listed)
    save(
        gpd.GeoDataFrame(dict.fromkeys(columns, [1900]), geometry=[shapely.Point(7, 47)], crs=4326),
        theirs,
        "buildings",
    )
    before = theirs.read_bytes()
    with pytest.raises(BadSettings, match="did not write"):
        save(found, theirs, "buildings", listed)
    assert theirs.read_bytes() == before
