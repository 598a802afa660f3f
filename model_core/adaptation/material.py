"""What adaptation starts from, and the pairs that it makes. Everything is at the model's scale."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.examples import Example, renumbered
from model_core.scale import Scale

TRANSLATORS = ("cut", "cyclegan", "pix2pix")
METHODS = ("print", "overlay", *TRANSLATORS, "none")
_GROUND, _FILL, _OUTLINE = (245, 245, 240), (90, 85, 85), (30, 30, 30)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """A square of one edition, or of a map that is drawn from the vectors."""

    place: str
    year: int | None
    image: NDArray[np.uint8]
    mapped: NDArray[np.bool_]
    vectors: NDArray[np.int32]  # An id for each connected feature.
    surveyed: NDArray[np.bool_]  # Where the vectors reach. Only there does 0 mean that nothing stands today.
    twin: NDArray[np.uint8] | None = None  # The same ground on the contemporary map.

    def example(self, scale: Scale, layer: bool, **changes: Any) -> Example:
        own = replace(self, **changes)
        known = own.mapped & own.surveyed
        labels = (own.vectors * known > 0).view(np.uint8) if layer else renumbered(own.vectors * known)
        name = f"{own.place} in {own.year}" if own.year else own.place
        return Example(
            name=name, place=own.place, images=own.image[None], labels=labels[None], known=known[None], scales=(scale,)
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Material:
    scale: Scale
    sheets: list[Sample]  # Of every edition.
    today: list[Sample]  # Where the vectors are: on the contemporary edition, or else drawn.
    contemporary: int | None

    @property
    def historical(self) -> list[Sample]:
        return [sample for sample in self.sheets if sample.year != self.contemporary]


class Pair(NamedTuple):
    source: NDArray[np.uint8]  # What the example was made from.
    example: Example


def drawn_map(vectors: NDArray[np.int32]) -> NDArray[np.uint8]:
    mask = (vectors > 0).view(np.uint8)
    colours = np.array([_GROUND, _OUTLINE, _FILL], np.uint8)[(mask + cv2.erode(mask, np.ones((3, 3)))).astype(int)]
    return np.asarray(cv2.GaussianBlur(colours, (0, 0), 0.6), np.uint8)
