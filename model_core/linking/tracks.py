"""A track: one building's instances, and what every edition says of it. Editions are numbered oldest first."""

from dataclasses import dataclass, field

import numpy as np

from model_core.footprint import Footprint
from model_core.linking.windows import Sighting
from model_core.measurements import HIDDEN, Findings, certain, denied, shown

OUTLINED = 0.25  # From this probability of being shown, a track keeps its outline in an edition.


@dataclass(eq=False)
class Track:
    findings: Findings  # (editions, FINDINGS)
    sightings: dict[int, Sighting] = field(default_factory=dict)
    footprints: dict[int, Footprint] = field(default_factory=dict)  # Also where only the linker has found it.
    reasons: dict[int, str] = field(default_factory=dict)  # Why an edition may hide it.
    real_logits: list[float] = field(default_factory=list)  # The linker's, for each time that it was asked.
    confidence: float = 0  # That it is a real building.

    @property
    def partial(self) -> bool:
        """Whether it runs out of what was read, so that other tracks may be parts of it."""
        return any(sighting.instance.partial for sighting in self.sightings.values())

    def bank(self, edition: int, slots: int) -> list[Sighting]:
        """The sightings that are nearest in time."""
        return [self.sightings[own] for own in sorted(self.sightings, key=lambda own: abs(own - edition))[:slots]]

    def hide(self, edition: int, reason: str) -> None:
        """Let the edition say nothing of it."""
        self.findings[edition], self.reasons[edition] = certain(HIDDEN), reason
        self.sightings.pop(edition, None)
        self.footprints.pop(edition, None)

    def yield_ground(self, edition: int) -> None:
        """Another track has the place there. Unless the edition denies this one, it then says nothing of it."""
        del self.footprints[edition]
        if shown(self.findings[edition]) > denied(self.findings[edition]):
            self.hide(edition, "ink")

    def absorb(self, other: "Track") -> None:
        """For each edition, the measurement holds that was made from the nearer sighting."""
        editions = np.arange(len(self.findings))
        ours, theirs = (abs(editions[:, None] - [*track.sightings]).min(axis=1) for track in (self, other))
        taken = editions[theirs < ours].tolist()
        self.findings[taken] = other.findings[taken]
        self.footprints = _mixed(self.footprints, other.footprints, taken)
        self.reasons = _mixed(self.reasons, other.reasons, taken)
        self.sightings |= other.sightings
        self.real_logits += other.real_logits
        other.sightings = {}


def _mixed[Value](ours: dict[int, Value], theirs: dict[int, Value], taken: list[int]) -> dict[int, Value]:
    return {e: own for e, own in ours.items() if e not in taken} | {e: own for e, own in theirs.items() if e in taken}
