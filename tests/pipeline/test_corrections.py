import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely

from model_core.errors import BadInput
from pipeline.corrections.apply import republish
from pipeline.corrections.book import Book
from pipeline.labels.source import Source
from pipeline.learning import split
from pipeline.run.folder import RunFolder
from pipeline.run.job import check_job
from pipeline.run.serial import run_serially
from pipeline.run.settings import Settings
from pipeline.synthetic_archive import PIXEL_M, YEARS
from pipeline.tables.query import query


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out", symlinks=True)


def judged(out):
    """Rejects one building, lets one go early, finds one earlier, and accepts one. Returns their ids."""
    book, every = Book(RunFolder(out)), query(out)
    old = every.loc[(every["first_seen"] == YEARS[0]) & (every["last_seen"] == YEARS[-1]), "building_id"].tolist()
    new = int(every.loc[every["built_after"] == YEARS[2], "building_id"].iloc[0])
    book.reject(old[0])
    book.mark(old[1], YEARS[-1], "absent")
    book.mark(new, YEARS[2], "present")
    book.accept(old[2])
    return old[0], old[1], new, old[2]


def test_corrections_change_their_buildings_alone_and_can_be_taken_back(out):
    before, (rejected, gone, earlier, accepted) = query(out), judged(out)
    assert query(out).equals(before) and republish(RunFolder(out)) and not republish(RunFolder(out))
    after, seen = query(out).set_index("building_id"), gpd.read_parquet(out / "observations")
    assert rejected not in after.index and rejected not in seen["building_id"].to_numpy()
    assert after.loc[gone, ["last_seen", "gone_by"]].tolist() == list(YEARS[2:])
    assert after.loc[gone, ["fate", "gone_confidence"]].tolist() == ["demolished", 1]
    assert after.loc[earlier, "first_seen"] == YEARS[2] and after.loc[accepted, "confidence"] == 1
    assert (seen.geometry.notna() == (seen["state"] == "present")).all()
    untouched = after[~after["flags"].str.contains("reviewed")]
    assert len(untouched) == len(before) - 4 and untouched.equals(before.set_index("building_id").loc[untouched.index])

    book = Book(RunFolder(out))
    assert len(book.originals()) == 4 and book.building(rejected)[0].empty
    for number in list(book.corrections):
        book.forget(number)
    assert republish(RunFolder(out)) and query(out).equals(before)


def test_corrections_outlast_other_results_and_other_ids_and_the_unmatched_are_listed(out, catalogue):
    rejected, gone, *_ = judged(out)
    places, folder = query(out).set_index("building_id").centroid, RunFolder(out)
    lost = Book(folder).corrections[gone].model_copy(update={"outline": shapely.box(0, 0, 9, 9).wkt, "building_id": 1})
    (folder.corrections / lost.name).write(lost.model_dump_json().encode())
    west, south, east, north = query(out).to_crs(4326).total_bounds
    for ledgers in ("tables", "state/spare"):
        shutil.rmtree(out / ledgers)
    run_serially(catalogue, out, bbox=(west, south + (north - south) / 9, east, north + 1e-3))
    run_serially(catalogue, out)
    after = query(out)
    assert len(after) == len(places) - 1 and (after.distance(places[rejected]) > 0).all()
    assert after.loc[after.centroid.distance(places[gone]).idxmin(), "gone_by"] == YEARS[-1]
    assert folder.applied_corrections()["unmatched"] == [lost.name] and Book(folder).unmatched == [lost]


def test_a_verdict_on_an_edition_stays_with_a_sheet_that_gets_another_year(out, catalogue, tmp_path):
    gone, last = judged(out)[1], YEARS[-1]
    sheet = Book(RunFolder(out)).building(gone)[1]["sheet"].iloc[-1]
    spanned = shutil.copytree(catalogue.parent, tmp_path / "scans") / catalogue.name
    spanned.write_text(catalogue.read_text().replace(f",{sheet},{last},", f",{sheet},{last}-1950,"))
    run_serially(spanned, out)
    book = Book(RunFolder(out))
    assert query(out).set_index("building_id").loc[gone, ["last_seen", "gone_by"]].tolist() == [YEARS[2], last]
    assert book.corrections[gone].states == {1950: "absent"} and not book.unmatched
    assert list(check_job(spanned, out, Settings()).earlier_years.values()) == [[last]]


def test_a_verdict_on_nothing_and_a_damaged_file_are_refused(out):
    book = Book(RunFolder(out))
    for verdict in (lambda: book.accept(10**6), lambda: book.mark(1, 1800, "absent")):
        with pytest.raises(BadInput):
            verdict()
    book.reject(1)
    next((out / "corrections").iterdir()).write_text("{")
    with pytest.raises(BadInput, match="not a correction"):
        republish(RunFolder(out))


def test_corrections_are_labels_for_training(out):
    with pytest.raises(BadInput, match="mapstrata review"):
        Source(out).read(None)
    book, outlines = Book(RunFolder(out)), query(out, standing_in=YEARS[-1]).set_index("building_id").geometry
    alone = [number for number, own in outlines.items() if (outlines.distance(own) < 8).sum() == 1]
    book.mark(alone[0], YEARS[-1], "present")
    marked = sum(np.count_nonzero(example.labels) for example in Source(out).read(None)["train"])
    book.mark(alone[0], YEARS[-1], "absent")
    (example,) = Source(out).read(None)["train"]
    assert marked - np.count_nonzero(example.labels) == pytest.approx(outlines[alone[0]].area / PIXEL_M**2, rel=0.15)
    judged(out)
    training, validation = split(Source(out), None, seed=0)
    assert len(training) > 3 and validation
