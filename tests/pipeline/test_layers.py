import json
import shutil
from dataclasses import asdict, replace

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pytest
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy.ndimage import gaussian_filter

from model_core.card import ModelCard
from model_core.errors import BadInput
from model_core.frame import Frame
from model_core.loading import load
from model_core.metrics import pixel_tally
from model_core.scale import Scale
from pipeline import learning
from pipeline.grid import Grid, Region
from pipeline.labels.source import Source
from pipeline.run.folder import RunFolder
from pipeline.run.job import ModelFolder
from pipeline.run.serial import run_serially
from pipeline.segment.layer import pieces
from pipeline.stitch.layer_seams import fates, join_pieces, measured
from pipeline.synthetic_archive import CRS, TRANSFORM, YEARS, write_scan

GRID, WHOLE = Grid(CRS, 0.7), Region(-128, 64, 256, 448)


def stitched(logits, chunk_px, part_m=1e9, disagreement=0.0):
    rng, tables = np.random.default_rng(0), []
    for cell in WHOLE.cells(chunk_px):
        region = (cell & WHOLE).padded(3)
        own = logits[region.within(WHOLE.padded(3))] + rng.normal(0, disagreement)
        tables.append(pieces(own, region, cell & WHOLE, 1, GRID))
    rows = pa.concat_tables(tables).to_pandas()
    return gpd.GeoDataFrame(join_pieces(rows, fates(*measured(rows), part_m)))


def blobs(seed):
    return 200 * gaussian_filter(np.random.default_rng(seed).normal(size=WHOLE.padded(3).shape), 9)


@pytest.mark.parametrize("seed", range(6))
def test_small_chunks_give_the_polygons_of_one(seed):
    whole, joined = stitched(blobs(seed), 4096), stitched(blobs(seed), 64)
    assert joined.is_valid.all() and (joined.geom_type == "Polygon").all() and abs(len(joined) - len(whole)) <= 1
    assert (whole.union_all() ^ joined.union_all()).buffer(-0.4 * GRID.resolution_m).area < 0.1


def test_dust_is_never_traced_and_changes_nothing():
    clean = np.full(WHOLE.padded(3).shape, -8.0)
    clean[100:140, 100:160] = 8
    dusty = clean.copy()
    dusty[200:380:3, 10:380:3] = 8
    ours, theirs = (pieces(logits, WHOLE.padded(3), WHOLE, 1, GRID) for logits in (dusty, clean))
    assert len(ours) == 1 and ours.equals(theirs)


@pytest.mark.parametrize("seed", range(6))
def test_chunks_that_disagree_leave_no_gap_overlap_or_sliver(seed):
    joined, sure = stitched(blobs(seed), 64, disagreement=0.3), stitched(blobs(seed) - 2.5, 4096)
    assert joined.is_valid.all() and joined.union_all().contains(sure.union_all())
    assert joined.area.sum() == pytest.approx(joined.union_all().area) and joined.area.min() >= 32 * 0.7**2


def test_a_network_is_left_in_parts_that_fit_together_and_name_their_whole():
    y, x = np.indices(WHOLE.padded(3).shape)
    streets = np.where((x % 50 < 8) | (y % 50 < 8), 8.0, -8)
    whole, parts = stitched(streets, 64), stitched(streets, 64, part_m=128 * 0.7)
    assert len(whole) == 1 and len(parts) > 8 and parts["whole"].nunique() == 1 and parts.area.min() > 300
    assert parts.union_all().equals(whole.geometry.iloc[0]) and parts.area.sum() == pytest.approx(whole.area.sum())


def iou(out, year, truth):
    features = gpd.read_parquet(out / "layers/marsh", filters=[("year", "=", year)])
    return pixel_tally(rasterize(features.geometry, truth.shape, transform=TRANSFORM), truth).iou


@pytest.fixture(scope="module")
def mapped(marshland, marsh_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("marshland")
    run_serially(marshland.write(folder / "scans", across=2), folder / "out", model=[marsh_model], chunk=256)
    return folder


def test_a_run_gives_each_years_polygons_beside_the_buildings(mapped, marshland):
    features = gpd.read_parquet(mapped / "out/layers/marsh")
    assert list(features) == ["feature_id", "year", "geometry", "confidence", "whole_id"] and features.crs == CRS
    assert features.is_valid.all() and features["feature_id"].is_unique and features["confidence"].between(0.5, 1).all()
    for year, edition in zip(marshland.years, marshland.editions, strict=True):
        assert iou(mapped / "out", year, edition.labels) > 0.85
        assert np.ptp(features[features["year"] == year].bounds[["minx", "maxx"]], axis=1).max() > 630  # The channel.
    assert len(gpd.read_parquet(mapped / "out/buildings")) > 30
    assert "Layer: marsh" in (mapped / "out/report.html").read_text()


def test_a_layer_outlasts_a_run_without_its_model_and_comes_back_when_deleted(mapped, marsh_model, tmp_path):
    out, catalogue = shutil.copytree(mapped / "out", tmp_path / "out", symlinks=True), mapped / "scans/catalogue.csv"
    before, records = gpd.read_parquet(out / "layers/marsh"), RunFolder(out).records("segment")
    run_serially(catalogue, out, chunk=256)
    assert gpd.read_parquet(out / "layers/marsh").equals(before)
    assert json.loads((out / "tables/current/manifest.json").read_text())["layers"]["marsh"]["from_earlier_run"]
    for lost in ("layers/marsh", "layers/marsh/part-0.parquet"):
        (out / lost).unlink()
        run_serially(catalogue, out, chunk=256, model=marsh_model)
        assert gpd.read_parquet(out / "layers/marsh").equals(before) and RunFolder(out).records("segment") == records


def test_a_damaged_layer_is_not_carried_on_by_a_run_without_its_model(mapped, tmp_path):
    out, catalogue = shutil.copytree(mapped / "out", tmp_path / "out", symlinks=True), mapped / "scans/catalogue.csv"
    (out / "layers/marsh/part-0.parquet").write_bytes(b"PAR1")
    with pytest.raises(BadInput, match="Give that --model, or delete .*layers/marsh"):
        run_serially(catalogue, out)


def test_a_users_own_folder_is_not_replaced_by_a_layer(finished, catalogue, marsh_model, tmp_path):
    out = shutil.copytree(finished, tmp_path / "out", symlinks=True)
    (out / "layers/marsh").mkdir(parents=True)
    with pytest.raises(BadInput, match="Mapstrata did not write this"):
        run_serially(catalogue, out, model=marsh_model)


def test_a_finer_scan_is_resampled_and_a_blank_one_gives_an_empty_layer(marshland, marsh_model, tmp_path):
    edition = marshland.editions[0]
    write_scan(tmp_path / "fine.tif", edition.image[:256].repeat(3, 0).repeat(3, 1), TRANSFORM @ Affine.scale(1 / 3))
    write_scan(tmp_path / "blank.tif", np.full((200, 200, 3), 255, np.uint8))
    for name in ("fine", "blank"):
        (tmp_path / "c.csv").write_text(f"path,year,scale\n{name}.tif,{YEARS[0]},25000\n")
        run_serially(tmp_path / "c.csv", tmp_path / name, model=marsh_model)
    assert iou(tmp_path / "fine", YEARS[0], edition.labels[:256]) > 0.85
    assert gpd.read_parquet(tmp_path / "blank/layers/marsh").empty


def test_a_box_clips_the_layer(mapped, marsh_model, tmp_path):
    west, south, east, north = gpd.read_parquet(mapped / "out/layers/marsh").to_crs(4326).total_bounds
    box = west, south, (west + east) / 2, north
    run_serially(mapped / "scans/catalogue.csv", tmp_path / "out", model=marsh_model, bbox=box)
    features = gpd.read_parquet(tmp_path / "out/layers/marsh").to_crs(4326)
    assert len(features) and features.within(shapely.box(*box).buffer(1e-6)).all()


def test_a_box_keeps_the_rest_of_a_layer_and_its_features_stay_connected(mapped, marsh_model, tmp_path):
    out = shutil.copytree(mapped / "out", tmp_path / "out", symlinks=True)
    before = gpd.read_parquet(out / "layers/marsh")
    west, south, east, north = before.to_crs(4326).total_bounds
    box = west, south, (west + east) / 2, north
    run_serially(mapped / "scans/catalogue.csv", out, model=marsh_model, bbox=box, chunk=1024)
    after = gpd.read_parquet(out / "layers/marsh")
    assert len(after) > len(before) and after["feature_id"].is_unique
    assert after["whole_id"].nunique() == (after["whole_id"] == after["feature_id"]).sum() == len(before)
    assert after.area.sum() == pytest.approx(before.area.sum(), rel=0.002)


def test_where_the_ground_is_cut_changes_next_to_nothing(marsh_model, marshland):
    model, frame = load(marsh_model), Frame(np.tile(marshland.editions[0].image, (2, 2, 1)), origin_xy=(-77, 1001))
    whole, part = model.logits(frame, (-100, 990, 900, 2000)), model.logits(frame, (333, 1444, 700, 1800))
    assert 0.02 < (part > 0).mean() < 0.5 and ((whole[454:810, 433:800] > 0) != (part > 0)).mean() < 1e-3


def test_sam2s_tiles_draw_on_the_seeds_and_on_earlier_tiles(marsh_tiles, marshland, monkeypatch, tmp_path):
    """Its card is cut back to format 2, in which every layer was of this kind."""
    card = asdict(learning.train(Source(marsh_tiles), tmp_path, layer="marsh", segmenter="sam2", steps=3))
    earlier = {
        name: card[name] for name in card.keys() - {"segmenter", "large", "cleaning_px", "least_area_px", "distilled"}
    }
    (tmp_path / "model.json").write_text(json.dumps(earlier | {"format": 2}))
    model, frame = load(tmp_path), Frame(np.tile(marshland.editions[0].image, (3, 1, 1)))

    def logits():
        return model.logits(frame, (0, 0, 300, 1400))

    monkeypatch.setattr("model_core.layers.bank.MIN_QUALITY", 1)
    seeded = logits()
    assert (seeded == logits()).all()
    monkeypatch.setattr("model_core.layers.bank.MIN_QUALITY", 0)
    assert (seeded != logits())[300:].any() and (seeded == logits())[:200].all()
    model.seeds["memories"] *= 0
    assert (seeded != logits())[:200].any()


def test_a_model_of_unknown_dpi_goes_by_the_archives_usual_scans(marsh_model, tmp_path):
    folder = shutil.copytree(marsh_model, tmp_path / "model")
    replace(ModelCard.read(folder), dpi=None, zoom=0.5).write(folder)
    model = ModelFolder.read(folder, usual_dpi=600)
    assert [model.card.zoom_from(Scale(dpi=dpi)) for dpi in (600, 150)] == [0.5, 2]
    assert model.digest != ModelFolder.read(folder, usual_dpi=300).digest
