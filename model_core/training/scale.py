"""Choosing the scale at which a model sees the map, from the size of what is labelled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.examples import Example
from model_core.scale import Scale
from model_core.training.mistakes import true_boxes

_BUILDING_PX, _FAMILIAR_BUILDING_PX = 16, (11, 26)  # The starter's median extent, and those that it copes with.
_NARROW_PX = 10  # The narrow parts of a layer, or of its gaps, are shown at this width.
_HAIRLINE_PX = 4  # Only what is narrower than this is enlarged.
_MOST_TILES = 200


def pick_scale(examples: Sequence[Example], *, buildings: bool) -> Scale:
    reference = Counter(scale for example in examples for scale in example.scales).most_common(1)[0][0]
    if buildings:
        boxes = (
            (box, zoom) for labels, _, zoom in _editions(examples, reference) for box in true_boxes(labels).values()
        )
        typical = np.median([(box[2:] - box[:2]).max() * zoom for box, zoom in boxes] or [2])
        zoom = 1 if _FAMILIAR_BUILDING_PX[0] <= typical <= _FAMILIAR_BUILDING_PX[1] else _BUILDING_PX / typical
    else:
        narrow = narrow_px(examples, reference)
        zoom = _NARROW_PX / narrow if narrow > 1.25 * _NARROW_PX else max(_HAIRLINE_PX / narrow, 1)
    return reference.enlarged(float(f"{np.clip(zoom, 0.2, 4 if buildings else 2):.2g}"))


def narrow_px(examples: Sequence[Example], scale: Scale) -> float:
    """The width of a layer's narrow parts, or of its gaps."""
    widths = [own * zoom for labels, known, zoom in _editions(examples, scale) for own in _widths(labels > 0, known)]
    return float(np.percentile(np.concatenate(widths), 25))


def _editions(examples: Sequence[Example], scale: Scale) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_], float]]:
    marked = [example for example in examples if example.labels.any()]
    for example in marked[:: -(-len(marked) // _MOST_TILES)]:
        yield from zip(example.labels, example.known, example.zooms(scale), strict=True)


def _widths(mask: NDArray[np.bool_], known: NDArray[np.bool_]) -> Iterator[NDArray[np.float32]]:
    """Along the ridges of the feature, and along those of the ground between."""
    for side in (mask, ~mask):
        depth = cv2.distanceTransform((side | ~known).astype(np.uint8), cv2.DIST_L2, 5).clip(max=1000)
        yield 2 * depth[side & known & (depth >= cv2.dilate(depth, np.ones((3, 3))) - 0.3)]
