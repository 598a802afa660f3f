"""Endless variations of a user's few labelled tiles, at the model's scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from model_core.examples import Example, Labelled, renumbered
from model_core.frame import PAPER, Frame
from model_core.scale import Scale
from model_core.training.augment import random_view, reprinted, warped
from model_core.training.pseudo import Stamp, add_buildings, pseudo_series, stamps_of

EDITIONS = 3
_SIDE_PX = 336


@dataclass(frozen=True, eq=False)
class _Edition:
    frame: Frame  # Blank where nothing was labelled, so that what stands there is never taken for background.
    labels: NDArray[np.int32]
    spots: NDArray[np.float64]  # x and y of its buildings.
    ground: NDArray[np.int64]  # x and y of some labelled pixels.
    stamps: list[Stamp]


def _prepared(example: Example, number: int, zoom: float) -> _Edition:
    known, labels = example.known[number], example.labels[number].astype(np.int32, copy=False)
    frame = Frame(np.where(known[..., None], example.images[number], np.uint8(PAPER)), symbol_zoom=zoom)
    spots = [(xs.start + xs.stop, ys.start + ys.stop) for ys, xs in filter(None, find_objects(labels))]
    size = np.maximum(np.rint(np.array(labels.shape[::-1]) * zoom), 1).astype(int).tolist()
    image = cv2.resize(frame.antialiased, size, interpolation=cv2.INTER_CUBIC)
    ids, seen = (cv2.resize(a.astype(np.int32), size, interpolation=cv2.INTER_NEAREST_EXACT) for a in (labels, known))
    stamps = stamps_of(Labelled(np.asarray(image, np.uint8), np.asarray(ids, np.int32)), seen > 0)
    ground = np.c_[np.divmod(np.flatnonzero(known)[::499], known.shape[1])][:, ::-1]
    return _Edition(frame, labels, np.reshape(spots, (-1, 2)) / 2, ground, stamps)


class Scenes:
    def __init__(self, examples: Sequence[Example], scale: Scale, rng: Generator) -> None:
        self._rng = rng
        self._tiles = [
            [_prepared(example, n, zoom) for n, zoom in enumerate(example.zooms(scale)) if example.known[n].any()]
            for example in examples
        ]
        self._stamps = [stamp for tile in self._tiles for edition in tile for stamp in edition.stamps]
        # Small tiles are set side by side, so that a scene is not mostly blank.
        typical_px = np.median([min(tile[0].labels.shape) * tile[0].frame.symbol_zoom for tile in self._tiles])
        self._across = int(np.clip(round(_SIDE_PX / typical_px), 1, 4))
        area = np.array([len(tile[0].ground) for tile in self._tiles], float)
        built = np.array([len(tile[0].spots) for tile in self._tiles], float)
        chances = area / area.sum() + built / max(built.sum(), 1)
        self._chances = chances / chances.sum()

    def single(self) -> list[Labelled]:
        """One edition, with more of the series' own buildings printed on it."""

        def cell(tile: list[_Edition], side: int) -> list[Labelled]:
            scene = self._crowded(tile[self._rng.integers(len(tile))], side)
            return [Labelled(reprinted(self._rng, scene.image), scene.labels)]

        return self._mosaic(cell)

    def series(self) -> list[Labelled]:
        """Linked editions: real ones where the labels link them, and otherwise a pseudo series."""

        def cell(tile: list[_Edition], side: int) -> list[Labelled]:
            if len(tile) == 1:
                return pseudo_series(self._rng, self._crowded(tile[0], side), self._stamps_for(tile[0]), EDITIONS)
            editions = [tile[n] for n in np.resize(self._rng.permutation(len(tile)), EDITIONS)]
            return [Labelled(reprinted(self._rng, s.image), s.labels) for s in self._viewed(editions, side)]

        return self._mosaic(cell)

    def _stamps_for(self, edition: _Edition) -> list[Stamp]:
        return edition.stamps if len(edition.stamps) >= 8 and self._rng.random() < 0.5 else self._stamps

    def _crowded(self, edition: _Edition, side: int) -> Labelled:
        (scene,) = self._viewed([edition], side)
        count = self._rng.poisson(self._rng.choice([0, 6, 20]) / self._across**2)
        add_buildings(self._rng, scene, self._stamps_for(edition), count, int(scene.labels.max()) + 1)
        return scene

    def _viewed(self, editions: list[_Edition], side: int) -> list[Labelled]:
        rng, first, zoom = self._rng, editions[0], max(edition.frame.symbol_zoom for edition in editions)
        spots = first.spots if len(first.spots) and rng.random() < 0.5 else first.ground
        size = np.array(first.labels.shape[::-1])
        margin = np.minimum(0.35 * side / zoom, size / 2)
        centre = np.clip(
            spots[rng.integers(len(spots))] + rng.uniform(-0.3, 0.3, 2) * side / zoom, margin, size - margin
        )
        view = random_view(rng, centre, side, zoom, stretch=0.08)
        labels = renumbered(np.stack([warped(edition.labels, view, side, 0) for edition in editions]))
        images = (warped(edition.frame.antialiased, view, side, (PAPER,) * 3, smooth=True) for edition in editions)
        return [Labelled(*pair) for pair in zip(images, labels, strict=True)]

    def _mosaic(self, cell: Callable[[list[_Edition], int], list[Labelled]]) -> list[Labelled]:
        side, used = _SIDE_PX // self._across, 0
        whole: list[Labelled] = []
        for y, x in product(range(0, _SIDE_PX, side), repeat=2):
            parts = cell(self._tiles[self._rng.choice(len(self._tiles), p=self._chances)], side)
            shape = _SIDE_PX, _SIDE_PX
            whole = whole or [Labelled(np.empty((*shape, 3), np.uint8), np.empty(shape, np.int32)) for _ in parts]
            for edition, part in zip(whole, parts, strict=True):
                edition.image[y : y + side, x : x + side] = part.image
                edition.labels[y : y + side, x : x + side] = part.labels + used * (part.labels > 0)
            used += max(int(part.labels.max()) for part in parts)
        return whole
