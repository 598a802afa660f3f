"""What the linker sees: small windows of an edition, with its instances painted in. Lengths are model pixels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.footprint import Footprint
from model_core.frame import Frame
from model_core.reading.instances import Instance

CELLS, BANK_SLOTS = 64, 3
SEED_SCORE = 0.3  # A fainter instance may join a track, but starts none.
_BUILDING_CELLS = 28  # The most that a building may take of its window's side.
_SAME_PLACE_PX, _SURE_SCORE = 2.5, 0.8
_NEWER_SHADE, _OLDER_SHADE = 255, 170  # Of the mask in a memory. Streets are laid far more often than they are lost.
_PIECE = np.ones((3, 3), np.uint8)


class Window(NamedTuple):
    """Its corner is at `x, y` of a grid whose cells are `step` pixels wide."""

    x: int
    y: int
    step: int

    @classmethod
    def around(cls, footprint: Footprint, step: int | None = None) -> "Window":
        step = step or ceil(max(footprint.mask.shape) / _BUILDING_CELLS)
        return cls(
            round(footprint.centre.real / step) - CELLS // 2, round(footprint.centre.imag / step) - CELLS // 2, step
        )

    def of(self, raster: NDArray[np.int32], left: int = 0, top: int = 0) -> NDArray[np.int32]:
        """The value at the centre of each cell. The raster's edge is repeated beyond it."""
        centres = np.arange(CELLS) * self.step + self.step // 2
        rows, columns = centres + (self.y * self.step - top), centres + (self.x * self.step - left)
        if 0 <= rows[0] <= rows[-1] < raster.shape[0] and 0 <= columns[0] <= columns[-1] < raster.shape[1]:
            return raster[rows[0] :: self.step, columns[0] :: self.step][:CELLS, :CELLS]
        return raster[rows.clip(0, raster.shape[0] - 1)[:, None], columns.clip(0, raster.shape[1] - 1)]


class Reading:
    """One edition and its instances, which are on the frame's grid enlarged by `zoom`. They are numbered from 1."""

    def __init__(self, edition: int, frame: Frame, instances: Sequence[Instance], zoom: float) -> None:
        self.edition, self.frame, self.instances, self.zoom = edition, frame, dict(enumerate(instances, 1)), zoom
        boxes = np.array([instance.footprint.box for instance in instances] or [(0, 0, 0, 0)])
        self._corner = boxes[:, :2].min(axis=0) - 1
        self._numbers = np.zeros((boxes[:, 2:].max(axis=0) + 1 - self._corner)[::-1], np.int32)
        for number, instance in self.instances.items():
            rows, columns = instance.footprint.pixels
            self._numbers[rows - self._corner[1], columns - self._corner[0]] = number
        self._shades = np.array([0, *(round(255 * instance.score) for instance in instances)], np.uint8)

    def numbers(self, window: Window) -> NDArray[np.int32]:
        return window.of(self._numbers, *self._corner)

    def under(self, footprint: Footprint) -> dict[int, int]:
        """How many pixels each instance shares with the footprint."""
        rows, columns = np.subtract(footprint.pixels, self._corner[::-1, None])
        numbers = self._numbers[rows.clip(0, self._numbers.shape[0] - 1), columns.clip(0, self._numbers.shape[1] - 1)]
        return dict(Counter(numbers[numbers > 0].tolist()))

    def seen(self, window: Window, marked: int = 0, shade: int = 0) -> NDArray[np.uint8]:
        """Red, green, blue, the score of the instance on each cell, and the mask of the `marked` one, if any."""
        numbers = self.numbers(window)
        layers = [self.frame.on_standard_paper.sample(window.x, window.y, CELLS, self.zoom / window.step)]
        layers += [self._shades[numbers], *([(numbers == marked) * np.uint8(shade)] if marked else [])]
        return np.dstack(layers)

    def twin_of(self, instance: Instance) -> int | None:
        """The instance that is plainly the same: as sure, on the same spot, and different by no more than a rim."""
        own = instance.footprint
        if not (shared := self.under(own)):
            return None
        other = self.instances[number := max(shared, key=shared.__getitem__)]
        move = other.footprint.centre - own.centre
        if min(instance.score, other.score) < _SURE_SCORE or abs(move) > _SAME_PLACE_PX:
            return None
        differs = own.moved(round(move.real), round(move.imag)).differences(other.footprint)
        return None if differs.sum() > 0.35 * own.area or cv2.erode(differs, _PIECE, borderValue=0).any() else number


class Sighting(NamedTuple):
    reading: Reading
    number: int

    @property
    def instance(self) -> Instance:
        return self.reading.instances[self.number]


@dataclass(frozen=True, eq=False)
class Question:
    """What an edition shows of the building in the `bank`, whose first sighting is the nearest in time."""

    reading: Reading
    bank: Sequence[Sighting]

    @property
    def window(self) -> Window:
        return Window.around(self.bank[0].instance.footprint)

    def inputs(self, slots: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """The edition's window, and one round each sighting. A slot that is left over is all 0."""
        window, memories = self.window, np.zeros((slots, CELLS, CELLS, 5), np.uint8)
        for memory, (reading, number) in zip(memories, self.bank, strict=False):
            shade = _NEWER_SHADE if reading.edition > self.reading.edition else _OLDER_SHADE
            memory[:] = reading.seen(Window.around(reading.instances[number].footprint, window.step), number, shade)
        return self.reading.seen(window), memories
