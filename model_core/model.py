"""A building model, loaded for inference: editions in, linked footprints out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch

from model_core.card import ModelCard
from model_core.evidence import Evidence
from model_core.footprint import Box, box_iou, padded
from model_core.frame import Frame
from model_core.tracks import Track
from model_core.verdicts import settled, weighed


class BuildingModel(ABC):
    card: ModelCard
    device: torch.device
    confidence_weights: dict[str, float]

    @abstractmethod
    def track(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[Track], Evidence]:
        """What the networks propose, and the means to check it."""

    def find(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[Track], float]:
        """The buildings that meet `bounds`, given in the pixels of the frames, which are oldest first.

        Each edition is read at its own zoom, and all are linked at the largest. That zoom is
        returned: footprints are on the frames' grid enlarged by it.
        """
        tracks, evidence = self.track(frames, bounds)
        buildings = settled(weighed(tracks, evidence, self.confidence_weights), evidence, self.card.min_confidence)
        own = padded(bounds, evidence.zoom, 0)
        return [b for b in buildings if any(box_iou(f.box, own) for f in b.footprints.values())], evidence.zoom
