"""MapSAM2's building model: YOLO proposes boxes, and SAM2 outlines each and follows it through the editions."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from model_core.card import DETECTOR_FILE, STARTER, TRACKER_FILE, ModelCard
from model_core.detector import detect, load_detector
from model_core.device import freeze
from model_core.footprint import Box, Footprint, padded
from model_core.frame import Frame
from model_core.linking.legibility import Legibility
from model_core.model import BuildingModel
from model_core.reading.instances import Instance
from model_core.reading.maps import load_reader, read_maps
from model_core.sam.prompting import Prompter
from model_core.sam.proposals import Detection, Proposal
from model_core.sam.student import new_tracker
from model_core.scale import READER_DPI
from model_core.tensors import merge_lora, read_tensors

# In model pixels beyond the bounds asked for. Buildings there are tracked too, because they can
# claim ground inside. `model_core.card.HALO_PX` covers both of these and what they look at.
_TRACKED_PX = 32
_DETECTED_PX = 96
_TO_READER = READER_DPI / 500  # From the size at which these models see symbols.


class TrackerModel(BuildingModel):
    def __init__(self, folder: Path, base_weights: Path | None, device: torch.device) -> None:
        super().__init__(ModelCard.read(folder), device)
        self.detector = load_detector(folder / DETECTOR_FILE, device)
        self.tracker = new_tracker(self.card, base_weights)
        base = {} if self.card.distilled else self.tracker.state_dict()
        self.tracker.load_state_dict(merge_lora(base, read_tensors(folder / TRACKER_FILE)))
        freeze(self.tracker, device)
        self._reader = load_reader(STARTER, device)  # For the kind of ground.

    def instances(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[list[Instance]], Legibility]:
        zoom = max(frame.symbol_zoom for frame in frames)
        detections = [list(self.detections(frame, bounds, zoom)) for frame in frames]
        grounds = {
            part: read_maps(self._reader, part, _searched(part, bounds), part.symbol_zoom * _TO_READER).ground
            for frame in frames
            for part in frame.parts or [frame]
        }
        prompter = Prompter(self.tracker, frames, zoom, self.card.presence_bias)
        proposals = prompter.proposals(detections, padded(bounds, zoom, _TRACKED_PX))
        editions = [
            [_instance(own, edition) for own in proposals if _is_on(frame, own.footprints.get(edition), zoom)]
            for edition, frame in enumerate(frames)
        ]
        return editions, Legibility(frames, grounds, zoom)

    def detections(self, frame: Frame, bounds: Box, zoom: float) -> Iterator[Detection]:
        for part in frame.parts or [frame]:
            found = detect(self.detector, part, _searched(part, bounds))
            for box, score in zip(found.boxes, found.scores.tolist(), strict=True):
                if frame.has_on(part, tuple(box)):
                    yield Detection(tuple((box * zoom).tolist()), score)


def _is_on(frame: Frame, footprint: Footprint | None, zoom: float) -> bool:
    return footprint is not None and frame.share_of(padded(footprint.box, 1 / zoom, 0)) > 0


def _instance(proposal: Proposal, edition: int) -> Instance:
    """The detector's scores are timid, and the tracker's bold. Together they are about as sure as the reader's."""
    score = proposal.detected[edition] ** 0.7 * proposal.scores[edition]
    return Instance(proposal.footprints[edition], score, proposal.partial)


def _searched(part: Frame, bounds: Box) -> Box:
    return padded(bounds, 1, _DETECTED_PX / part.symbol_zoom)
