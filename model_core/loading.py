"""A model folder of either kind, ready to predict."""

from pathlib import Path

from model_core.card import ModelCard
from model_core.device import pick_device
from model_core.layers.model import LayerModel
from model_core.model import BuildingModel
from model_core.sam.base_weights import fetch_base_weights

Model = BuildingModel | LayerModel


def load(folder: Path, base_weights: Path | None = None) -> Model:
    kind = LayerModel if ModelCard.read(folder).layer else BuildingModel
    return kind(folder, base_weights or fetch_base_weights(), pick_device())
