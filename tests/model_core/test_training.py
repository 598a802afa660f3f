import shutil
from dataclasses import replace

import pytest
import torch

from model_core.card import DETECTOR_FILE, STARTER, TRACKER_FILE, ModelCard
from model_core.errors import BadModel
from model_core.model import BuildingModel
from model_core.tensors import read_tensors, write_tensors
from model_core.training.few_shot import first_card
from model_core.training.loop import Learner
from model_core.training.starter import starter_card, train_starter


def test_the_recipe_makes_a_model_that_loads_and_has_learnt(tmp_path):
    train_starter(tmp_path, effort=0.0006)
    BuildingModel(tmp_path, None, torch.device("cpu"))
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(path.name for path in STARTER.iterdir())
    # A batch norm's bias starts at zero, and YOLO's box bias at two.
    assert read_tensors(tmp_path / TRACKER_FILE)["encoder.up4.1.bias"].any()
    assert (read_tensors(tmp_path / DETECTOR_FILE)["model.14.cv2.0.2.bias"] != 2).all()


def test_the_shipped_card_is_the_one_that_the_recipe_writes():
    assert ModelCard.read(STARTER) == starter_card(effort=1, seed=0)


def test_an_existing_folder_is_never_trained_over(tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(BadModel, match="already holds"):
        train_starter(tmp_path)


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
