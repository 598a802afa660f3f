"""Where one edition has one instance and another has several: a merge or a split, or two readings of the same ink?

The members of such a group must agree, so the linker's answers are pooled with what the reader saw at the joint.
"""

from collections import defaultdict
from collections.abc import Mapping
from math import log
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import expit

from model_core.decoding import DOUBT_OF_AN_END
from model_core.footprint import Footprint
from model_core.linking.windows import Question, Reading, Sighting
from model_core.measurements import CHANGED, RESIZED, SAME, Findings, shown
from model_core.reading.instances import Mask

# A logistic fit on synthetic series: `python -m benchmarks.calibration --first-seed 0 --fit`.
WEIGHTS = {"one": -3.4, "linker": 0.36, "joint": 0.15, "ink": 3.04}
_INSIDE, _LEAST_SCORE = 0.6, 0.5  # Of a part.


class Group(NamedTuple):
    whole: Sighting
    parts: tuple[Sighting, ...]


def group_of(sighting: Sighting, reading: Reading) -> Group | None:
    """The one that the sighting forms with instances of the other edition, as the whole or as a part."""
    own = sighting.instance.footprint
    holders = [Sighting(reading, n) for n, shared in reading.under(own).items() if shared > _INSIDE * own.area]
    for whole, other in ((sighting, reading), *((holder, sighting.reading) for holder in holders)):
        parts = tuple(
            Sighting(other, number)
            for number, shared in other.under(whole.instance.footprint).items()
            if shared > _INSIDE * (part := other.instances[number]).footprint.area and part.score >= _LEAST_SCORE
        )
        if len(parts) > 1 and sighting in (whole, *parts):
            return Group(whole, parts)
    return None


def traits(group: Group, answers: list[Findings]) -> dict[str, float]:
    """`answers` are the linker's, for the members that it was asked about."""
    whole = group.whole.instance.footprint
    outsides = (~whole.mask_of(part.instance.footprint) for part in group.parts)
    distances = [cv2.distanceTransform(outside.view(np.uint8), cv2.DIST_L2, 3) for outside in outsides]
    nearest, second = np.sort(distances, axis=0)[:2]
    is_joint = whole.mask & (second - nearest < 2) & (nearest > 0)
    joint, inks = (
        whole.logits[is_joint],
        (_ink(own.reading, whole, is_joint, nearest == 0) for own in (group.whole, group.parts[0])),
    )
    return {
        "one": 1,
        "linker": fmean(log((own[CHANGED] + 1e-3) / (shown(own) + 1e-3)) for own in answers),
        "joint": float(np.median(joint.clip(0, 6))) if len(joint) else 0,
        "ink": np.subtract(*inks),
    }


def _ink(reading: Reading, whole: Footprint, is_joint: Mask, is_part: Mask) -> float:
    """How dark an edition is at the joint: 0 like the ground around, 1 like the parts."""
    pixels = reading.frame.on_standard_paper.sample(whole.x, whole.y, whole.mask.shape[::-1], reading.zoom)
    shades = pixels.min(axis=2).astype(float)
    ground = np.percentile(shades[~whole.mask], 80)
    return (
        float(np.clip((ground - shades[is_joint].mean()) / max(ground - shades[is_part].mean(), 20), 0, 1.2))
        if is_joint.any()
        else 0
    )


class Verdicts:
    """The probability of a change, for each group. Its whole and its parts are asked at different times."""

    def __init__(self) -> None:
        self._changed: dict[Group, float] = {}

    def agreed(self, answers: Mapping[Question, Findings]) -> dict[Question, Findings]:
        """Those of the answers that concern a group, with its verdict in the place of their own."""
        members = defaultdict(list)
        for question in answers:
            if group := group_of(question.bank[0], question.reading):
                members[group].append(question)
        agreed = {}
        for group, questions in members.items():
            if group not in self._changed:
                own = traits(group, [answers[question] for question in questions])
                log_odds = sum(WEIGHTS[name] * own[name] for name in WEIGHTS)
                # The fit knows how rare a change is, and the decoder must not count that against it again.
                self._changed[group] = float(expit(log_odds + DOUBT_OF_AN_END * (log_odds > 0)))
            for question in questions:
                findings, changed = answers[question].copy(), self._changed[group]
                built_on = shown(findings) + findings[CHANGED]
                findings[[SAME, RESIZED]] *= built_on * (1 - changed) / max(shown(findings), 1e-9)
                findings[CHANGED] = built_on * changed
                agreed[question] = findings
        return agreed
