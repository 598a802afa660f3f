"""Questions for the linker with their right answers, from synthetic series as the reader reads them."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.frame import Frame
from model_core.linking.windows import BANK_SLOTS, SEED_SCORE, Question, Reading, Sighting
from model_core.measurements import ABSENT, CHANGED, HIDDEN, RESIZED, SAME
from model_core.paper import VEILS
from model_core.reading.instances import instances
from model_core.reading.maps import read_maps
from model_core.reading.network import Reader
from model_core.synthetic.hazards import blanked, displaced, veiled
from model_core.synthetic.series import Edition
from model_core.synthetic.world.redrawing import make_redrawn_series
from model_core.training.augment import reprinted
from model_core.training.crops import UNKNOWN
from model_core.training.lessons import GENERATOR_ZOOM
from model_core.training.supply import SIDE_PX, random_series

_EDITIONS = 4
_REDRAWN_SHARE, _HAZARD_SHARE, _MISSED_SHARE = 0.6, 0.15, 0.02
_TWINS_KEPT, _FAINT_KEPT = 0.1, 0.2  # The linker is seldom asked about a faint instance, or one with a plain twin.
_MISSHAPEN = 0.6  # How real a piece of a building is, or two that are read as one. It is better than nothing.
# How often each answer is drawn. Rare ones need more than their share.
_WEIGHTS = {SAME: 1.0, RESIZED: 2.0, CHANGED: 2.5, ABSENT: 3.0, HIDDEN: 0.8, UNKNOWN: 0.5}
_MOST_QUESTIONS = 400  # Of one series, or towns would crowd out the country.


class LinkExample(NamedTuple):
    window: NDArray[np.uint8]
    bank: NDArray[np.uint8]
    finding: np.int64  # `UNKNOWN` for what is no building.
    real: np.float32
    mask: NDArray[np.bool_]  # Empty unless the edition shows the building.


class _Truth(NamedTuple):
    """Of one instance."""

    buildings: tuple[int, ...]  # Those that it mostly covers, the largest first. It is a piece if there are none.
    main: int  # The building on most of it, or 0.
    iou: float  # With that one.


@dataclass(frozen=True, eq=False)
class _Sheet:
    edition: Edition
    reading: Reading
    labels: NDArray[np.int32]  # Of what can be seen, at the reading's zoom.
    veiled: NDArray[np.bool_]
    truths: dict[int, _Truth]
    shown: frozenset[int]
    standing: frozenset[int]


class LinkLesson:
    """One series. Each edition is read at its own zoom, which is a little off, as measured ones are."""

    def __init__(self, rng: Generator, reader: Reader) -> None:
        if rng.random() < _REDRAWN_SHARE:
            series = make_redrawn_series(rng, SIDE_PX, _EDITIONS)
        else:
            series = random_series(rng, _EDITIONS, changes=rng.choice([0, 0.2, 0.4, 0.5]) or None)
            series = [replace(e, image=displaced(rng, e, rng.uniform(0, 0.7), 0.7)[0].image) for e in series]
        zooms = GENERATOR_ZOOM * 2 ** (rng.normal(0.05, 0.17) + rng.normal(0, 0.13, _EDITIONS))
        self._sheets = [_read(rng, reader, n, edition, zooms[n], zooms.max()) for n, edition in enumerate(series)]
        asked = [
            (seen, number, edition)
            for seen, edition in permutations(range(_EDITIONS), 2)
            for number, instance in self._sheets[seen].reading.instances.items()
            if rng.random() < (1 if instance.score >= SEED_SCORE else _FAINT_KEPT) / abs(seen - edition)
            and (rng.random() < _TWINS_KEPT or not self._sheets[edition].reading.twin_of(instance))
        ]
        self.questions = rng.permutation(asked)[:_MOST_QUESTIONS].tolist()
        self.weights = np.array([_WEIGHTS[self._finding(*question)] for question in self.questions])

    def example(self, rng: Generator, seen: int, number: int, edition: int) -> LinkExample:
        source, sheet = self._sheets[seen], self._sheets[edition]
        truth, bank = source.truths[number], [Sighting(source.reading, number)]
        for other in sorted(set(range(_EDITIONS)) - {seen, edition}, key=lambda other: abs(other - edition)):
            if rng.random() < 0.6 and (again := self._again(source, number, self._sheets[other])):
                bank.append(Sighting(self._sheets[other].reading, again))
        question = Question(sheet.reading, bank)
        finding = self._finding(seen, number, edition)
        mask = np.isin(question.window.of(sheet.labels), truth.buildings if finding in (SAME, RESIZED) else ())
        real = np.float32(np.interp(truth.iou, [0.35, 0.55], [_MISSHAPEN, 1]) * (truth.main > 0))
        return LinkExample(*question.inputs(BANK_SLOTS), np.int64(finding), real, mask)

    @staticmethod
    def _again(source: _Sheet, number: int, other: _Sheet) -> int | None:
        """The instance that a linker would have joined to this one."""
        main, own = source.truths[number].main, source.reading.instances[number].footprint
        for again, truth in other.truths.items():
            if truth.main == main:
                theirs = other.reading.instances[again].footprint
                if own.iou(theirs) > 0.4 or (main and min(truth.iou, source.truths[number].iou) > 0.4):
                    return again
        return None

    def _finding(self, seen: int, number: int, edition: int) -> int:
        source, sheet = self._sheets[seen], self._sheets[edition]
        if not (building := source.truths[number].main):
            return UNKNOWN
        between = [own.edition for own in self._sheets[min(seen, edition) + 1 : max(seen, edition) + 1]]
        if building in sheet.shown:
            return RESIZED if any(building in own.extended for own in between) else SAME
        kin = {one for own in between for pair in own.descents if building in pair for one in pair}
        if kin & sheet.shown:
            return CHANGED
        # What is left out with room to spare looks just like open ground. Only the whole sheet can tell them apart.
        at = tuple(own.clip(0, len(sheet.veiled) - 1) for own in source.reading.instances[number].footprint.pixels)
        is_crowded_out = building in sheet.standing and sheet.labels[at].any()
        return HIDDEN if is_crowded_out or sheet.veiled[at].mean() > 0.5 else ABSENT


def _read(rng: Generator, reader: Reader, number: int, edition: Edition, zoom: float, link_zoom: float) -> _Sheet:
    standing, whole = frozenset([*np.unique(edition.labels).tolist(), *edition.left_out]), edition.labels
    edition = _with_hazard(rng, edition) if rng.random() < _HAZARD_SHARE else edition
    areas, visible = np.bincount(whole.ravel()), np.bincount(edition.labels.ravel(), minlength=whole.max() + 1)
    frame = Frame(reprinted(rng, edition.image, rng.choice([0.2, 0.7])), symbol_zoom=zoom)
    found = [
        instance._replace(footprint=footprint)
        for instance in instances(read_maps(reader, frame, (0, 0, SIDE_PX, SIDE_PX), zoom))
        if rng.random() > _MISSED_SHARE and (footprint := instance.footprint.enlarged(link_zoom / zoom))
    ]
    labels, veils = (
        cv2.resize(own.astype(np.int32), None, fx=link_zoom, fy=link_zoom, interpolation=cv2.INTER_NEAREST_EXACT)
        for own in (edition.labels, edition.veils)
    )
    labels, reading, truths = np.pad(labels[1:, 1:], 1).astype(np.int32), Reading(number, frame, found, link_zoom), {}
    sizes = np.bincount(labels.ravel())
    for own, (footprint, *_) in reading.instances.items():
        rows, columns = (at.clip(0, len(labels) - 1) for at in footprint.pixels)
        shared = np.bincount(labels[rows, columns], minlength=len(sizes))
        shared[0] = 0
        main = int(shared.argmax()) if shared.sum() > 0.35 * footprint.area else 0
        iou = shared[main] / (footprint.area + sizes[main] - shared[main])
        truths[own] = _Truth(tuple(np.flatnonzero(shared > 0.45 * sizes).tolist()), main, float(iou))
    shown = frozenset(np.flatnonzero(visible > 0.4 * areas).tolist()) - {0}
    return _Sheet(edition, reading, labels, veils > 0, truths, shown, standing)


def _with_hazard(rng: Generator, edition: Edition) -> Edition:
    """With labels only for what is still to be seen."""
    built, bare = np.argwhere(edition.labels)[:, ::-1].astype(float), replace(edition, veils=edition.veils * 0)
    at = rng.choice(built) if len(built) else None
    hidden = blanked(rng, bare, at) if rng.random() < 0.18 else veiled(rng, bare, rng.choice(VEILS), at)
    return replace(hidden, labels=hidden.labels * (hidden.veils == 0), veils=hidden.veils | edition.veils)
