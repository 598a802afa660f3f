"""A building model, loaded for inference: editions in, linked footprints out."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from model_core.card import DETECTOR_FILE, STARTER, TRACKER_FILE, VEILS_FILE, ModelCard
from model_core.detector import detect, load_detector
from model_core.device import freeze
from model_core.evidence import Evidence
from model_core.footprint import Box, box_iou
from model_core.frame import Frame
from model_core.linking import Linker
from model_core.sam.student import new_tracker
from model_core.tensors import merge_lora, read_tensors
from model_core.tracks import Detection, Track
from model_core.veils import Veils, load_veil_network
from model_core.verdicts import settled, weighed

# In model pixels beyond the bounds asked for. Buildings there are tracked too, because they can
# claim ground inside. `model_core.card.HALO_PX` covers both of these and what they look at.
_TRACKED_PX = 32
_DETECTED_PX = 96


class BuildingModel:
    def __init__(self, folder: Path, base_weights: Path | None, device: torch.device) -> None:
        self.device = device
        self.card = ModelCard.read(folder)
        self.detector = load_detector(folder / DETECTOR_FILE, device)
        self.tracker = new_tracker(self.card, base_weights)
        base = {} if self.card.distilled else self.tracker.state_dict()
        self.tracker.load_state_dict(merge_lora(base, read_tensors(folder / TRACKER_FILE)))
        freeze(self.tracker, device)
        self.veils = load_veil_network(STARTER / VEILS_FILE, device)

    def find(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[Track], float]:
        """The buildings that meet `bounds`, given in the pixels of the frames, which are oldest first.

        Each edition is searched at its own zoom, and all are tracked at the largest. That zoom is
        returned: footprints are on the frames' grid enlarged by it.
        """
        tracks, evidence = self.track(frames, bounds)
        buildings = settled(weighed(tracks, evidence), evidence, self.card.min_confidence)
        own = _padded(bounds, evidence.zoom, 0)
        return [b for b in buildings if any(box_iou(f.box, own) for f in b.footprints.values())], evidence.zoom

    def track(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[Track], Evidence]:
        """What the detector and the tracker propose, and the means to check it."""
        zoom = max(frame.symbol_zoom for frame in frames)
        detections = [list(self.detections(frame, bounds, zoom)) for frame in frames]
        evidence = Evidence(frames, [Veils(self.veils, frame) for frame in frames], zoom)
        linker = Linker(self.tracker, evidence, self.card.presence_bias)
        return linker.link(detections, _padded(bounds, zoom, _TRACKED_PX)), evidence

    def detections(self, frame: Frame, bounds: Box, zoom: float) -> Iterator[Detection]:
        for part in frame.parts or [frame]:
            found = detect(self.detector, part, _padded(bounds, 1, _DETECTED_PX / part.symbol_zoom))
            for box, score in zip(found.boxes, found.scores.tolist(), strict=True):
                if frame.part_at(tuple(box)) is part and (frame.covered is None or part.share_of(tuple(box))):
                    yield Detection(tuple((box * zoom).tolist()), score)


def _padded(box: Box, zoom: float, pad: float) -> Box:
    return tuple((np.array(box) * zoom + [-pad, -pad, pad, pad]).tolist())
