"""Choosing the scale at which a model sees the map, from the size of what is labelled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from model_core.examples import Example
from model_core.metrics import connected
from model_core.scale import READER_DPI, Scale
from model_core.training.mistakes import true_boxes

_BUILDING_PX, _FAMILIAR_BUILDING_PX = 16, (11, 26)  # A tracker's median extent, and those that it copes with.
_READABLE_PX = 9, 64  # Those that the reader copes with.
_NARROW_PX = 10  # The narrow parts of a layer, or of its gaps, are shown at this width.
_HAIRLINE_PX = 4  # Only what is narrower than this is enlarged.
_SYMBOL_PX = 32  # Small features, such as bridges, are not reduced below this extent.
_MOST_TILES = 200


def pick_scale(examples: Sequence[Example], *, buildings: bool) -> Scale:
    reference = Counter(scale for example in examples for scale in example.scales).most_common(1)[0][0]
    typical = _typical_px(examples, reference, buildings)
    if buildings:
        zoom = 1 if _FAMILIAR_BUILDING_PX[0] <= typical <= _FAMILIAR_BUILDING_PX[1] else _BUILDING_PX / typical
    else:
        narrow = narrow_px(examples, reference)
        zoom = _NARROW_PX / narrow if narrow > 1.25 * _NARROW_PX else max(_HAIRLINE_PX / narrow, 1)
        zoom = max(zoom, min(_SYMBOL_PX / typical, 1))
    return reference.enlarged(float(f"{np.clip(zoom, 0.2, 4 if buildings else 2):.2g}"))


def reader_dpi(examples: Sequence[Example]) -> float:
    """The starter's, unless the labels show that the zoom which was measured on these maps is far off."""
    typical = _typical_px(examples, Scale(dpi=READER_DPI), buildings=True)
    return float(f"{READER_DPI * np.clip(np.clip(typical, *_READABLE_PX) / typical, 0.25, 3):.3g}")


def _typical_px(examples: Sequence[Example], scale: Scale, buildings: bool) -> float:
    """The median extent of what is labelled."""
    pieces = (
        (labels if buildings else connected(labels[None])[0], zoom) for labels, _, zoom in _editions(examples, scale)
    )
    extents = [(box[2:] - box[:2]).max() * zoom for ids, zoom in pieces for box in true_boxes(ids).values()]
    return float(np.median(extents)) if extents else 2


def least_area_px(examples: Sequence[Example], scale: Scale) -> int:
    """Where a layer is of separate symbols, a piece that is far smaller than nearly all of them is none."""
    sizes = []
    for labels, known, zoom in _editions(examples, scale):
        _, ids, stats, _ = cv2.connectedComponentsWithStats((labels > 0).view(np.uint8))
        cut = set(np.unique(ids[cv2.erode(np.pad(known, 1).view(np.uint8), np.ones((3, 3)))[1:-1, 1:-1] == 0]).tolist())
        sizes += [(max(own[2:4]) * zoom, own[4] * zoom**2, n in cut) for n, own in enumerate(stats) if n]
    whole = [area for _, area, is_cut in sizes if not is_cut]
    are_symbols = len(whole) >= 10 and np.percentile([size[0] for size in sizes], 95) <= 4 * _SYMBOL_PX
    return int(0.4 * np.percentile(whole, 5)) if are_symbols else 0


def narrow_px(examples: Sequence[Example], scale: Scale) -> float:
    """The width of a layer's narrow parts, or of its gaps."""
    widths = [[own * zoom for own in _widths(labels > 0, known)] for labels, known, zoom in _editions(examples, scale)]
    feature, gaps = map(np.concatenate, zip(*widths, strict=True))
    # Between sparse features nearly every ridge is a wide gap's.
    return float(min(np.percentile(np.r_[feature, gaps], 25), np.median(feature)))


def _editions(examples: Sequence[Example], scale: Scale) -> Iterator[tuple[NDArray[Any], NDArray[np.bool_], float]]:
    marked = [example for example in examples if example.labels.any()]
    for example in marked[:: -(-len(marked) // _MOST_TILES)]:
        yield from zip(example.labels, example.known, example.zooms(scale), strict=True)


def _widths(mask: NDArray[np.bool_], known: NDArray[np.bool_]) -> Iterator[NDArray[np.float32]]:
    """Along the ridges of the feature, and along those of the ground between."""
    for side in (mask, ~mask):
        depth = cv2.distanceTransform((side | ~known).astype(np.uint8), cv2.DIST_L2, 5).clip(max=1000)
        yield np.asarray(2 * depth[side & known & (depth >= cv2.dilate(depth, np.ones((3, 3))) - 0.3)], np.float32)
