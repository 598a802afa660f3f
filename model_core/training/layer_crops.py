"""Training crops for a layer."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.examples import Example
from model_core.frame import PAPER, Frame
from model_core.scale import Scale
from model_core.training.augment import Matrix, random_view, reprinted, warped

UNKNOWN = 2  # In a crop's truth, beside 0 and 1.
_PASTED_SHARE, _OVERPRINTED_SHARE = 0.4, 0.3

Crop = tuple[NDArray[np.uint8], NDArray[np.uint8]]


class LayerCrops:
    """Half of the crops lie near the feature's edge, so that a rare feature is seen often enough."""

    def __init__(self, examples: Sequence[Example], scale: Scale, rng: Generator) -> None:
        self._rng = rng
        self.take(examples, scale)

    def take(self, examples: Sequence[Example], scale: Scale) -> None:
        """Draw from these from now on."""
        self._tiles = [
            (Frame(image, symbol_zoom=zoom), np.where(known, labels > 0, UNKNOWN).astype(np.uint8))
            for example in examples
            for image, labels, known, zoom in zip(
                example.images, example.labels, example.known, example.zooms(scale), strict=True
            )
        ]
        edges = (
            cv2.morphologyEx((t == 1).astype(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))) for _, t in self._tiles
        )
        self._anywhere = self._points(truth != UNKNOWN for _, truth in self._tiles)
        self._on_edges = self._points(edges)

    def draw(self, side: int) -> Crop:
        rng, (image, truth) = self._rng, self._view(side, on_edge=self._rng.random() < 0.5)
        if rng.random() < _PASTED_SHARE:
            # The feature with its rim, on other ground: ten tiles show it among too few surroundings.
            other, others = self._view(side, on_edge=True)
            pasted = cv2.dilate((others == 1).astype(np.uint8), np.ones((5, 5))) > 0
            image[pasted], truth[pasted] = other[pasted], others[pasted]
        if rng.random() < _OVERPRINTED_SHARE:
            # Names and other lines run across features, and seldom in ten tiles.
            other, others = self._view(side, on_edge=False)
            ink = (cv2.dilate((others != 0).astype(np.uint8), np.ones((5, 5))) == 0) & (other[..., 1] < 110)
            image[ink] = np.minimum(image[ink], other[ink])
        return reprinted(rng, image), truth

    def plain(self, side: int) -> Crop:
        """A crop just as the map has it."""
        frame, truth, centre = self._spot(side, on_edge=True)
        return _cut(frame, truth, np.c_[np.eye(2), centre * frame.symbol_zoom - side // 2] / frame.symbol_zoom, side)

    def _view(self, side: int, on_edge: bool) -> Crop:
        frame, truth, centre = self._spot(side, on_edge)
        return _cut(frame, truth, random_view(self._rng, centre, side, frame.symbol_zoom, stretch=0.15), side)

    def _spot(self, side: int, on_edge: bool) -> tuple[Frame, NDArray[np.uint8], NDArray[np.float64]]:
        points = self._on_edges if on_edge and len(self._on_edges) else self._anywhere
        number, *xy = points[self._rng.integers(len(points))].tolist()
        frame, truth = self._tiles[number]
        reach, size = 0.35 * side / frame.symbol_zoom, np.array(truth.shape[::-1])
        margin = np.minimum(reach, 0.4 * size)  # Little of a crop is spent beyond the tile.
        return frame, truth, np.clip(xy + self._rng.uniform(-reach, reach, 2), margin, size - margin)

    def _points(self, masks: Iterable[NDArray[Any]]) -> NDArray[np.int64]:
        """Rows of a tile's number, x and y: an even sample of the masks' pixels."""
        rows = []
        for number, mask in enumerate(masks):
            ys, xs = np.divmod(np.flatnonzero(mask)[::97], mask.shape[1])
            rows.append(np.c_[np.full(len(xs), number), xs, ys])
        return np.concatenate(rows)


def _cut(frame: Frame, truth: NDArray[np.uint8], view: Matrix, side: int) -> Crop:
    return warped(frame.antialiased, view, side, (PAPER,) * 3, smooth=True), warped(truth, view, side, UNKNOWN)
