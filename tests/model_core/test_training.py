import shutil
from dataclasses import replace
from itertools import islice, repeat

import numpy as np
import pytest
import torch

from model_core.card import DETECTOR_FILE, MAPSAM2, READER_FILE, STARTER, TRACKER_FILE, ModelCard
from model_core.errors import BadModel
from model_core.linking.asking import load_linker
from model_core.loading import load
from model_core.paper import STANDARD_PAPER
from model_core.reading.maps import load_reader
from model_core.tensors import read_tensors, write_tensors
from model_core.training import batches, linker, muon, starter, stint
from model_core.training.crops import Lesson, crop_of
from model_core.training.few_shot import first_card
from model_core.training.loop import Learner
from model_core.training.mapsam2 import mapsam2_card, train_mapsam2
from model_core.training.real_ink import RealSheet, real_lessons


def test_the_starters_recipe_learns_resumes_and_credits_its_sheets(archive, tmp_path, monkeypatch):
    step, losses, used = starter._Trainee.step, [], []

    def interrupted(self, pace):
        if len(used) == 2 and None not in used:
            used.append(None)
            raise KeyboardInterrupt
        used.append(bool(self.real))
        losses.append(step(self, pace))
        return losses[-1]

    monkeypatch.setattr(starter._Trainee, "step", interrupted)
    monkeypatch.setattr(stint, "_SAVE_SECONDS", 0)
    monkeypatch.setattr("model_core.training.real_ink._KEPT_UNBUILT", 1)
    sheets, effort = [RealSheet("a.tif", archive.editions[0].image, "A survey")], 4 / starter.STEPS
    with pytest.raises(KeyboardInterrupt):
        starter.train_starter(tmp_path, sheets, effort=effort)
    starter.train_starter(tmp_path, sheets, effort=effort)
    assert used == [False, False, None, True, True] and losses[-1] < 0.7 * losses[0]
    assert load(tmp_path).card.training["credits"] == ["A survey"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", READER_FILE]


def test_the_recipe_of_mapsam2_makes_a_model_that_loads_and_has_learnt(tmp_path):
    train_mapsam2(tmp_path, effort=0.0006)
    load(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(path.name for path in MAPSAM2.iterdir())
    # A batch norm's bias starts at zero, and YOLO's box bias at two.
    assert read_tensors(tmp_path / TRACKER_FILE)["encoder.up4.1.bias"].any()
    assert (read_tensors(tmp_path / DETECTOR_FILE)["model.14.cv2.0.2.bias"] != 2).all()


def test_the_shipped_card_of_mapsam2_is_the_one_that_its_recipe_writes():
    assert ModelCard.read(MAPSAM2) == replace(mapsam2_card(effort=1, seed=0), format=3)


@pytest.mark.parametrize("recipe", [starter.train_starter, train_mapsam2])
def test_an_existing_folder_is_never_trained_over(tmp_path, recipe):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(BadModel, match="already holds"):
        recipe(tmp_path)


@pytest.mark.parametrize(("inks", "labelled"), [((), {"red", "black"}), (((200, 50, 40),), {"red"})])
def test_what_is_read_in_another_ink_than_the_sheets_is_a_hard_negative(inks, labelled):
    image = np.full((384, 384, 3), STANDARD_PAPER, np.uint8)
    image[[150, 151, 158, 159]] = 40
    places = {"red": np.s_[134:146, 100:120], "black": np.s_[164:176, 200:220]}
    image[places["red"]], image[places["black"]] = (190, 45, 40), 30
    teacher = load_reader(STARTER, torch.device("cpu"))
    (lesson,) = real_lessons(teacher, RealSheet("a", image, "", zoom=1, inks=inks), 1, np.random.default_rng(0))
    assert {name for name, place in places.items() if lesson.labels[place].any()} == labelled


@pytest.mark.parametrize("seed", range(10))
def test_a_crop_shows_its_labels_on_their_ink_and_weighs_no_unknown_ground(seed):
    labels = np.zeros((300, 300), np.int16)
    labels[100:140, 100:150], labels[100:140, 152:200], labels[160:] = 1, 2, -1
    image = np.where(labels[..., None] > 0, 20, np.where(labels[..., None] < 0, [0, 0, 255], 230)).astype(np.uint8)
    crop = crop_of(np.random.default_rng(seed), Lesson(image, labels), 192)
    assert crop.image[crop.building > 0.9].mean() < 70 and crop.gap.any() and not crop.zoom_weight
    assert crop.image[(crop.building == 0) & (crop.weight > 0)][:, 0].mean() > 150


def test_a_resumed_step_is_the_step_that_would_have_come(tmp_path):
    def learner():
        torch.manual_seed(0)
        network, images = torch.nn.Conv2d(8, 4, 3).to(memory_format=torch.channels_last), torch.randn(2, 8, 9, 9)
        optimiser = torch.optim.AdamW(network.parameters(), 0.01, fused=True)
        return Learner(network, lambda: network(images).square().mean(), [optimiser])

    first, resumed = learner(), learner()
    first.step(1)
    write_tensors(tmp_path / "state", first.state())
    resumed.restore(read_tensors(tmp_path / "state"))
    first.step(1), resumed.step(1)
    torch.testing.assert_close(resumed.weights(), first.weights())


def test_true_labels_undo_the_threshold_of_printed_ones(tmp_path):
    shutil.copytree(STARTER, tmp_path, dirs_exist_ok=True)
    replace(starter := ModelCard.read(STARTER), min_confidence=0.8).write(tmp_path)
    assert first_card([], None, tmp_path, None).min_confidence == starter.min_confidence


def test_the_linkers_recipe_learns_and_leaves_weights_that_load(tmp_path, monkeypatch):
    step, losses = Learner.step, []
    monkeypatch.setattr(Learner, "step", lambda self, pace: losses.append(step(self, pace)) or losses[-1])
    monkeypatch.setitem(linker.EXAMPLES, "cpu", 8)
    weights = linker.train_linker(tmp_path, effort=3 / linker.STEPS)
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) and list(tmp_path.iterdir()) == [weights]
    load_linker(torch.device("cpu"), weights)


def test_workers_make_batches_that_differ_from_each_other_and_repeat_with_the_seed(monkeypatch):
    monkeypatch.setattr(batches, "worker_count", lambda _: 2)

    def drawn():
        rng = np.random.default_rng(0)
        supply = batches.batches(([rng.random()] for _ in repeat(None)), 3, rng, torch.device("cpu"))
        return torch.cat([batch[0] for batch in islice(supply, 4)]).tolist()

    assert len(set(first := drawn())) == 12 and drawn() == first


@pytest.mark.parametrize("shape", [(3, 24, 60), (2, 60, 24)])
def test_muon_orthogonalises_without_bf16_as_it_does_with_it(monkeypatch, shape):
    monkeypatch.setattr(muon, "has_bf16", lambda _: False)
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(muon._orthogonalised(matrices), muon._in_bf16(matrices).float(), atol=0.03)
