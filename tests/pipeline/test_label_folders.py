import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

from model_core.errors import BadInput
from pipeline.labels.source import Source
from pipeline.learning import split
from tests.conftest import write_tiles

IMAGE = np.random.default_rng(0).integers(0, 255, (90, 100, 3), np.uint8)
IDS = np.zeros((90, 100), np.uint8)
IDS[10:30, 10:30], IDS[50:70, 20:40], IDS[50:80, 60:90] = 1, 2, 3
MASK = (IDS > 0).astype(np.uint8)
CLASSES = np.where(MASK, 7, np.indices(MASK.shape)[1] % 10 // 8 * 3).astype(np.uint8)


def palette(values):
    picture = Image.fromarray(values)
    picture.putpalette([255, 255, 255, 200, 0, 0])
    return picture


@pytest.mark.parametrize(
    ("name", "picture", "value"),
    [
        ("a.png", Image.fromarray(MASK * 255), None),
        ("A.PNG", Image.fromarray(MASK > 0), None),
        ("a.png", palette(MASK), None),
        ("a.tif", Image.fromarray(MASK.astype(np.float32)), None),
        ("a.png", Image.fromarray(MASK.astype(np.uint16) * 65535), None),
        ("a.jpg", Image.fromarray(MASK * 255), None),
        ("a.png", Image.fromarray(np.dstack([MASK * 255] * 3)), None),
        ("a.png", Image.fromarray(np.dstack([MASK * 0 + 255, MASK * 0, MASK * 0, MASK * 255])), None),
        ("a.png", Image.fromarray(np.dstack([MASK * 0, MASK * 0, MASK * 0, MASK * 255])), None),
        ("a.png", Image.fromarray(cv2.GaussianBlur(MASK * 255, (3, 3), 0.6)), None),
        ("a.png", Image.fromarray(CLASSES), 7),
        ("a.png", Image.fromarray(np.dstack([MASK * 255, CLASSES, MASK * 0])), "#FF0700"),
    ],
)
def test_a_mask_means_the_same_however_it_was_saved(tmp_path, name, picture, value):
    write_tiles(tmp_path, {"a": (IMAGE, MASK)}, "Images", "Labels")
    (tmp_path / "Labels/a.png").unlink()
    (tmp_path / "Labels/._a.png").write_text("what macOS leaves behind")
    picture.save(tmp_path / "Labels" / name)
    (layer,), (buildings,) = (Source(tmp_path, value).read(kind)["train"] for kind in ("forest", None))
    assert (layer.labels[0] == MASK).all() and (buildings.labels[0] == IDS).all()
    assert layer.known.all() and (layer.images[0] == IMAGE).all()


def test_a_series_is_linked_by_its_ids_oldest_first_however_large_they_are(tmp_path):
    ids = IDS.astype(np.uint16) * 300
    write_tiles(tmp_path, {"farm/1950": (IMAGE, ids), "farm/1900": (255 - IMAGE, ids * (IDS != 2))})
    (series,) = Source(tmp_path).read(None)["train"]
    assert (series.labels == [IDS * (IDS != 2), IDS]).all() and (series.images[1] == IMAGE).all()


def test_years_without_ids_are_one_place_but_not_linked(tmp_path):
    write_tiles(tmp_path, dict.fromkeys(["farm/1900", "farm/1950", "A_1876_3", "A_1930_3", "A_1930_4"], (IMAGE, MASK)))
    examples = Source(tmp_path).read(None)["train"]
    assert [len(e.images) for e in examples] == [1] * 5 and len({e.place for e in examples}) == 3


def test_mapsams_layout_keeps_its_own_split(tmp_path):
    for part in ("train", "val", "test"):
        write_tiles(tmp_path, {f"{part}-tile": (IMAGE, MASK * 255)}, part, f"annotation/{part}")
    assert [[e.name for e in part] for part in split(Source(tmp_path), "rail", 0)] == [["train-tile"], ["val-tile"]]


def test_ground_is_unlabelled_outside_the_areas_under_no_data_and_without_a_mask(tmp_path):
    left = (np.indices(MASK.shape)[1] < 50).astype(np.uint8)
    write_tiles(tmp_path, dict.fromkeys("abc", (IMAGE, MASK)))
    write_tiles(tmp_path, {"a": (IMAGE, left)}, labels="areas")
    for name in "bc":
        (tmp_path / f"labels/{name}.png").unlink()
    with rasterio.open(tmp_path / "labels/b.tif", "w", "GTiff", 100, 90, 1, dtype="uint8", nodata=9) as file:
        file.write(np.where(left, MASK, 9), 1)
    examples = Source(tmp_path).read("forest")["train"]
    assert len(examples) == 2 and all((e.known == left).all() and (e.labels == MASK * left).all() for e in examples)


@pytest.mark.parametrize(
    ("tiles", "value", "cause"),
    [
        ({"a": (IMAGE, MASK[:80])}, None, "a.png: the mask is 100 x 80 px, and its image 100 x 90"),
        ({"a": (IMAGE, CLASSES)}, 5, "no mask has class 5. They hold 3, 7"),
        ({"a": (IMAGE, CLASSES)}, None, "several classes: 3, 7"),
        ({"a": (IMAGE, CLASSES)}, "forest", "Give a number"),
        ({"a": (IMAGE, MASK * 0)}, None, "every mask is empty"),
        ({"a": (IMAGE, (IDS == 1).astype(np.uint8))}, None, "all labels are in one spot"),
        ({"s/1900": (IMAGE, IDS), "s/1950": (IMAGE[:80], IDS[:80])}, None, "differs in size"),
        ({"a": (IMAGE, 255 - MASK * 255 * (IDS == 1))}, None, "96% of the ground is marked as buildings"),
        ({}, None, "has neither images/"),
    ],
)
def test_bad_folders_are_refused_with_their_cause(tmp_path, tiles, value, cause):
    with pytest.raises(BadInput, match=cause):
        split(Source(write_tiles(tmp_path, tiles), value), None, 0)


def test_too_many_pixels_are_refused_from_the_headers(tmp_path):
    for kind in ("images", "labels"):
        (tmp_path / kind).mkdir()
        rasterio.open(tmp_path / kind / "a.tif", "w", "GTiff", 40_000, 40_000, 1, dtype="uint8", sparse_ok=True).close()
    with pytest.raises(BadInput, match="which is the limit"):
        Source(tmp_path).read(None)


@pytest.mark.parametrize("kind", ["images", "labels"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, kind):
    path = write_tiles(tmp_path, {"a": (IMAGE, IMAGE[..., 0] // 128)}) / kind / "a.png"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadInput, match="a.png: not a readable image"):
        Source(tmp_path).read("forest")


def test_ids_that_restart_each_year_link_nothing(tmp_path):
    write_tiles(tmp_path, {"farm/1900": (IMAGE, (IDS - 1) * (IDS > 1)), "farm/1950": (IMAGE, IDS)})
    assert [len(example.images) for example in Source(tmp_path).read(None)["train"]] == [1, 1]


def test_white_is_one_class_in_tiles_with_and_without_other_colours(tmp_path):
    white = np.dstack([MASK * 255] * 3)
    write_tiles(tmp_path, {"a": (IMAGE, white), "b": (IMAGE, np.maximum(white, np.uint8([0, 200, 0])))})
    assert all((example.labels == MASK).all() for example in Source(tmp_path, "#ffffff").read("houses")["train"])


def test_a_void_rim_is_not_labelled(tmp_path):
    rim = cv2.dilate(MASK, np.ones((5, 5))) - MASK
    (example,) = Source(write_tiles(tmp_path, {"a": (IMAGE, MASK + 255 * rim)}), 1).read("roads")["train"]
    assert (example.labels == MASK).all() and (example.known == 1 - rim).all()
