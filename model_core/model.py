"""A building model, loaded for inference: editions in, linked footprints out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from model_core.card import ModelCard
from model_core.decoding import decode
from model_core.footprint import Box, Footprint, box_iou, padded
from model_core.frame import Frame
from model_core.linking.asking import load_linker
from model_core.linking.choice import LEAST_CONFIDENCE, chosen
from model_core.linking.legibility import Legibility
from model_core.linking.sweep import Sweep
from model_core.linking.tracks import Track
from model_core.linking.windows import BANK_SLOTS, Reading
from model_core.reading.instances import Instance


class Building(NamedTuple):
    footprints: dict[int, Footprint]  # By edition.
    confidence: float


class BuildingModel(ABC):
    """Frames are oldest first, and bounds are in their pixels.

    Each edition is read at its own zoom, and all are linked at the largest. Footprints are on the frames' grid
    enlarged by that zoom.
    """

    bank_slots = BANK_SLOTS

    def __init__(self, card: ModelCard, device: torch.device) -> None:
        self.card, self.device, self.linker = card, device, load_linker(device)

    @abstractmethod
    def instances(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[list[Instance]], Legibility]:
        """Those of each edition, in and around the bounds."""

    def candidates(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[Track], Legibility]:
        editions, legibility = self.instances(frames, bounds)
        readings = [Reading(number, frames[number], own, legibility.zoom) for number, own in enumerate(editions)]
        return Sweep(self.linker, readings, legibility, self.bank_slots).tracks(), legibility

    def track(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[Track], float]:
        """The measurements of the buildings that meet `bounds`, and the zoom."""
        tracks, legibility = self.candidates(frames, bounds)
        tracks = chosen(tracks, max(self.card.min_confidence, LEAST_CONFIDENCE))
        own = padded(bounds, legibility.zoom, 0)
        return [t for t in tracks if any(box_iou(f.box, own) for f in t.footprints.values())], legibility.zoom

    def find(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[Building], float]:
        """Those buildings, decoded as if no sheet left any out, and the zoom."""
        tracks, zoom = self.track(frames, bounds)
        return decoded(tracks), zoom


def decoded(tracks: Sequence[Track]) -> list[Building]:
    if not tracks:
        return []
    findings = np.stack([track.findings for track in tracks])
    histories = decode(findings, np.array([[e in t.footprints for e in range(len(t.findings))] for t in tracks]))
    return [
        Building({e: tracks[n].footprints[e] for e in np.flatnonzero(present).tolist()}, tracks[n].confidence)
        for n, present in zip(histories.track.tolist(), histories.present, strict=True)
    ]
