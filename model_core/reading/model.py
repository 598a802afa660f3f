"""The default building model: every edition is read densely by one small network."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from model_core.card import ModelCard
from model_core.footprint import Box, padded
from model_core.frame import Frame
from model_core.linking.legibility import Legibility
from model_core.model import BuildingModel
from model_core.reading.instances import Instance, instances
from model_core.reading.maps import SheetMaps, load_reader, read_maps

_BEYOND_PX = 96  # Model pixels beyond the bounds asked for. Buildings there are neighbours of those inside.


class ReaderModel(BuildingModel):
    def __init__(self, folder: Path, device: torch.device) -> None:
        super().__init__(ModelCard.read(folder), device)
        self.network = load_reader(folder, device)

    def instances(self, frames: Sequence[Frame], bounds: Box) -> tuple[list[list[Instance]], Legibility]:
        zoom, grounds = max(frame.symbol_zoom for frame in frames), {}
        editions: list[list[Instance]] = [[] for _ in frames]
        for found, frame in zip(editions, frames, strict=True):
            for part in frame.parts or [frame]:
                maps = self.read(part, padded(bounds, 1, _BEYOND_PX / part.symbol_zoom))
                grounds[part] = maps.ground
                found += _own_instances(maps, frame, part, zoom)
        return editions, Legibility(frames, grounds, zoom)

    def read(self, frame: Frame, bounds: Box) -> SheetMaps:
        return read_maps(self.network, frame, bounds, frame.symbol_zoom)


def _own_instances(maps: SheetMaps, frame: Frame, part: Frame, zoom: float) -> Iterator[Instance]:
    """Those on this part of the frame, enlarged to the zoom of the finest edition."""
    for instance in instances(maps):
        is_own = frame.has_on(part, padded(instance.footprint.box, 1 / part.symbol_zoom, 0))
        if is_own and (footprint := instance.footprint.enlarged(zoom / part.symbol_zoom)):
            yield instance._replace(footprint=footprint)
