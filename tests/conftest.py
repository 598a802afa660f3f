from dataclasses import replace
from uuid import uuid4

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.rig.store import BUCKET, running_store
from model_core.synthetic.series import make_series
from pipeline import learning
from pipeline.labels.source import Source
from pipeline.run.serial import run_serially
from pipeline.storage.location import locate
from pipeline.synthetic_archive import YEARS, SyntheticArchive

MISSING = (YEARS[1], "B2")


def legible(style, **changes):
    """Solid black on a sharp scan: tests of the pipeline should not hang on the model's hardest cases."""
    return replace(
        style, **{"building_fill": "solid", "building_ink": "black", "scan_pixel": 1, "odd_share": 0} | changes
    )


@pytest.fixture(scope="session")
def archive():
    return SyntheticArchive(make_series(7, 512, 512, buildings=60, max_shift_px=5, family="plain", restyle=legible))


@pytest.fixture(scope="session")
def catalogue(archive, tmp_path_factory):
    """Four editions of four sheets, with one sheet missing."""
    return archive.write(tmp_path_factory.mktemp("scans"), across=2, missing=[MISSING])


@pytest.fixture(scope="session")
def finished(catalogue, tmp_path_factory):
    """A complete run of the catalogue. Tests that change it must copy it."""
    out = tmp_path_factory.mktemp("finished") / "out"
    run_serially(catalogue, out)
    return out


@pytest.fixture(scope="session")
def store():
    with running_store() as running:
        yield running


@pytest.fixture
def bucket(store, monkeypatch):
    """An empty folder on a real S3 server."""
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    yield locate(f"s3://{BUCKET}/{uuid4().hex} ä")
    store.fail(0)


@pytest.fixture(params=["disk", "bucket"])
def anywhere(request, tmp_path):
    return locate(tmp_path / "out") if request.param == "disk" else request.getfixturevalue("bucket")


def with_marsh(image, seed):
    """The map with pools and a channel from edge to edge in a colour of their own, and their mask."""
    rng, mask = np.random.default_rng(seed), np.zeros(image.shape[:2], np.uint8)
    for _ in range(4):
        cv2.circle(mask, rng.integers(len(mask), size=2).tolist(), int(rng.integers(20, 50)), 1, -1)
    cv2.line(mask, (0, int(rng.integers(len(mask)))), (mask.shape[1], int(rng.integers(len(mask)))), 1, 9)
    return np.where(mask[..., None], image * [0.2, 0.8, 0.8], image).astype(np.uint8), mask


def write_tiles(folder, tiles, images="images", labels="labels"):
    """`tiles` maps names to an image and a mask."""
    for name, pair in tiles.items():
        for kind, pixels in zip((images, labels), pair, strict=True):
            (folder / kind / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / kind / f"{name}.png")
    return folder


@pytest.fixture(scope="session")
def marsh_tiles(archive, tmp_path_factory):
    tiles = {f"tile{n}": with_marsh(edition.image, n) for n, edition in enumerate(archive.editions)}
    return write_tiles(tmp_path_factory.mktemp("marsh"), tiles)


@pytest.fixture(scope="session")
def marsh_model(marsh_tiles, tmp_path_factory):
    learning.train(Source(marsh_tiles, dpi=508), out := tmp_path_factory.mktemp("marsh-model"), layer="marsh", steps=8)
    return out


@pytest.fixture(scope="session")
def marshland(archive):
    """Two editions whose labels are marshes that the model has not seen."""
    pairs = (with_marsh(edition.image, 50 + n) for n, edition in enumerate(archive.editions[-1:] * 2))
    return SyntheticArchive([replace(archive.editions[-1], image=i, labels=mask) for i, mask in pairs], YEARS[:2])
