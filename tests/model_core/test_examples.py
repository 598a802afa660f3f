import numpy as np
import pytest

from model_core.examples import Example
from model_core.scale import Scale
from model_core.training.layer_crops import UNKNOWN, LayerCrops
from model_core.training.scale import pick_scale
from model_core.training.split import split_by_place


def example(labels, name="a", place="a", known=True, image=None, scale=None):
    images = np.zeros((1, *labels.shape, 3), np.uint8) if image is None else image[None]
    known = np.broadcast_to(known, labels[None].shape).copy()
    return Example(name=name, place=place, images=images, labels=labels[None], known=known, scales=(scale or Scale(),))


@pytest.mark.parametrize(("places", "side"), [(1, 300), (1, 2500), (3, 500), (10, 500), (40, 128)])
def test_no_ground_is_in_both_training_and_validation_in_any_year_and_none_is_lost(places, side):
    # Each pixel's label names its ground.
    grounds = np.arange(1, places * side**2 + 1).reshape(places, side, side)
    examples = [example(ground, f"{n} {year}", str(n)) for n, ground in enumerate(grounds) for year in (1900, 1950)]
    training, validation = (
        np.bincount(np.concatenate([e.labels[e.known] for e in part]), minlength=grounds.size + 1)[1:]
        for part in split_by_place(examples, np.random.default_rng(places))
    )
    assert (training + validation == 2).all() and not (training * validation).any()
    assert 0.09 < validation.mean() / 2 < 0.3


def stripes(width):
    return (np.indices((600, 600))[1] // width % 2).astype(np.uint8)


@pytest.mark.parametrize(("width", "zoom"), [(2, 2), (10, 1), (40, 0.25)])
def test_a_layer_is_seen_at_a_scale_that_suits_its_width(width, zoom):
    assert pick_scale([example(stripes(width))], buildings=False).zoom == pytest.approx(zoom, rel=0.1)


def test_small_buildings_are_enlarged_and_the_dpi_follows():
    labels = np.kron(np.arange(1, 26).reshape(5, 5), np.pad(np.ones((5, 5), int), 5))
    assert pick_scale([example(labels, scale=Scale(dpi=150))], buildings=True) == Scale(dpi=480, zoom=3.2)


@pytest.mark.parametrize(
    ("model", "zoom"), [(Scale(dpi=300, pixel_m=9, zoom=7), 2), (Scale(pixel_m=1, zoom=7), 4), (Scale(zoom=0.5), 0.25)]
)
def test_a_model_goes_by_dpi_then_by_the_ground_then_by_the_scans_pixels(model, zoom):
    assert model.zoom_from(Scale(dpi=150, pixel_m=4, zoom=2)) == zoom


def test_layer_crops_never_call_unlabelled_ground_background():
    mask, known = stripes(60), np.indices((600, 600))[0] < 300
    image = np.repeat(255 - 255 * mask[..., None], 3, axis=2)
    crops = LayerCrops([example(mask * known, known=known, image=image)], Scale(), np.random.default_rng(0))
    images, truths = map(np.stack, zip(*(crops.draw(176) for _ in range(40)), strict=True))
    assert (truths == UNKNOWN).any() and (images[truths == 0] < 90).mean() < 0.02
