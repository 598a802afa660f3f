import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from model_core.card import STARTER
from model_core.frame import Frame
from model_core.loading import load
from model_core.metrics import Tally, tally
from model_core.synthetic.series import make_series
from tests.conftest import legible


def find(*images):
    height, width = images[0].shape[:2]
    return load(STARTER).find([Frame(image) for image in images], (0, 0, width, height))[0]


def painted(tracks, shape, rim=200):
    labels = np.zeros(np.add(shape, (0, 2 * rim, 2 * rim)), np.int32)
    for number, track in enumerate(tracks, 1):
        for edition, footprint in track.footprints.items():
            rows, columns = np.nonzero(footprint.mask)
            labels[edition, rows + footprint.y + rim, columns + footprint.x + rim] = number
    return labels[:, rim:-rim, rim:-rim]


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
def test_the_starter_finds_buildings_of_each_kind(fill, ink, least_f1):
    score = Tally()
    for seed in (11, 12, 13):
        restyle = partial(legible, building_fill=fill, building_ink=ink)
        (edition,) = make_series(seed, 384, 384, buildings=25, editions=1, family="engraved", restyle=restyle)
        score += tally(painted(find(edition.image), (1, 384, 384)), edition.labels[None], speck_px=20)
    assert score.f1 >= least_f1


def test_no_building_is_lost_in_a_crowded_tile():
    rng = np.random.default_rng(0)
    image = np.full((420, 420, 3), 240, np.uint8)
    for y in range(10, 410, 20):
        for x in range(10, 410, 20):
            height, width, down, right = *rng.integers(8, 13, 2), *rng.integers(0, 4, 2)
            image[y + down : y + down + height, x + right : x + right + width] = 30
    assert 396 <= len(find(image)) <= 400


def test_a_building_missing_from_the_newest_edition_is_found_and_followed():
    blank = np.full((128, 128, 3), 240, np.uint8)
    built = blank.copy()
    built[50:62, 40:60] = 30
    (track,) = find(blank, built, built, blank)
    assert sorted(track.footprints) == [1, 2]
    assert np.allclose(track.footprints[1].box, (40, 50, 60, 62), atol=1)


def test_the_starter_is_small_and_holds_no_pickle():
    assert {path.suffix for path in STARTER.iterdir()} == {".json", ".safetensors"}
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 30e6


def test_the_inference_path_imports_on_a_bare_gpu_machine():
    absent = "peft safetensors huggingface_hub shapely pydantic pandas rasterio zarr pyarrow ray prefect".split()
    absent += ["skimage"]
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules.update(dict.fromkeys({absent})); import model_core.loading"],
        check=True,
    )
