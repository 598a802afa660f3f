"""A building's mask in one edition, and ways to compare and look up masks and boxes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

Box = tuple[float, float, float, float]  # x0, y0, x1, y1
OUTSIDE = -8.0  # The logit of what is surely background.
_BUCKET_PX = 64


@dataclass(frozen=True, eq=False)
class Footprint:
    """Logits with their top left at `x, y`, in model pixels. The outermost ring is never building."""

    x: int
    y: int
    logits: NDArray[np.float32]

    @classmethod
    def largest_in(cls, logits: NDArray[np.float32], x: int, y: int) -> "Footprint | None":
        """The largest connected part of a window's mask."""
        count, parts, stats, _ = cv2.connectedComponentsWithStats((logits > 0).astype(np.uint8), connectivity=4)
        if count == 1:
            return None
        return cls.of(parts == 1 + stats[1:, cv2.CC_STAT_AREA].argmax(), logits, x, y)

    @classmethod
    def of(cls, mask: NDArray[np.bool_], logits: NDArray[np.float32], x: int, y: int) -> "Footprint":
        """A part of a window's mask. The logits around it are kept, as they place its edge within the pixel."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        own = np.full(np.add(logits.shape, 2), OUTSIDE, np.float32)
        own[1:-1, 1:-1] = np.where(mask, logits, -np.abs(logits) - 1e-3)
        return cls(x + left - 1, y + top - 1, own[top : top + height + 2, left : left + width + 2].copy())

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        return self.logits > 0

    @property
    def pixels(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Rows and columns."""
        rows, columns = np.nonzero(self.mask)
        return rows + self.y, columns + self.x

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        return self.x + 1, self.y + 1, self.x + self.logits.shape[1] - 1, self.y + self.logits.shape[0] - 1

    @cached_property
    def centre(self) -> complex:
        rows, columns = self.pixels
        return complex(columns.mean(), rows.mean())

    def moved(self, right: int, down: int) -> "Footprint":
        return Footprint(self.x + right, self.y + down, self.logits)

    def enlarged(self, zoom: float) -> "Footprint | None":
        """On the grid enlarged by `zoom`."""
        if zoom == 1:
            return self
        corner = np.floor([self.x * zoom, self.y * zoom]).astype(int)
        size = np.ceil(np.multiply(self.logits.shape[::-1], zoom)).astype(int) + 1
        view = np.c_[np.eye(2) / zoom, (corner + 0.5) / zoom - 0.5 - [self.x, self.y]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        logits = np.asarray(
            cv2.warpAffine(self.logits, view, size.tolist(), flags=flags, borderValue=OUTSIDE), np.float32
        )
        return Footprint.of(logits > 0, logits, *corner.tolist()) if logits.max() > 0 else None

    def within(self, x0: int, y0: int, x1: int, y1: int) -> NDArray[np.bool_]:
        return self.mask[max(y0 - self.y, 0) : max(y1 - self.y, 0), max(x0 - self.x, 0) : max(x1 - self.x, 0)]

    def shared_area(self, other: "Footprint") -> int:
        a, b = self.box, other.box
        common = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
        if common[0] >= common[2] or common[1] >= common[3]:
            return 0
        return int(np.count_nonzero(self.within(*common) & other.within(*common)))

    def iou(self, other: "Footprint") -> float:
        shared = self.shared_area(other)
        return shared / (self.area + other.area - shared)

    def without(self, other: "Footprint") -> "Footprint":
        """The largest part of it that is left, or all of it if none is."""
        logits = np.where(self.mask_of(other), np.float32(OUTSIDE), self.logits)
        return Footprint.largest_in(logits, self.x, self.y) or self

    def mask_of(self, other: "Footprint") -> NDArray[np.bool_]:
        """The other's, in this one's window."""
        mask, (rows, columns) = np.zeros_like(self.mask), np.subtract(other.pixels, [[self.y], [self.x]])
        within = (np.minimum(rows, columns) >= 0) & (rows < mask.shape[0]) & (columns < mask.shape[1])
        mask[rows[within], columns[within]] = True
        return mask

    def differences(self, other: "Footprint") -> NDArray[np.uint8]:
        """1 where only one of the two is, in a window round both."""
        x, y = min(self.x, other.x), min(self.y, other.y)
        mask = np.zeros((max(self.box[3], other.box[3]) + 1 - y, max(self.box[2], other.box[2]) + 1 - x), np.uint8)
        for part in (self, other):
            mask[part.y - y :, part.x - x :][: part.mask.shape[0], : part.mask.shape[1]] ^= part.mask
        return mask

    def __or__(self, other: "Footprint") -> "Footprint":
        x, y = min(self.x, other.x), min(self.y, other.y)
        right, bottom = np.maximum(self.box, other.box)[2:] + 1
        logits = np.full((bottom - y, right - x), OUTSIDE, np.float32)
        for part in (self, other):
            target = logits[part.y - y :, part.x - x :][: part.logits.shape[0], : part.logits.shape[1]]
            np.maximum(target, part.logits, out=target)
        return Footprint(x, y, logits)


def padded(box: Box, zoom: float, pad: float) -> Box:
    """Enlarged, and then grown on every side."""
    return box[0] * zoom - pad, box[1] * zoom - pad, box[2] * zoom + pad, box[3] * zoom + pad


def box_iou(a: Box, b: Box) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


class BoxIndex[Item]:
    """Finds the items near a box in constant time, and can grow while it is used."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[int, int], list[Item]] = defaultdict(list)

    def add(self, box: Box, item: Item) -> None:
        for key in self._keys(box):
            self._buckets[key].append(item)

    def near(self, box: Box) -> list[Item]:
        return list({id(item): item for key in self._keys(box) for item in self._buckets.get(key, ())}.values())

    @staticmethod
    def _keys(box: Box) -> Iterator[tuple[int, int]]:
        x0, y0, x1, y1 = (int(edge // _BUCKET_PX) for edge in box)
        return product(range(x0, x1 + 1), range(y0, y1 + 1))
