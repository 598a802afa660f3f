"""Which footprints are one building: the rules that reconcile the tracker with the detector.

Editions are numbered oldest first. Lengths are model pixels.
"""

from dataclasses import dataclass, field
from math import inf

from scipy.special import expit, logit

from model_core.footprint import Box, BoxIndex, Footprint, box_iou

_MATCH_IOU = 0.35  # Between a detection's box and a footprint's.
SAME_GROUND = 0.5  # Share of the smaller of two footprints in one edition.
_SAME_SHAPE_IOU = 0.6  # Between footprints in different editions.
JOINT_AREA_PX = 12  # Between two parts of a long building.
_UNDETECTED_SCORE = 0.1
_FIT_IOU = 0.75  # Between the boxes of a detection and a footprint that are the very same.
_SURER = 0.15  # By so much the detector must prefer another reading.


@dataclass(eq=False)
class Detection:
    box: Box
    score: float
    explained: bool = False


@dataclass(frozen=True)
class Glimpse:
    """What the tracker made of one edition, before the detector has its say."""

    footprint: Footprint | None
    presence_logit: float

    def probability(self, detector_score: float) -> float:
        """The tracker's and the detector's log odds added, as those of two independent witnesses."""
        return float(expit(self.presence_logit + logit(min(detector_score, 0.95)))) if self.footprint else 0.0


@dataclass(eq=False)
class Proposal:
    """A building. `scores` has every edition that was looked at, `footprints` those that show it."""

    footprints: dict[int, Footprint] = field(default_factory=dict)
    scores: dict[int, float] = field(default_factory=dict)
    detected: dict[int, float] = field(default_factory=dict)  # The detector's score of each footprint.
    presence: dict[int, float] = field(default_factory=dict)  # The tracker's logit for it.
    partial: bool = False  # It ran over the edge of its window, so other proposals may be parts of it.

    def split_off(self, editions: list[int]) -> "Proposal":
        """Give up these editions to a new proposal. Each of the two is then absent from the other's."""
        part = Proposal(scores=dict.fromkeys(self.scores, 0.0), detected=self.detected, presence=self.presence)
        for edition in editions:
            part.footprints[edition] = self.footprints.pop(edition)
            part.scores[edition], self.scores[edition] = self.scores[edition], 0.0
        return part

    def end_at_long_gaps(self, seed: int) -> None:
        """What stands beyond two editions in a row that show bare ground is another building."""
        for side in (
            sorted((e for e in self.scores if e < seed), reverse=True),
            sorted(e for e in self.scores if e > seed),
        ):
            missed = 0
            for edition in side:
                if missed > 1 and edition in self.footprints:
                    del self.footprints[edition]
                    self.scores[edition] = 0.0
                missed = 0 if edition in self.footprints else missed + 1


class ProposalBook:
    """The proposals of one region. No two of them hold the same ground in the same edition."""

    def __init__(self, detections: list[list[Detection]]) -> None:
        self._proposals: dict[Proposal, None] = {}
        self._claims = [BoxIndex[Proposal]() for _ in detections]
        self._detections = [BoxIndex[Detection]() for _ in detections]
        for index, found in zip(self._detections, detections, strict=True):
            for detection in found:
                index.add(detection.box, detection)

    @property
    def proposals(self) -> list[Proposal]:
        return list(self._proposals)

    def enter(self, seed: int, score: float, glimpses: dict[int, Glimpse], *, partial: bool) -> Proposal | None:
        """Record a prompt of this score in edition `seed`. Returns its proposal, if it added ground."""
        proposal = Proposal(partial=partial)
        for edition, glimpse in glimpses.items():
            self._weigh(proposal, edition, glimpse, floor=score if edition == seed or partial else _UNDETECTED_SCORE)
        if (own := proposal.footprints.get(seed)) is None:
            return None
        proposal.end_at_long_gaps(seed)
        if rivals := self._rivals(proposal, seed):
            parts = [rival for rival in rivals if partial or rival.partial]
            if not parts:
                return None
            known = sum(part.footprints[seed].shared_area(own) for part in parts)
            for part in [*parts[1:], proposal]:
                self._join(parts[0], part)
            return parts[0] if own.area - known > 2 * JOINT_AREA_PX else None
        self._part_merged(seed, own)
        twin = None
        for edition in list(proposal.footprints):
            for rival in self._rivals(proposal, edition):
                if seed not in rival.footprints and rival.footprints[edition].iou(own) > _SAME_SHAPE_IOU:
                    twin = twin or rival  # The tracker lost it here, and the detector found it.
                proposal.footprints.pop(edition, None)
                proposal.scores[edition] = min(proposal.scores[edition], 1 - rival.scores[edition])
        if twin:
            proposal.footprints = {e: f for e, f in proposal.footprints.items() if e not in twin.footprints}
        whole = twin or Proposal()
        self._join(whole, proposal)
        return whole

    def disputes(self, edition: int, detection: Detection) -> bool:
        """Whether proposals hold some of the detection's ground, and none in its shape."""
        near = [proposal for proposal in self._claims[edition].near(detection.box) if proposal in self._proposals]
        held = [f for proposal in near if (f := proposal.footprints.get(edition)) and box_iou(f.box, detection.box)]
        return bool(held) and all(box_iou(footprint.box, detection.box) < _FIT_IOU for footprint in held)

    def correct(self, edition: int, detection: Detection, glimpse: Glimpse) -> None:
        """Put what a prompt shows in the place of what was recalled. Of several proposals there, one goes on."""
        read = Proposal()
        self._weigh(read, edition, glimpse, floor=detection.score)
        if not (own := read.footprints.get(edition)) or box_iou(own.box, detection.box) < _SAME_SHAPE_IOU:
            return
        rivals = self._rivals(read, edition)
        if not rivals:
            detection.explained = False  # A correction has set its ground free.
        elif all(not rival.partial and self._support(rival, edition) + _SURER < detection.score for rival in rivals):
            heir = max(rivals, key=lambda rival: rival.footprints[max(rival.footprints)].area)
            for rival in rivals:
                del rival.footprints[edition]
                rival.scores[edition] = 0.0
            self._join(heir, read)

    def _support(self, proposal: Proposal, edition: int) -> float:
        footprint = proposal.footprints[edition]
        fitting = (d for d in self.matches(edition, footprint) if box_iou(d.box, footprint.box) >= _FIT_IOU)
        return max((detection.score for detection in fitting), default=0)

    def _part_merged(self, seed: int, own: Footprint) -> None:
        """Where one footprint spans `own` and its neighbour an edition away, none of the three is another."""

        def spans(whole: Footprint | None, part: Footprint | None) -> bool:
            return bool(whole and part and whole.shared_area(part) > _SAME_SHAPE_IOU * part.area)

        for edition in {seed - 1, seed + 1} & set(range(len(self._claims))):
            for other in self._claims[edition].near(own.box):
                joint = other.footprints.get(edition)
                if other in self._proposals and spans(joint, own) and spans(joint, other.footprints.get(seed)):
                    self._join(
                        Proposal(), other.split_off([e for e, f in other.footprints.items() if not spans(f, own)])
                    )

    def _weigh(self, proposal: Proposal, edition: int, glimpse: Glimpse, floor: float) -> None:
        footprint = glimpse.footprint
        detected = max([floor, *(match.score for match in self.matches(edition, footprint))])
        proposal.scores[edition] = glimpse.probability(detected)
        if footprint and proposal.scores[edition] > 0.5:
            proposal.footprints[edition], proposal.detected[edition] = footprint, detected
            proposal.presence[edition] = glimpse.presence_logit

    def matches(self, edition: int, footprint: Footprint | None) -> list[Detection]:
        if footprint is None:
            return []
        return [d for d in self._detections[edition].near(footprint.box) if box_iou(d.box, footprint.box) > _MATCH_IOU]

    def _rivals(self, proposal: Proposal, edition: int) -> list[Proposal]:
        own, rivals = proposal.footprints[edition], []
        for other in self._claims[edition].near(own.box):
            if other in self._proposals and edition in other.footprints:
                theirs = other.footprints[edition]
                enough = SAME_GROUND * min(own.area, theirs.area)
                if own.shared_area(theirs) > (
                    min(enough, JOINT_AREA_PX) if proposal.partial or other.partial else enough
                ):
                    rivals.append(other)
        return rivals

    def _join(self, whole: Proposal, part: Proposal) -> None:
        self._proposals.pop(part, None)
        self._proposals[whole] = None
        whole.partial |= part.partial
        for edition, score in part.scores.items():
            whole.scores[edition] = max(score, whole.scores.get(edition, 0))
        for edition, footprint in part.footprints.items():
            whole.footprints[edition] = (
                whole.footprints[edition] | footprint if edition in whole.footprints else footprint
            )
            whole.detected[edition] = max(part.detected[edition], whole.detected.get(edition, 0))
            whole.presence[edition] = max(part.presence[edition], whole.presence.get(edition, -inf))
            self._claims[edition].add(footprint.box, whole)
            for match in self.matches(edition, footprint):
                match.explained = True
