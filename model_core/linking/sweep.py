"""Link the instances of all editions into tracks, an edition at a time. Lengths are model pixels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model_core.linking.asking import Answer, answers
from model_core.linking.groups import Verdicts
from model_core.linking.legibility import Legibility
from model_core.linking.network import Linker
from model_core.linking.tracks import OUTLINED, Track
from model_core.linking.windows import BANK_SLOTS, SEED_SCORE, Question, Reading, Sighting
from model_core.measurements import ABSENT, CHANGED, HIDDEN, RESIZED, SAME, Findings, certain, shown, weighted

_FIT = 0.4  # The IoU of the linker's mask with an instance that is the building.
_PARTS = 1.3  # Masks that add up to less than this many times an instance lie side by side on it.
_THROUGH_A_VEIL = 0.95  # So sure the linker must be of a building under tint, lettering or damage.
_UNREAD = 0.3  # On real maps the reader misses far fewer buildings than in the linker's lessons.
_TWIN = 0.998 * certain(SAME) + 0.002 * certain(ABSENT)


class _Claim(NamedTuple):
    """Of a track on the instance under its mask."""

    track: Track
    number: int
    fit: float
    shared_px: float


class Sweep:
    def __init__(
        self, network: Linker, readings: Sequence[Reading], legibility: Legibility, slots: int = BANK_SLOTS
    ) -> None:
        self._network, self._readings, self._legibility, self._slots = network, readings, legibility, slots
        self._owners: list[dict[int, Track]] = [{} for _ in readings]
        self._verdicts = Verdicts()

    def tracks(self) -> list[Track]:
        """From the newest edition back, what no track claims starts one. Those are then sought in the newer ones."""
        started: list[tuple[int, Track]] = []
        for edition, reading in reversed(list(enumerate(self._readings))):
            self._look_for([track for _, track in started], edition)
            for number, instance in reading.instances.items():
                if number not in self._owners[edition] and instance.score >= SEED_SCORE:
                    track = Track(np.tile(certain(HIDDEN), (len(self._readings), 1)))
                    self._join(track, edition, number, _TWIN)
                    started.append((edition, track))
        for edition in range(1, len(self._readings)):
            self._look_for([t for _, t in started if t.sightings and max(t.sightings) < edition], edition)
        return [track for _, track in started if track.sightings]

    def _look_for(self, tracks: list[Track], edition: int) -> None:
        reading, asked, claims = self._readings[edition], dict[Track, Question](), list[_Claim]()
        for track in tracks:
            bank = track.bank(edition, self._slots)
            if (twin := reading.twin_of(bank[0].instance)) and twin not in self._owners[edition]:
                self._join(track, edition, twin, _TWIN)
            elif bank := [own for own in bank if self._legibility.is_mapped(own.instance.footprint, edition)]:
                asked[track] = Question(reading, bank)
            else:
                track.hide(edition, "uncovered")
        listed = list(asked.items())
        for place, answer in answers(self._network, list(asked.values())):
            track, question = listed[place]
            track.real_logits.append(answer.real_logit)
            track.findings[edition] = answer.findings
            track.footprints.pop(edition, None)
            if outline := answer.outline(question):
                track.footprints[edition] = outline
            claims += _claim(track, question, answer)
            if not (outline and reading.under(outline)):
                track.findings[edition] = weighted(answer.findings, [SAME, RESIZED], _UNREAD)
        agreed = self._verdicts.agreed({question: track.findings[edition] for track, question in listed})
        for track, question in listed:
            track.findings[edition] = agreed.get(question, track.findings[edition])
            if shown(track.findings[edition]) + track.findings[edition][CHANGED] < OUTLINED:
                track.footprints.pop(edition, None)
        self._settle([claim for claim in claims if edition in claim.track.footprints], edition)
        for track, question in listed:
            if track.sightings and edition not in track.sightings:
                self._discount(track, question.bank[0], edition)

    def _settle(self, claims: list[_Claim], edition: int) -> None:
        """An instance goes to the best claim, unless it is several buildings that the reader has joined."""
        rivals = defaultdict(list)
        for claim in claims:
            rivals[claim.number].append(claim)
        for number, own in rivals.items():
            sure = [claim for claim in own if shown(claim.track.findings[edition]) > 0.5]
            area = self._readings[edition].instances[number].footprint.area
            best = max(own, key=lambda claim: claim.fit * shown(claim.track.findings[edition]))
            if best.fit < _FIT or (len(sure) > 1 and sum(claim.shared_px for claim in sure) < _PARTS * area):
                continue
            if owner := self._owners[edition].get(number):
                self._reconsider(best.track, owner, edition)
            elif best in sure:
                self._join(best.track, edition, number, best.track.findings[edition])

    def _reconsider(self, track: Track, owner: Track, edition: int) -> None:
        """Two tracks that have each been asked about the other's edition pool their answers."""
        seen = max(track.sightings)
        if min(owner.sightings) <= seen or seen > edition:
            return
        pooled = np.sqrt(track.findings[edition] * owner.findings[seen] + 1e-9)
        track.findings[edition] = pooled = pooled / pooled.sum()
        if shown(pooled) <= 0.5:
            owner.findings[seen] = pooled
            return
        for own, sighting in track.sightings.items():
            self._owners[own][sighting.number] = owner
        owner.absorb(track)

    def _join(self, track: Track, edition: int, number: int, findings: Findings) -> None:
        """An instance on the spot is a second witness that the building is there."""
        sighting = track.sightings[edition] = Sighting(self._readings[edition], number)
        track.footprints[edition], self._owners[edition][number] = sighting.instance.footprint, track
        track.findings[edition] = weighted(findings, [CHANGED, ABSENT, HIDDEN], 1 - sighting.instance.score)

    def _discount(self, track: Track, nearest: Sighting, edition: int) -> None:
        """Where an edition could not have shown the building, what it lacks says nothing."""
        footprint, findings = nearest.instance.footprint, track.findings[edition]
        if self._legibility.is_too_coarse(footprint, nearest.reading.frame, edition):
            track.hide(edition, "coarse")
        elif veil := self._legibility.veil(footprint, edition):
            # Open ground shows between letters, but not through tint or damage.
            if max(shown(findings), findings[CHANGED], findings[ABSENT] * (veil == "lettering")) < _THROUGH_A_VEIL:
                track.hide(edition, veil)
        elif findings[ABSENT] > findings[HIDDEN] and self._legibility.is_wiped(nearest, edition):
            track.hide(edition, "damage")
        elif findings[HIDDEN] > 0.2:
            track.reasons[edition] = "damage" if self._legibility.is_blank(footprint, edition) else "redrawn"


def _claim(track: Track, question: Question, answer: Answer) -> list[_Claim]:
    """On the instance that holds most of the mask. None if the mask takes in several, which may each be a building."""
    reading, mask, cell_px = question.reading, answer.mask > 0, question.window.step**2
    numbers, cells = np.unique(reading.numbers(question.window)[mask], return_counts=True)
    shared = {number: count * cell_px for number, count in zip(numbers.tolist(), cells.tolist(), strict=True) if number}
    areas = {number: reading.instances[number].footprint.area for number in shared}
    if not shared:
        return []
    number, *others = sorted(shared, key=lambda own: -shared[own])
    if any(shared[own] > max(0.6 * areas[own], 0.25 * shared[number]) for own in others):
        return []
    union = max(areas[number] + int(mask.sum()) * cell_px - shared[number], shared[number])
    return [_Claim(track, number, shared[number] / union, shared[number])]
