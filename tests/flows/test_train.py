"""`train` and `evaluate`, with the real networks."""

import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from model_core.card import MAPSAM2, STARTER, ModelCard
from model_core.synthetic.series import make_series
from model_core.tensors import read_tensors
from model_core.training import session, stint
from model_core.training.layer import LayerTrainee
from pipeline.synthetic_archive import YEARS
from tests.conftest import legible, with_marsh, write_tiles


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blue_series(folder, seeds, years):
    def blue(style):
        return legible(style, building_ink="blue", grey=False)

    tiles = {}
    for seed in seeds:
        editions = make_series(seed, 256, 256, buildings=20, editions=len(years), family="plain", restyle=blue)
        tiles |= {f"{seed}/{y}": (e.image, e.labels.astype(np.uint16)) for y, e in zip(years, editions, strict=True)}
    return write_tiles(folder, tiles)


def test_training_teaches_the_reader_buildings_that_it_does_not_know(mapstrata, tmp_path):
    def green_rings(folder, seeds):
        """Houses as round green symbols, which on any other map are trees."""
        tiles = {}
        for seed in seeds:
            image = make_series(seed, 256, 256, buildings=0, editions=1, family="plain", restyle=legible)[0].image
            labels = np.zeros((256, 256), np.uint8)
            for centre in np.random.default_rng(seed).permutation(np.mgrid[24:240:26, 24:240:26].reshape(2, -1).T)[:20]:
                cv2.circle(image, centre.tolist(), 6, (40, 150, 50), 2), cv2.circle(labels, centre.tolist(), 7, 255, -1)
            tiles[seed] = image, labels
        return write_tiles(folder, {str(seed): tile for seed, tile in tiles.items()})

    train, test = green_rings(tmp_path / "train", range(4)), green_rings(tmp_path / "test", (8, 9))
    assert mapstrata("train", train, "--layer", "Buildings", "--out", "model", "--steps", 20)[0] == 0
    assert ModelCard.read(Path("model")).layer is None
    before, after = (json.loads(mapstrata("evaluate", test, "--json", "--model", m)[1]) for m in (STARTER, "model"))
    assert before["f1"] < 0.3 and after["f1"] > 0.85


@pytest.mark.parametrize("years", [YEARS[:1], YEARS[:2]], ids=["pseudo series", "linked series"])
def test_training_teaches_mapsam2_buildings_that_it_does_not_know(mapstrata, tmp_path, years):
    train, test = blue_series(tmp_path / "train", range(4), years), blue_series(tmp_path / "test", (8, 9), YEARS[:3])
    assert mapstrata("train", train, "--model", "mapsam2", "--out", "model", "--steps", 10)[0] == 0
    before, after = (json.loads(mapstrata("evaluate", test, "--json", "--model", m)[1]) for m in ("mapsam2", "model"))
    assert after["f1"] > max(before["f1"] + 0.2, 0.7) and after["dating_accuracy"] > before["dating_accuracy"]
    old, new = (read_tensors(folder / "tracker.safetensors") for folder in (MAPSAM2, tmp_path / "model"))
    changed = {name.split(".")[0] for name in old if not old[name].equal(new[name])}
    assert old.keys() == new.keys() and changed >= {"encoder", "memory_attention", "memory_encoder", "decoder"}


def test_a_layer_is_scored_as_a_table_and_as_json_with_a_picture(mapstrata, marsh_model, archive, tmp_path):
    test = write_tiles(tmp_path / "test", {"new": with_marsh(archive.editions[0].image[::-1], 77)})
    figures = json.loads(mapstrata("evaluate", test, "--model", marsh_model, "--json")[1])
    table = mapstrata("evaluate", test, "--model", marsh_model, "--pictures", "worst.png")[1]
    assert figures["iou"] > 0.85 and f"{figures['iou']:.3f}" in table
    assert np.asarray(Image.open("worst.png")).std() > 10


def test_the_card_says_how_the_model_was_made_and_names_no_path(marsh_model, marsh_tiles):
    card = ModelCard.read(marsh_model)
    assert (card.layer, card.base, card.dpi) == ("marsh", "facebook/sam2.1-hiera-small", 508 * card.zoom)
    assert card.training["scores"]["iou"] > 0.85 and card.training["data"]["dataset"] == marsh_tiles.name
    assert str(marsh_tiles.parent) not in (marsh_model / "model.json").read_text()
    files = {"model.json", "layer.safetensors", "validation.png"}
    assert {path.name for path in marsh_model.iterdir()} == files


def test_a_seed_and_a_number_of_steps_give_the_same_model(mapstrata, marsh_tiles, tmp_path):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        mapstrata("train", marsh_tiles, "--layer", "marsh", "--out", out, "--steps", 1, "--seed", seed)
    a, b, c = (ModelCard.read(tmp_path / out).training["sha256"] for out in "abc")
    assert a == b != c


def test_interrupted_training_goes_on_and_spares_the_old_model(mapstrata, marsh_tiles, marsh_model, monkeypatch):
    out, step, paces = shutil.copytree(marsh_model, Path("model")), LayerTrainee.step, []

    def counted(self, pace):
        paces.append(pace)
        if len(paces) == 5:
            raise KeyboardInterrupt
        return step(self, pace)

    monkeypatch.setattr(LayerTrainee, "step", counted)
    monkeypatch.setattr(stint, "_SAVE_SECONDS", 0)
    command = "train", marsh_tiles, "--layer", "fen", "--out", out, "--steps", 6
    assert "already holds a model" in mapstrata(*command)[2] and not paces
    assert mapstrata(*command, "--overwrite")[0] == 130
    assert ModelCard.read(out) == ModelCard.read(marsh_model)
    assert mapstrata(*command, "--overwrite")[0] == 0
    card = ModelCard.read(out)
    assert len(paces) == 7 and card.layer == "fen" and card.training["scores"]["iou"] > 0.8


def test_a_checkpoint_that_is_clearly_worse_is_not_kept(mapstrata, marsh_tiles, marsh_model, monkeypatch, tmp_path):
    step = LayerTrainee.step
    monkeypatch.setattr(LayerTrainee, "step", lambda self, pace: step(self, -30))
    printed = mapstrata("train", marsh_tiles, "--model", marsh_model, "--out", "model", "--steps", 1)[1]
    assert ModelCard.read(tmp_path / "model").training["scores"]["iou"] > 0.85 and "as it began" in printed
    assert "Use it" not in printed


@pytest.mark.parametrize(("minutes", "code"), [(0.3, 2), (1, 0), (10, 0)])
def test_training_fills_its_minutes_and_never_runs_over(mapstrata, marsh_tiles, monkeypatch, minutes, code):
    """On a clock by which a step takes 2 s and a validation 9."""
    clock, paces, evaluate = [time.monotonic()], [], session.evaluate

    def passing(seconds, result):
        clock.append(clock[-1] + seconds)
        return result

    monkeypatch.setattr(stint, "time", SimpleNamespace(monotonic=lambda: clock[-1]))
    monkeypatch.setattr(session, "evaluate", lambda *given, **named: passing(9, evaluate(*given, **named)))
    monkeypatch.setattr(stint, "_SAVE_SECONDS", 300)
    monkeypatch.setattr(LayerTrainee, "step", lambda self, pace: passing(2, paces.append(pace) or 0))
    ended, printed, _ = mapstrata("train", marsh_tiles, "--layer", "m", "--out", "model", "--minutes", minutes)
    assert ended == code and ("Use it with" in printed) == (minutes == 10)
    assert (f"only {len(paces)} steps" in printed and "more --minutes" in printed) == (minutes == 1)
    assert 60 * minutes - 14 < clock[-1] - clock[0] < 60 * minutes - 2
    assert not Path("model/unfinished").exists()
    assert code or (max(paces) == 1 and paces[-1] < 0.4)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--layer ../up", "cannot name a folder"),
        ("--minutes 0", "--minutes"),
        ("--minutes nan", "--minutes"),
        ("--value 4", "no mask has class 4"),
        ("--dpi 3", "--dpi"),
        ("--areas a.gpkg", "--labels"),
        ("--model nowhere", "not a model folder"),
        ("--model flipped", "layer.safetensors: damaged"),
        ("--model edited", "zoom cannot be 'large'"),
        ("--model deeper", "does not fit its model.json"),
        ("--model marsh --layer buildings", "cannot learn buildings"),
        ("--model newer", "newer than this Mapstrata"),
        (f"--model {STARTER} --layer marsh", "finds buildings"),
        ("--layer m --segmenter best", "Choose from"),
        ("--out notes --overwrite", "holds something that is not a model"),
    ],
)
def test_bad_input_gets_one_line_before_training_starts(mapstrata, marsh_tiles, marsh_model, tmp_path, flags, cause):
    weights = shutil.copytree(marsh_model, tmp_path / "flipped") / "layer.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    for name, change in (
        ("edited", {"zoom": "large"}),
        ("deeper", {"memory_layers": 2}),
        ("newer", {"format": 99, "unheard_of": 1}),
    ):
        card = shutil.copytree(marsh_model, tmp_path / name) / "model.json"
        card.write_text(json.dumps(json.loads(card.read_text()) | change))
    (tmp_path / "marsh").symlink_to(marsh_model)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine.txt").touch()
    code, out, error = mapstrata("train", marsh_tiles, "--out", "model", *flags.split())
    assert (code, out, error.count("\n")) == (2, "", 1) and cause in error and not (tmp_path / "model").exists()


def test_a_flag_that_would_have_no_effect_is_refused(mapstrata, finished, marsh_tiles, marsh_model):
    for *command, flag, value in (
        ("train", finished, "--out", "model", "--value", 7),
        ("train", finished, "--out", "model", "--dpi", 300),
        ("evaluate", marsh_tiles, "--model", marsh_model, "--min-area", 20),
    ):
        code, _, error = mapstrata(*command, flag, value)
        assert code == 2 and error.startswith(f"Error: {flag}: ")


def test_two_models_for_one_thing_are_refused(mapstrata, catalogue, marsh_model):
    twin = shutil.copytree(marsh_model, "twin")
    code, _, error = mapstrata("run", catalogue, "--out", "out", "--model", marsh_model, "--model", twin)
    assert code == 2 and "both models for the layer marsh" in error
