"""Trained models with one part switched off or misled."""

from collections.abc import Iterator

import torch
from torch.nn.functional import interpolate

from model_core.layers.sam_model import SamLayerModel
from model_core.tracking import TrackerModel


def without_sam(model: SamLayerModel) -> None:
    model.network.arbiter.forward = lambda logits, *_: logits


def sam_alone(model: SamLayerModel) -> None:
    model.network.arbiter.forward = lambda logits, _, __, draft: interpolate(draft, logits.shape[2:], mode="bilinear")


def sam_alone_without_memories(model: SamLayerModel) -> None:
    """Every memory is blank."""
    sam_alone(model)
    attend = model.network.attend
    model.network.attend = lambda coarse, bank: attend(coarse, [torch.zeros_like(entry) for entry in bank])


def sam_alone_with_false_memories(model: SamLayerModel) -> None:
    """Each tile is told of itself, with the U-Net's mask turned inside out. A model that reads masks would follow."""
    sam_alone(model)
    network, segment = model.network, model.network.segment

    def misled(tiles: torch.Tensor, features: torch.Tensor, memories: list[torch.Tensor]) -> object:
        wrong = (network.ink(tiles[:, 8:, 8:])[0] < 0).float()
        return segment(tiles, features, [network.memory_of(features.coarse, wrong)] * len(memories))

    network.segment = misled


def newest_edition_only(model: TrackerModel) -> None:
    """The paper's prompts."""
    find, detections = model.find, model.detections

    def find_from_newest(frames: list, bounds: tuple) -> object:
        def newest(frame: object, *rest: object) -> Iterator:
            return detections(frame, *rest) if frame is frames[-1] else iter(())

        model.detections = newest
        return find(frames, bounds)

    model.find = find_from_newest
