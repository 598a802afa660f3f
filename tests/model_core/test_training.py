import pytest
import torch

from model_core.card import DETECTOR_FILE, STARTER, TRACKER_FILE, ModelCard
from model_core.errors import BadModel
from model_core.model import BuildingModel
from model_core.tensors import read_tensors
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
