"""Print the vectors on the archive's own sheets, in their own ink, so that training sees all the real clutter.

What may be a feature already is painted out first. Buildings that the starter is sure of stay, and lend their ink.
"""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from model_core.adaptation.material import Material, Pair
from model_core.card import STARTER
from model_core.device import pick_device
from model_core.evaluation import painted
from model_core.examples import Labelled
from model_core.footprint import Box
from model_core.frame import Frame
from model_core.model import Building
from model_core.paper import STANDARD_PAPER
from model_core.reading.model import ReaderModel
from model_core.training.mistakes import true_boxes
from model_core.training.pseudo import Stamp, add_buildings, erase, grown, paper_pixels, stamps_of

_SURE, _POSSIBLE = 0.73, 0.3  # Scores of an instance.
_PAIRS = 48
_FOOTPRINTS, _LARGEST_PX, _SMALLEST_PX = 3000, 100, 4
_DEPTHS_PX = np.arange(-2.5, 5, 0.5)  # From outside a building's edge to well within.
_BLOB_PX = 7
_OWN_REACH_PX = 12
_FEW_DONORS = 3
_CLEARLY_MORE = 1.3


class _Reading(NamedTuple):
    sure: NDArray[Any]  # Ids.
    found: int
    possible: list[Box]


@dataclass(frozen=True, eq=False)
class Ink:
    """The share of light that a symbol lets through, by depth within it, and the grain of its middle."""

    by_depth: NDArray[Any]
    grain: NDArray[Any]

    @classmethod
    def of(cls, building: Stamp) -> "Ink":
        depth = _depth(building.mask)
        distances = np.abs(depth.ravel() - _DEPTHS_PX[:, None].clip(max=depth.max()))
        # Medians keep the edge sharp where the outline is a little off, or a road runs beside it.
        by_depth = np.stack([np.median(building.ink.reshape(-1, 3)[d < d.min() + 0.3], axis=0) for d in distances])
        by_depth[0] = 1
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        reach = max(int(0.7 * (depth.max() - 1)), 0)
        middle = building.ink[row - reach : row + reach + 1, column - reach : column + reach + 1]
        return cls(by_depth, middle - middle.mean(axis=(0, 1)))

    @classmethod
    def darkest(cls, image: NDArray[np.uint8]) -> "Ink":
        pixels = image.reshape(-1, 3)
        dark = pixels[pixels.sum(axis=1) <= np.percentile(pixels.sum(axis=1), 1)] / paper_pixels(image).mean(axis=0)
        cover = np.interp(_DEPTHS_PX, [-1.2, 1.2], [0, 1])[:, None]
        return cls(1 - cover * (1 - dark.mean(axis=0)), np.resize(dark - dark.mean(axis=0), (9, 9, 3)))

    def on(self, mask: NDArray[np.uint8]) -> Stamp:
        depth = _depth(mask)
        light = np.stack([np.interp(depth, _DEPTHS_PX, channel) for channel in self.by_depth.T], axis=-1)
        grain = np.pad(self.grain, [(0, depth.shape[0]), (0, depth.shape[1]), (0, 0)], "symmetric")
        light += grain[: depth.shape[0], : depth.shape[1]] * (depth - 1).clip(0, 1)[..., None]
        return Stamp(light.clip(0, 1).astype(np.float32), mask)


def _depth(mask: NDArray[np.uint8]) -> NDArray[Any]:
    inside, outside = (cv2.distanceTransform(side, cv2.DIST_L2, 5) for side in (mask, 1 - mask))
    return np.asarray(cv2.GaussianBlur(np.where(mask, inside - 0.5, 0.5 - outside), (0, 0), 0.6))


def printed_buildings(material: Material, rng: Generator) -> list[Pair]:
    model = ReaderModel(STARTER, pick_device())
    readings = {s: [_read(model, view) for view in (s.image, _in_black(s.image))] for s in material.sheets}
    scenes = []
    for sample in material.sheets:
        own, black = np.sum([[r.found for r in readings[s]] for s in material.sheets if s.year == sample.year], axis=0)
        best, other = readings[sample][:: -1 if black > _CLEARLY_MORE * own else 1]
        scenes.append(_cleared(sample.image, best, other, bool(max(own, black) >= _FEW_DONORS), rng))
    donors = [stamps_of(scene, sample.mapped) for scene, sample in zip(scenes, material.sheets, strict=True)]
    shapes, pairs = _footprints(material, [stamp for own in donors for stamp in own], rng), []
    for number in islice(cycle(range(len(scenes))), max(_PAIRS, len(scenes))):
        sample, scene = material.sheets[number], Labelled(scenes[number].image.copy(), scenes[number].labels.copy())
        lenders = donors[number]
        if len(lenders) < _FEW_DONORS:
            lenders = [d for own, s in zip(donors, material.sheets, strict=True) if s.year == sample.year for d in own]
        inks = [Ink.of(lenders[n]) for n in rng.permutation(len(lenders))[:12]] or [Ink.darkest(sample.image)]
        count = round(sample.mapped.sum() / rng.choice([5e3, 1.5e4]))
        stamps = [inks[rng.integers(len(inks))].on(shapes[n]) for n in rng.integers(len(shapes), size=count + 1)]
        add_buildings(rng, scene, stamps, count, int(scene.labels.max()) + 1, beside=_lines(rng, scene, count))
        changes = {"image": scene.image, "vectors": scene.labels, "surveyed": sample.mapped}
        pairs.append(Pair(sample.image, sample.example(material.scale, False, **changes)))
    return pairs


def printed_layer(material: Material, rng: Generator) -> list[Pair]:
    """With the contemporary map's symbol, or else solid."""
    pairs = []
    for sample in islice(cycle(material.sheets), max(_PAIRS, len(material.sheets))):
        today, turns, shape = (
            material.today[rng.integers(len(material.today))],
            int(rng.integers(4)),
            sample.mapped.shape,
        )
        mask, symbols = (np.rot90(a, turns)[: shape[0], : shape[1]] for a in (today.vectors > 0, today.image))
        image, at = sample.image.copy(), np.s_[: mask.shape[0], : mask.shape[1]]
        blobs = grown(_solid(image), 2)
        image[blobs] = rng.choice(paper_pixels(sample.image), blobs.sum())
        darkness = _darkness(symbols) * cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.6)
        cover = (darkness / max(np.percentile(darkness[mask], 90) if mask.any() else 1, 0.05)).clip(0, 1)
        ink = Ink.darkest(sample.image).by_depth[-1] * paper_pixels(sample.image).mean(axis=0)
        image[at] = np.minimum(image[at], image[at] + cover[..., None] * (ink - image[at]))
        vectors = np.zeros(shape, np.int32)
        vectors[at] = mask
        known = ~grown(sample.vectors > 0, _OWN_REACH_PX) | (vectors > 0)  # The sheet may show those that lie on it.
        pairs.append(
            Pair(sample.image, sample.example(material.scale, True, image=image, vectors=vectors, surveyed=known))
        )
    return pairs


def _darkness(image: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((1 - image / paper_pixels(image).mean(axis=0).clip(1)).mean(axis=2).clip(0))


def _solid(image: NDArray[np.uint8]) -> NDArray[Any]:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_BLOB_PX, _BLOB_PX))
    return cv2.morphologyEx((_darkness(image) > 0.45).view(np.uint8), cv2.MORPH_OPEN, disc)


def _in_black(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Every ink as black. The starter knows buildings best in that."""
    light = (image / paper_pixels(image).mean(axis=0).clip(1)).min(axis=2)
    darkest = min(np.percentile(light, 2), 0.6)
    return np.asarray(np.dstack([np.interp(light, [darkest, 1], [40, STANDARD_PAPER])] * 3), np.uint8)


def _read(model: ReaderModel, image: NDArray[np.uint8]) -> _Reading:
    frame, (height, width) = Frame(image), image.shape[:2]
    (found,), _ = model.instances([frame], (0, 0, width, height))
    boxes: list[Box] = [instance.footprint.box for instance in found if instance.score >= _POSSIBLE]
    sure = [Building({0: footprint}, score) for footprint, score, _ in found if score >= _SURE]
    return _Reading(painted(sure, 1, 1, height, width)[0], len(sure), boxes)


def _cleared(
    image: NDArray[np.uint8], best: _Reading, other: _Reading, is_understood: bool, rng: Generator
) -> Labelled:
    """The sheet with its sure buildings labelled, and with bare paper wherever else there may be one."""
    sure = best.sure
    doubtful = np.zeros(sure.shape, np.uint8) if is_understood else _solid(image)
    for x0, y0, x1, y1 in np.array([*best.possible, *true_boxes(other.sure).values()]).round().astype(int).clip(0):
        if (box := sure[y0:y1, x0:x1]).size and (box > 0).mean() < 0.2:
            doubtful[y0:y1, x0:x1] = 1
    count, parts = cv2.connectedComponents(doubtful * ~grown(sure > 0, 1))
    scene = Labelled(image.copy(), np.where(parts, parts, sure + count * (sure > 0)).astype(np.int32))
    for identity, at in enumerate(find_objects(parts), 1):
        erase(rng, scene, identity, at)
    return scene


def _footprints(material: Material, donors: list[Stamp], rng: Generator) -> list[NDArray[np.uint8]]:
    """As large as this map draws its buildings, which on small scales is far larger than they are."""
    shapes = []
    for sample in material.today:
        for identity, box in true_boxes(np.pad(sample.vectors, 1), least_px=0).items():
            x0, y0, x1, y1 = box.astype(int) - 1
            if min(x0, y0) > 0 and x1 < sample.vectors.shape[1] and y1 < sample.vectors.shape[0]:
                shapes.append(np.pad(sample.vectors[y0:y1, x0:x1] == identity, 1).astype(np.float32))
    shapes = [shapes[n] for n in rng.permutation(len(shapes))[:_FOOTPRINTS]] or [
        np.pad(np.ones((9, 14), np.float32), 1)
    ]
    zoom = 1.0
    if len(donors) >= _FEW_DONORS:
        zoom = max(np.sqrt(np.median([d.mask.sum() for d in donors]) / np.median([s.sum() for s in shapes])) / 1.3, 1)
    zooms = (min(max(zoom, _SMALLEST_PX / (min(s.shape) - 2)), _LARGEST_PX / max(s.shape)) for s in shapes)
    masks = (cv2.resize(shape, None, fx=own, fy=own) > 0.45 for shape, own in zip(shapes, zooms, strict=True))
    return [np.pad(mask, 3).astype(np.uint8) for mask in masks if mask.any()]


def _lines(rng: Generator, scene: Labelled, count: int) -> list[NDArray[Any]]:
    """Some points on dark ink, since houses stand by roads."""
    points = np.argwhere(_darkness(scene.image) > 0.5)[:, ::-1]
    return list(points[rng.permutation(len(points))[: count // 3]])
