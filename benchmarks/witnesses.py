"""Ablations: rescore the reader's instances with a bank of the sheet's own sure examples, or with YOLO.

    python -m benchmarks.witnesses DATA

The self-sorting bank is filled from each crop's piece of sheet. It keeps the most diverse of the sure buildings, and of
the shapes that are surely none. An instance gains log odds by how much nearer it is to the one kind than to the other.
With YOLO, a small instance gains or loses by the score of the best box that fits it.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn.functional import normalize

from benchmarks.rig.real import Crop, siegfried_crops, style_crops
from model_core.card import DETECTOR_FILE, MAPSAM2, STARTER
from model_core.detector import detect, load_detector
from model_core.evaluation import painted
from model_core.footprint import Box, box_iou
from model_core.frame import Frame
from model_core.layers.bank import most_dissimilar
from model_core.metrics import Tally
from model_core.reading.instances import instances
from model_core.reading.maps import SheetMaps, run_reader
from model_core.reading.model import ReaderModel
from model_core.reading.zoom import zoom_of_images
from model_core.scale import rounded_zoom
from model_core.training.lessons import GENERATOR_ZOOM

_SLOTS, _SURE, _SURELY_NOT = 24, 0.9, 0.3
_SMALL_PX = 400
_CPU = torch.device("cpu")


class BankedReader(ReaderModel):
    def __init__(self, key: str, weight: float) -> None:
        super().__init__(STARTER, _CPU)
        self.key, self.weight = key, weight

    def read(self, frame: Frame, bounds: Box) -> SheetMaps:
        maps = super().read(frame, bounds)
        found = list(instances(maps))
        scores = torch.tensor([instance.score for instance in found])
        if (scores > _SURE).sum() < 3:
            return maps
        described = self._described(
            frame.on_standard_paper.sample(maps.x, maps.y, maps.gap.shape[::-1], frame.symbol_zoom)
        )
        places = [tuple(np.subtract(instance.footprint.pixels, [[maps.y], [maps.x]])) for instance in found]
        keys = torch.tensor(np.array([described[at].mean(axis=0) for at in places]))
        directions = normalize((keys - keys.mean(dim=0)) / (keys.std(dim=0) + 1e-3), dim=1)

        def nearest(offered: torch.Tensor) -> torch.Tensor:
            bank = directions[offered][most_dissimilar(directions[offered], _SLOTS)]
            similarity = directions @ bank.T
            return similarity.masked_fill(similarity > 0.9999, -1).amax(dim=1)  # None vouches for itself.

        against = nearest(scores < _SURELY_NOT) if (scores < _SURELY_NOT).sum() > 2 else 0.5
        for (rows, columns), gain in zip(places, (nearest(scores > _SURE) - against).tolist(), strict=True):
            maps.score[rows // 2, columns // 2] += self.weight * gain
        return maps

    def _described(self, pixels: np.ndarray) -> np.ndarray:
        """For each pixel: its colour and contrast, or the reader's own features."""
        if self.key == "ink":
            return np.dstack([pixels, np.abs(cv2.Laplacian(pixels[..., 1], cv2.CV_32F))]).astype(np.float32)
        seen = []
        with self.network.up4.register_forward_hook(lambda _, __, features: seen.append(features)):
            run_reader(self.network, pixels[None])
        return seen[0][0].permute(1, 2, 0).float().numpy().repeat(4, axis=0).repeat(4, axis=1)


class WitnessedReader(ReaderModel):
    def __init__(self, weight: float) -> None:
        super().__init__(STARTER, _CPU)
        self.detector, self.weight = load_detector(MAPSAM2 / DETECTOR_FILE, _CPU), weight

    def read(self, frame: Frame, bounds: Box) -> SheetMaps:
        maps, zoom = super().read(frame, bounds), frame.symbol_zoom
        seen = detect(self.detector, replace(frame, symbol_zoom=zoom / GENERATOR_ZOOM), bounds)
        for footprint, _, _ in list(instances(maps)):
            if footprint.area < _SMALL_PX:
                fitting = [box_iou(tuple(box * zoom), footprint.box) > 0.35 for box in seen.boxes]
                rows, columns = np.subtract(footprint.pixels, [[maps.y], [maps.x]]) // 2
                maps.score[rows, columns] += self.weight * (seen.scores[fitting].max(initial=0) - 0.3)
        return maps


def _score(model: ReaderModel, crop: Crop, zoom: float) -> Tally:
    height, width = crop.image.shape[:2]
    found = model.find([Frame(crop.image, symbol_zoom=zoom)], (0, 0, width, height))
    return crop.scored(painted(*found, 1, height, width)[0])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    trials = {
        "the reader alone": ReaderModel(STARTER, _CPU),
        "bank of inks": BankedReader("ink", 2),
        "bank of features": BankedReader("features", 2),
        "the same, strongly": BankedReader("features", 5),
        "YOLO": WitnessedReader(3),
    }
    zooms = {c: rounded_zoom(zoom_of_images([c.image]) or 1, []) for c in (*style_crops(data), *siegfried_crops(data))}
    for name, model in trials.items():
        scores: dict[str, Tally] = defaultdict(Tally)
        for crop, zoom in zooms.items():
            scores[crop.group] += _score(model, crop, zoom)
        print(f"{name:20}", *(f"{group[:9]} {score.f1:.3f} " for group, score in scores.items()))


if __name__ == "__main__":
    main()
