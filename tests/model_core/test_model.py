import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from model_core.card import MAPSAM2, STARTER
from model_core.evaluation import painted
from model_core.frame import Frame
from model_core.loading import load
from model_core.metrics import Tally, pixel_tally, tally
from model_core.synthetic.series import make_series
from model_core.synthetic.world.scene import make_scene
from tests.conftest import legible


def find(*images, model=STARTER, zoom=1):
    height, width = images[0].shape[:2]
    return load(model).find([Frame(image, symbol_zoom=zoom) for image in images], (0, 0, width, height))


@pytest.mark.parametrize(("model", "zoom"), [(STARTER, 0.8), (MAPSAM2, 1)], ids=["starter", "mapsam2"])
@pytest.mark.parametrize(
    ("fill", "ink", "least_f1"),
    [
        ("solid", "black", 0.85),
        ("solid", "red", 0.85),
        ("solid", "purple", 0.85),
        ("hatched", "black", 0.75),
        ("outlined", "black", 0.7),
    ],
)
def test_the_shipped_models_find_buildings_of_each_kind(model, zoom, fill, ink, least_f1):
    score = Tally()
    for seed in (11, 12, 13):
        restyle = partial(legible, building_fill=fill, building_ink=ink)
        (edition,) = make_series(seed, 384, 384, buildings=25, editions=1, family="engraved", restyle=restyle)
        score += tally(
            painted(*find(edition.image, model=model, zoom=zoom), 1, 384, 384), edition.labels[None], speck_px=20
        )
    # The reader has also learnt maps on which an open square is a tank or a yard.
    assert score.f1 >= (0.55 if (model, fill) == (STARTER, "outlined") else least_f1)


@pytest.mark.parametrize(("genre", "least_iou"), [("topographic", 0.6), ("town plan", 0.75), ("cadastre", 0.85)])
def test_the_starter_outlines_the_buildings_of_any_legend(genre, least_iou):
    pixels = Tally()
    for seed in range(8):
        scene = make_scene(np.random.default_rng(seed), 384, genre)
        pixels += pixel_tally(painted(*find(scene.image, zoom=0.8), 1, 384, 384), scene.labels[None])
    assert pixels.iou > least_iou


def test_a_courtyard_block_is_whole_and_houses_a_pixel_apart_stay_apart():
    (edition,) = make_series(4, 384, 384, buildings=20, editions=1, family="plain", restyle=legible)
    image = edition.image
    image[90:300, 90:300] = edition.style.paper
    image[110:230, 110:270], image[126:214, 126:254] = 30, edition.style.paper
    for left in range(120, 250, 13):
        image[255:269, left : left + 12] = 30
    ids = painted(*find(image), 1, 384, 384)[0]
    assert len(np.unique(ids[262, 126:256:13])) == 10 and ids[262, 126:256:13].all()
    assert (ids == ids[115, 115]).sum() == pytest.approx(120 * 160 - 88 * 128, rel=0.05)


def test_no_building_is_lost_in_a_crowded_tile():
    rng = np.random.default_rng(0)
    image = np.full((420, 420, 3), 240, np.uint8)
    for y in range(10, 410, 20):
        for x in range(10, 410, 20):
            height, width, down, right = *rng.integers(8, 13, 2), *rng.integers(0, 4, 2)
            image[y + down : y + down + height, x + right : x + right + width] = 30
    assert 396 <= len(find(image)[0]) <= 400


@pytest.mark.parametrize("model", [STARTER, MAPSAM2], ids=["starter", "mapsam2"])
def test_a_building_missing_from_the_newest_edition_is_found_and_followed(model):
    blank = np.full((128, 128, 3), 240, np.uint8)
    built = blank.copy()
    built[50:62, 40:60] = 30
    (track,), _ = find(blank, built, built, blank, model=model)
    assert sorted(track.footprints) == [1, 2]
    assert np.allclose(track.footprints[1].box, (40, 50, 60, 62), atol=1)


def test_the_shipped_models_are_small_and_hold_no_pickle():
    files = [*STARTER.iterdir(), *MAPSAM2.iterdir()]
    assert {path.suffix for path in files} == {".json", ".safetensors"}
    assert sum(path.stat().st_size for path in files) < 40e6


def test_the_inference_path_imports_on_a_bare_gpu_machine():
    absent = "peft safetensors huggingface_hub shapely pydantic pandas rasterio zarr pyarrow ray prefect".split()
    absent += ["skimage"]
    subprocess.run(
        [
            sys.executable,
            "-c",
            f"import sys; sys.modules.update(dict.fromkeys({absent})); import model_core.loading, model_core.tracking",
        ],
        check=True,
    )
