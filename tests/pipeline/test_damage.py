"""Files of a run that are deleted or cut short are noticed, and made again or named."""

import os
import shutil

import geopandas as gpd
import numpy as np
import pytest

from pipeline.cube.store import Cube
from pipeline.errors import BadRunFolder
from pipeline.run.damage import checked_status
from pipeline.run.folder import RunFolder
from pipeline.run.serial import run_serially
from pipeline.run.stored_cube import StoredCube
from pipeline.synthetic_archive import YEARS, write_scan
from pipeline.tables.query import query
from tests.pipeline.cubes import SHEET, ingest


@pytest.fixture(scope="module")
def renumbered(catalogue, tmp_path_factory):
    """One sheet's run and its catalogue. It began with fewer editions, so only the ledger knows its ids."""
    scans = shutil.copytree(catalogue.parent, tmp_path_factory.mktemp("damage") / "scans")
    for years in (YEARS[-1:], YEARS[-2:]):
        (scans / "c.csv").write_text("\n".join(["path,year", *(f"B2_{year}.tif,{year}" for year in years)]))
        run_serially(scans / "c.csv", scans.parent / "out")
    return scans / "c.csv", scans.parent / "out"


def damaged_copy(run, to, deleted=(), cut=()):
    out = shutil.copytree(run, to, symlinks=True)
    for pattern in (*deleted, *cut):
        assert (paths := list(out.glob(pattern))), pattern
        for path in paths:
            if pattern in cut:
                os.truncate(path, path.stat().st_size // 2)
            else:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    return out


@pytest.mark.parametrize(
    ("deleted", "cut"),
    [
        (["cube.zarr/pixels/0"], ["cube.zarr/overviews/4/sheet/1/*/*"]),
        (["cube.zarr/year/c"], ["report.html"]),
        (["tables/current/ledger", "state/spare", "state/places/*.lineage.parquet"], []),
        (["tables"], ["run.json"]),
        (["lineage"], ["tables/current/manifest.json", "observations/*", "tables/current/ledger/*"]),
        ([], ["state/*.json", "state/*/*.json", "state/segment/*"]),
    ],
)
def test_what_is_damaged_is_noticed_and_made_again_with_the_same_ids(renumbered, tmp_path, deleted, cut):
    (catalogue, whole), out = renumbered, damaged_copy(renumbered[1], tmp_path / "out", deleted, cut)
    assert not checked_status(RunFolder(out))["complete"]
    run_serially(catalogue, out)
    assert checked_status(RunFolder(out))["complete"] and query(out).equals(query(whole))
    assert gpd.read_parquet(out / "observations").equals(gpd.read_parquet(whole / "observations"))
    for level in (1, 4):
        cubes = [Cube(run / "cube.zarr", level=level) for run in (out, whole)]
        assert all(np.array_equal(*(cube.read(y, cube.extent).pixels for cube in cubes)) for y in YEARS[-2:])


def test_a_deleted_chunk_is_not_read_as_blank(archive, tmp_path):
    write_scan(tmp_path / "a.tif", image := archive.editions[-1].image)
    cube = ingest(tmp_path, ["a.tif,1900"])[0]
    for file in cube.files(1900, SHEET).values():
        file.remove()
    with pytest.raises(BadRunFolder, match="damaged or missing"):
        StoredCube(RunFolder(tmp_path / "out"))
    assert np.array_equal(ingest(tmp_path, ["a.tif,1900"])[0].read(1900, SHEET).pixels, image)


def test_what_cannot_be_made_again_is_named_and_the_advice_works(renumbered, tmp_path):
    catalogue, whole = renumbered
    out = damaged_copy(whole, tmp_path / "out", cut=["buildings/*"])
    with pytest.raises(BadRunFolder, match="buildings/part-0.parquet: damaged or missing. Repeat"):
        query(out)
    with pytest.raises(BadRunFolder, match="what lies outside it. Repeat the run without --bbox"):
        run_serially(catalogue, out, bbox=tuple(query(whole)[:1].to_crs(4326).total_bounds))
    out = damaged_copy(out, tmp_path / "worse", cut=["tables/current/ledger/*", "state/spare/*/ledger/*"])
    with pytest.raises(BadRunFolder, match="nothing else has their ids"):
        run_serially(catalogue, out)
    out = damaged_copy(out, tmp_path / "afresh", deleted=["tables", "state/spare"])
    run_serially(catalogue, out)
    assert len(query(out)) == len(query(whole)) and not query(out).equals(query(whole))
