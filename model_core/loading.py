"""A model folder of any kind, ready to predict."""

from pathlib import Path

from model_core.card import ModelCard
from model_core.device import pick_device
from model_core.layers.model import LayerModel, PlainLayerModel
from model_core.model import BuildingModel
from model_core.reading.model import ReaderModel
from model_core.sam.base_weights import fetch_base_weights

Model = BuildingModel | LayerModel


def load(folder: Path, base_weights: Path | None = None) -> Model:
    card = ModelCard.read(folder)
    if card.reader:
        return ReaderModel(folder, pick_device())
    if card.segmenter != "sam2":
        return PlainLayerModel.read(folder, pick_device())
    # SAM2 and YOLO take seconds to import.
    from model_core.layers.sam_model import SamLayerModel
    from model_core.tracking import TrackerModel

    if card.layer:
        return SamLayerModel(folder, base_weights or fetch_base_weights(), pick_device())
    return TrackerModel(folder, base_weights, pick_device())
