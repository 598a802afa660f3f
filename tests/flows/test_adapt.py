"""`adapt`, with the real networks."""

import json
from itertools import product
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import shapes

from model_core.adaptation import adapt as adaptation
from model_core.adaptation.translators import Translator
from model_core.card import STARTER, ModelCard
from model_core.synthetic.series import make_series
from model_core.training import stint
from pipeline.adaptation.adapt import adapt
from pipeline.run.serial import run_serially
from pipeline.synthetic_archive import CRS, TRANSFORM, write_scan
from tests.conftest import legible, write_tiles

POOLS = [(60 + 130 * column, 60 + 130 * row) for row in range(4) for column in range(4)]
LAYER = "adapt maps.csv --vectors pools.geojson --layer pools --buffer 15 --contemporary 2020 --out model".split()


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_pools(image, centres, colour):
    mask = np.zeros(image.shape[:2], np.uint8)
    for centre in centres:
        cv2.circle(mask, centre, 12, 1, -1)
    return np.where(mask[..., None], np.uint8(colour), image), mask


@pytest.fixture
def pools(archive):
    """Blue today and green in 1900, when every fourth had not been dug. The vectors are points, and off by 4 px."""
    old = [pool for number, pool in enumerate(POOLS) if number % 4]
    write_scan(Path("1900.tif"), with_pools(archive.editions[-1].image, old, (40, 150, 60))[0])
    write_scan(Path("2020.tif"), with_pools(archive.editions[-1].image, POOLS, (60, 90, 230))[0])
    Path("maps.csv").write_text("path,year\n1900.tif,1900\n2020.tif,2020\n")
    off = POOLS + np.random.default_rng(0).normal(0, 4, (len(POOLS), 2))
    points = gpd.GeoSeries(shapely.points(*(TRANSFORM @ off.T)), crs=CRS)
    points.to_crs(4326).to_file("pools.geojson")
    return points


def test_faulty_vectors_teach_a_layer_that_runs_and_can_be_refined(mapstrata, pools, archive):
    assert mapstrata(*LAYER, "--steps", 5)[0] == 0
    card = ModelCard.read(Path("model"))
    assert card.training["data"]["method"] == "overlay" and card.training["data"]["years"] == [1900, 2020]
    assert np.asarray(Image.open("model/pairs.png")).std() > 10
    test = write_tiles(Path("test"), {"a": with_pools(archive.editions[0].image[::-1], POOLS[3:], (40, 150, 60))})
    figures = json.loads(mapstrata("evaluate", test, "--model", "model", "--json")[1])
    assert figures["instance_f1_0.1"] > 0.9 and figures["pixel_f1"] > 0.75
    run_serially("maps.csv", "run", model="model")
    assert gpd.read_parquet("run/layers/pools")["year"].value_counts().to_dict() == {2020: 16, 1900: 12}
    assert mapstrata("train", test, "--model", "model", "--out", "refined", "--steps", 1)[0] == 0
    assert (card.cleaning_px, ModelCard.read(Path("refined")).cleaning_px) == (5, 0) and 100 < card.least_area_px < 250


def test_footprints_from_another_continent_teach_buildings_that_the_starter_misses(mapstrata):
    def blue(style):
        return legible(style, building_ink="blue", grey=False)

    own, other, test = (
        make_series(seed, 384, 384, buildings=40, editions=1, family="plain", restyle=blue)[0] for seed in (1, 2, 3)
    )
    write_scan(Path("old.tif"), own.image)
    Path("maps.csv").write_text("path,year,scale\nold.tif,1900,25000\n")
    outlines = [shapely.geometry.shape(shape) for shape, _ in shapes(other.labels, other.labels > 0)]
    gpd.GeoSeries(outlines, crs="EPSG:32718").translate(5e5, 8e6).to_file("today.gpkg")
    assert mapstrata("adapt", "maps.csv", "--vectors", "today.gpkg", "--out", "model", "--steps", 8)[0] == 0
    tiles = write_tiles(Path("test"), {"a": (test.image, test.labels.astype(np.uint16))})
    before, after = (json.loads(mapstrata("evaluate", tiles, "--json", "--model", m)[1]) for m in (STARTER, "model"))
    assert after["f1"] > max(before["f1"] + 0.1, 0.7)


@pytest.mark.parametrize(
    ("method", "segmenter"), [("cut", "unet"), ("cyclegan", "fcn"), ("pix2pix", "deeplabv3"), ("print", "mobilenetv3")]
)
def test_each_method_and_segmenter_gives_a_model_that_was_trained(mapstrata, pools, method, segmenter):
    code, _, said = mapstrata(*LAYER, "--method", method, "--segmenter", segmenter, "--steps", 1)
    card = ModelCard.read(Path("model"))
    assert code == 0 and card.segmenter == segmenter and card.training["steps"] == 1
    assert ("too few to judge" in said) == ("translator" in card.training) == (method != "print")


def test_one_bent_road_and_a_tiled_modern_map_give_a_fair_share_of_old_samples(archive, monkeypatch):
    image, rows, taken = np.tile(archive.editions[-1].image, (2, 2, 1)), ["path,year,scale", "old.tif,1900,25000"], {}
    write_scan(Path("old.tif"), image)
    for x, y in product(range(0, 1024, 256), repeat=2):
        write_scan(Path(f"{x}-{y}.tif"), image[y : y + 256, x : x + 256], TRANSFORM @ Affine.translation(x, y))
        rows.append(f"{x}-{y}.tif,2020,")
    Path("maps.csv").write_text("\n".join(rows))
    road = shapely.LineString([TRANSFORM @ xy for xy in ((30, 30), (990, 30), (990, 990))])
    gpd.GeoSeries([shapely.GeometryCollection([road])], crs=CRS).to_file("road.gpkg")
    monkeypatch.setattr("pipeline.adaptation.adapt._SAMPLES", 8)
    monkeypatch.setattr(adaptation, "adapt_model", lambda material, method, **_: taken.update({method: material}))
    for method in (None, "pix2pix"):
        adapt("maps.csv", "road.gpkg", "model", layer="roads", buffer=4, contemporary=2020, method=method)
    assert len(taken["overlay"].historical) == 4 and taken["overlay"].scale.dpi == 508
    assert all(np.abs(old.twin - old.image.astype(int)).mean() < 9 for old in taken["pix2pix"].historical)


def test_an_interrupted_translator_goes_on(mapstrata, pools, monkeypatch):
    step, calls = Translator.step, []

    def counted(self, pace):
        calls.append(pace)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return step(self, pace)

    monkeypatch.setattr(Translator, "step", counted)
    monkeypatch.setattr(stint, "_SAVE_SECONDS", 0)
    command = *LAYER, "--method", "cut", "--steps", 2
    assert mapstrata(*command)[0] == 130
    assert "other labels or settings" in mapstrata(*command, "--no-keep")[2]
    assert mapstrata(*command)[0] == 0 and len(calls) == 3 and not Path("model/unfinished").exists()


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--vectors empty.gpkg", "empty.gpkg: has no shapes"),
        ("--vectors nowhere.shp --buffer 9", "nowhere.shp: has no CRS"),
        ("--vectors far.gpkg --buffer 9 --contemporary 2020", "far.gpkg: no feature lies on a sheet of 2020"),
        ("--vectors far.gpkg --buffer 9 --method overlay", "no feature lies on an old sheet"),
        ("--vectors pools.geojson", "--buffer METRES"),
        ("--vectors pools.geojson --buffer 0.01", "smaller than a pixel"),
        ("--vectors one.gpkg --buffer 5 --layer x --method cut", "too few of its features"),
        ("--vectors pools.geojson --buffer -1", "no width"),
        ("--vectors pools.geojson --buffer 9 --contemporary 2019", "Give one of 1900, 2020"),
        ("--vectors pools.geojson --buffer 9 --method pix2pix", "needs a --contemporary"),
        ("--vectors pools.geojson --method print --no-keep", "only a translator"),
        ("--vectors pools.geojson --no-keep", "only a translator"),
        ("--vectors pools.geojson --layer buildings --segmenter unet", "not buildings"),
        ("--vectors pools.geojson --method best", "Choose from"),
        ("--vectors pools.geojson --segmenter unet", "Give --layer"),
    ],
)
def test_bad_input_gets_one_line_before_training_starts(mapstrata, pools, flags, cause):
    pools[:0].to_file("empty.gpkg", geometry_type="Point")
    pools.set_crs(None, allow_override=True).to_file("nowhere.shp")
    pools[:1].to_file("one.gpkg")
    pools.translate(5e4).to_file("far.gpkg")
    code, out, error = mapstrata("adapt", "maps.csv", "--out", "model", *flags.split())
    assert (code, out, error.count("\n")) == (2, "", 1) and cause in error and not Path("model").exists()
