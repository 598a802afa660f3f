"""MapSAM2's pseudo series: further editions of a labelled scene, made by shift, appearance,
disappearance, shape change and merge.

Where the paper draws black rectangles, these print real buildings of the series in their own ink,
and erase with the paper around them. Lengths are model pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt, find_objects

from model_core.examples import Labelled
from model_core.frame import PAPER
from model_core.training.augment import random_view, reprinted, warped

SHIFT_PX = 5
_RIM_PX = 2  # A scan blurs a building's ink this far beyond its label.
_LARGEST_STAMP_PX = 64
_WIDEST_GAP_PX = 8  # That a merge closes.
_DISAPPEARS, _RESHAPES, _MERGES = 0.15, 0.1, 0.04  # Chances for each building, from one edition to the next.


@dataclass(frozen=True, eq=False)
class Stamp:
    """A real building: the share of light that its ink lets through, which is 1 beyond its rim, and its mask."""

    ink: NDArray[np.float32]
    mask: NDArray[np.uint8]


def grown(mask: NDArray[Any], px: int) -> NDArray[np.bool_]:
    return np.asarray(
        cv2.dilate(mask.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * px + 1,) * 2)) > 0
    )


def _around(at: tuple[slice, ...], px: int) -> tuple[slice, ...]:
    return tuple(slice(max(span.start - px, 0), span.stop + px) for span in at)


def paper_pixels(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The lighter pixels, leaving out the pure white beyond a sheet."""
    pixels = image.reshape(-1, 3)
    light = pixels.sum(axis=1)
    if (printed := light < 3 * PAPER).mean() > 0.7:
        pixels, light = pixels[printed], light[printed]
    return np.asarray(pixels[light >= np.percentile(light, 65)])


def stamps_of(scene: Labelled, known: NDArray[np.bool_]) -> list[Stamp]:
    """Of the buildings that the scene shows whole."""
    stamps, edge = [], grown(np.pad(~known, 1, constant_values=True), _RIM_PX)[1:-1, 1:-1]
    for identity, at in enumerate(find_objects(scene.labels), 1):
        if at and min(scene.labels[at].shape) > 3 and max(scene.labels[at].shape) <= _LARGEST_STAMP_PX:
            image, labels = scene.image[near := _around(at, _RIM_PX + 1)], scene.labels[near]
            if not edge[near][mask := labels == identity].any():
                ink = np.minimum(image / np.maximum(paper_pixels(scene.image[_around(at, 12)]).mean(axis=0), 1), 1)
                ink[~grown(mask, _RIM_PX) | (grown((labels > 0) & ~mask, 1) & ~mask)] = 1
                stamps.append(Stamp(ink.astype(np.float32), mask.astype(np.uint8)))
    return stamps


def paste(rng: Generator, scene: Labelled, stamp: Stamp, centre_xy: NDArray[Any], identity: int) -> bool:
    """Print a building, if there is room. It must touch what has its id already, and nothing else."""
    side = round(1.5 * np.hypot(*stamp.mask.shape))
    view = random_view(rng, np.array(stamp.mask.shape[::-1]) / 2 - 0.5, side, zoom=1, stretch=0.13)
    x, y = np.rint(centre_xy - side / 2).astype(int)
    image, labels = scene.image[y : y + side, x : x + side], scene.labels[y : y + side, x : x + side]
    if min(x, y) < 0 or labels.shape != (side, side):
        return False
    mask = warped(stamp.mask * np.uint8(255), view, side, 0, smooth=True) > 127
    own, paper = labels == identity, paper_pixels(image).mean(axis=0)
    bare = mask & ~own
    inked = (image[bare].sum(axis=1) < 0.6 * paper.sum()).sum() > 0.3 * bare.sum()
    joins = (mask & own).any() if identity <= scene.labels.max() else True
    if inked or not joins or not bare.any() or labels[grown(mask, _RIM_PX) & ~own].any():
        return False
    printed = (paper * warped(stamp.ink, view, side, (1, 1, 1), smooth=True).clip(0, 1)).astype(np.uint8)
    ink = printed.sum(axis=2) < 0.9 * paper.sum()
    image[:] = np.where(bare[..., None], printed, np.where(ink[..., None], np.minimum(image, printed), image))
    labels[mask] = identity
    return True


def add_buildings(
    rng: Generator, scene: Labelled, stamps: list[Stamp], count: int, first_id: int, beside: Sequence[NDArray[Any]] = ()
) -> None:
    """Up to `count` new buildings, most of them hard by another or by one of the points `beside`, as in a village."""
    spots = [
        np.array([xs.start + xs.stop, ys.start + ys.stop]) / 2 for ys, xs in filter(None, find_objects(scene.labels))
    ] + list(beside)
    identity = first_id
    for _ in range(4 * count if stamps else 0):
        stamp, angle = stamps[rng.integers(len(stamps))], rng.uniform(0, 2 * np.pi)
        centre = rng.uniform(0, scene.labels.shape[::-1])
        if spots and rng.random() < 0.8:
            away = rng.uniform(0.5, 1.1) * max(stamp.mask.shape)
            centre = spots[rng.integers(len(spots))] + away * np.array([np.cos(angle), np.sin(angle)])
        if identity < first_id + count and paste(rng, scene, stamp, centre, identity):
            spots.append(centre)
            identity += 1


def erase(rng: Generator, scene: Labelled, identity: int, at: tuple[slice, ...]) -> None:
    image, labels = scene.image[near := _around(at, 12)], scene.labels[near]
    gone = grown(own := labels == identity, _RIM_PX) & (own | (labels == 0))
    image[gone], labels[own] = rng.choice(paper_pixels(image), gone.sum()), 0


def merge(rng: Generator, scene: Labelled, identity: int, at: tuple[slice, ...]) -> int | None:
    """Close the gap to the nearest building with the two's own ink. Returns that one's id."""
    image, labels = scene.image[near := _around(at, 4 * _WIDEST_GAP_PX)], scene.labels[near]
    own = labels == identity
    gaps = np.where((labels > 0) & ~own, distance_transform_edt(~own), np.inf)
    if gaps.min() > _WIDEST_GAP_PX:
        return None
    other, px = int(labels.flat[gaps.argmin()]), int(gaps.min()) + 3
    both = own | (labels == other)
    bridge = ~grown(~grown(both, px), px) & ~both
    if labels[grown(bridge, 1) & ~both].any() or cv2.connectedComponents((both | bridge).astype(np.uint8))[0] != 2:
        return None
    core = both & ~grown(~both, 1)
    inked = grown(bridge, 1) & (both | bridge)
    image[inked], labels[bridge] = rng.choice(image[core if core.any() else both], inked.sum()), identity
    return other


def pseudo_series(rng: Generator, first: Labelled, stamps: list[Stamp], editions: int) -> list[Labelled]:
    """The paper's identities: an extension inherits its building's, and a merge's parts and whole share one."""
    series, used = [Labelled(first.image.copy(), first.labels.copy())], int(first.labels.max())
    for _ in range(editions - 1):
        series.append(scene := Labelled(series[-1].image.copy(), series[-1].labels.copy()))
        standing, merged = find_objects(scene.labels), set()
        add_buildings(rng, scene, stamps, rng.poisson(1 + _DISAPPEARS * sum(map(bool, standing))), used + 1)
        used = max(used, int(scene.labels.max()))
        for identity, at in enumerate(standing, 1):
            if at is None or identity in merged or not (scene.labels[at] == identity).any():
                continue
            if (fate := rng.random()) < _DISAPPEARS:
                erase(rng, scene, identity, at)
            elif fate < _DISAPPEARS + _RESHAPES and stamps:
                centre = np.array([rng.uniform(span.start, span.stop) for span in at[::-1]])
                paste(rng, scene, stamps[rng.integers(len(stamps))], centre, identity)
            elif fate > 1 - _MERGES and (other := merge(rng, scene, identity, at)):
                merged.add(other)
                for edition in series:
                    edition.labels[edition.labels == other] = identity
    return [_reissued(rng, edition, moved=number > 0) for number, edition in enumerate(series)]


def _reissued(rng: Generator, scene: Labelled, moved: bool) -> Labelled:
    """Shifted, and inked and scanned afresh, or the tracker would learn to look for equal pixels."""
    side, shift = len(scene.labels), np.c_[np.eye(2), rng.triangular(-SHIFT_PX, 0, SHIFT_PX, 2) * moved]
    spread = rng.uniform(0, 0.5)
    other: Any = (cv2.erode if rng.random() < 0.5 else cv2.dilate)(scene.image, np.ones((3, 3)))
    image = warped(cv2.addWeighted(scene.image, 1 - spread, other, spread, 0), shift, side, (PAPER,) * 3, smooth=True)
    return Labelled(reprinted(rng, image), warped(scene.labels, shift, side, 0))
