"""Run a model on labelled examples, and score it on the labelled ground."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.examples import Example
from model_core.frame import Frame
from model_core.layers.model import LayerModel
from model_core.loading import Model
from model_core.metrics import (
    LOOSE_IOUS,
    Labels,
    LineTally,
    Tally,
    connected,
    instance_tallies,
    line_tally,
    matches,
    pixel_tally,
    tally,
)
from model_core.model import Building
from model_core.pictures import FALSE, MISSED, RIGHT, UNLABELLED, Gallery

HEADINGS = {"f1": "F1", "iou": "pixel IoU", "centre_line_f1": "centre-line F1", "megapixels_per_second": "Mpx/s"}
HEADINGS |= {"pixel_f1": "pixel F1"} | {f"instance_f1_{least}": f"instance F1, IoU {least}" for least in LOOSE_IOUS}
_WIDEST_LINE_PX = 24
_VIEW_PX = 256  # Of a picture, in model pixels.


def predict(model: Model, example: Example) -> Labels:
    """Building ids, or 1 for a layer."""
    frames = [Frame(image, symbol_zoom=z) for image, z in zip(example.images, example.zooms(model.card), strict=True)]
    height, width = example.labels.shape[1:]
    if isinstance(model, LayerModel):
        masks = np.stack([model.logits(frame, (0, 0, width, height)) > 0 for frame in frames]).view(np.uint8)
        for mask, frame in zip(masks, frames, strict=True) if model.card.least_area_px else ():
            _, ids, stats, _ = cv2.connectedComponentsWithStats(mask)
            mask &= (stats[:, cv2.CC_STAT_AREA] * frame.symbol_zoom**2 >= model.card.least_area_px)[ids]
        return masks
    return painted(*model.find(frames, (0, 0, width, height)), *example.labels.shape)


def painted(buildings: list[Building], zoom: float, editions: int, height: int, width: int) -> Labels:
    """Building n gets the id n + 1. Where two overlap, the surer one shows."""
    labels = np.zeros((editions, height, width), np.int32)
    for identity, building in sorted(enumerate(buildings, 1), key=lambda pair: pair[1].confidence):
        for edition, footprint in building.footprints.items():
            box = np.array(footprint.box) / zoom + [-1, -1, 2, 2]
            x0, y0, x1, y1 = box.clip(0, [width, height] * 2).astype(int).tolist()
            if x0 < x1 and y0 < y1:
                corner = (np.array([x0, y0]) + 0.5) * zoom - 0.5 - [footprint.x, footprint.y]
                view, flags = np.c_[np.eye(2) * zoom, corner], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                inside = cv2.warpAffine(footprint.logits, view, (x1 - x0, y1 - y0), flags=flags, borderValue=-8) > 0
                labels[edition, y0:y1, x0:x1][inside] = identity
    return labels


@dataclass(kw_only=True)
class Scores:
    """Sums over examples. Buildings that are never as large as `speck_px` are left out."""

    of_buildings: bool
    of_lines: bool = False
    speck_px: int = 0
    buildings: Tally = Tally()
    series: Tally = Tally()  # The buildings of examples with several editions, which alone can be dated.
    pixels: Tally = Tally()
    lines: LineTally = LineTally()
    instances: dict[float, Tally] = field(default_factory=lambda: dict.fromkeys(LOOSE_IOUS, Tally()))
    gallery: Gallery = field(default_factory=Gallery)
    megapixels: float = 0
    seconds: float = 0  # That the model took.

    def add(self, example: Example, predicted: Labels, view_px: int = _VIEW_PX) -> None:
        predicted, true = predicted * example.known, example.labels
        self.pixels += pixel_tally(predicted, true)
        pieces = (predicted, true) if self.of_buildings else (connected(predicted), connected(true))
        for least, counts in instance_tallies(*pieces).items():
            self.instances[least] += counts
        self.megapixels += true.size / 1e6
        right: NDArray[np.bool_] = np.logical_and(predicted, true)
        found = right
        if self.of_lines:
            self.lines += line_tally(predicted, true)
        if self.of_buildings:
            self.buildings += (counts := tally(predicted, true, self.speck_px))
            self.series += counts if len(true) > 1 else Tally()
            ours, theirs = matches(predicted, true)
            right, found = np.isin(predicted, ours), np.isin(true, theirs)
        conditions = [~example.known, right, (true > 0) & ~found, predicted > 0]
        self.gallery.add(example, np.select(conditions, [UNLABELLED, RIGHT, MISSED, FALSE]).astype(np.uint8), view_px)

    def figures(self) -> dict[str, float | None]:
        """Precision, recall and F1 are of linked buildings, or of a layer's pixels."""
        counted = self.buildings if self.of_buildings else self.pixels
        figures: dict[str, float | None] = {name: getattr(counted, name) for name in ("precision", "recall", "f1")}
        figures |= {f"pixel_{name}": getattr(self.pixels, name) for name in figures} | {"iou": self.pixels.iou}
        figures |= {f"instance_f1_{least}": counts.f1 for least, counts in self.instances.items()}
        if self.of_buildings:
            figures["dating_accuracy"] = self.series.dated_share if self.series.true else None
            return figures | {"true": counted.true, "predicted": counted.predicted, "matched": counted.matched}
        return figures | {"centre_line_f1": self.lines.f1 if self.of_lines else None}

    @property
    def merit(self) -> float:
        """What training chooses by. F1 alone moves in large steps on the few buildings that validation has."""
        f1 = self.buildings.f1 if self.of_buildings else self.lines.f1 if self.of_lines else self.pixels.iou
        return (f1 + self.pixels.iou) / 2


def are_lines(examples: Iterable[Example]) -> bool:
    """Whether the labels are narrow, so that their centre lines mean something."""
    area = edge = 0
    for mask in (labels > 0 for example in examples for labels in example.labels):
        area += int(mask.sum())
        edge += int((mask & (cv2.erode(mask.view(np.uint8), np.ones((3, 3))) == 0)).sum())
    return 2 * area < _WIDEST_LINE_PX * edge


def evaluate(model: Model, examples: Iterable[Example], *, of_lines: bool = False, speck_px: int = 0) -> Scores:
    scores = Scores(of_buildings=not model.card.layer, of_lines=of_lines, speck_px=speck_px)
    for example in examples:
        started = time.monotonic()
        predicted = predict(model, example)
        scores.seconds += time.monotonic() - started
        scores.add(example, predicted, round(_VIEW_PX / max(example.zooms(model.card))))
    return scores


def summary(figures: dict[str, float | None]) -> str:
    shown = (
        f"{HEADINGS[name]} {figures[name]:.3f}"
        for name in ("f1", "iou", "centre_line_f1")
        if figures.get(name) is not None
    )
    return ", ".join(shown) + (f" on {figures['true']} buildings" if "true" in figures else "")
