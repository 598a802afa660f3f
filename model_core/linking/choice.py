"""Which tracks are real buildings, and which has its way where two read the same ink differently."""

from collections import defaultdict
from collections.abc import Mapping
from math import log
from statistics import fmean

import numpy as np
from scipy.special import expit, logit

from model_core.footprint import BoxIndex, Footprint
from model_core.linking.tracks import OUTLINED, Track
from model_core.measurements import ABSENT, CHANGED, shown, weighted

# A logistic fit on synthetic series: `python -m benchmarks.calibration --first-seed 0 --fit`.
WEIGHTS = {"asked": -0.08, "linker": 0.64, "score": 0.46, "unasked": 0.59, "sightings": 0.39, "denied": -2.55}
LEAST_CONFIDENCE = 0.5
_MOST_SIGHTINGS = 4  # Clutter is reprinted too, so more prove little.
_NO_SUCCESSOR = 0.02  # So many times as likely a change is where no other building was found on the site.
_TAKEN = 0.5  # The share of a footprint that others must hold for it to go.


def traits(track: Track) -> dict[str, float]:
    score = logit(min(fmean(sighting.instance.score for sighting in track.sightings.values()), 0.99))
    # To the linker, what runs out of the read ground looks like a piece of a building.
    is_asked = bool(track.real_logits) and not track.partial
    denials = int(np.count_nonzero(track.findings[:, ABSENT] > 0.5))
    return {
        "asked": is_asked,
        "linker": fmean(track.real_logits) if is_asked else 0,
        "score": score,
        "unasked": 0 if is_asked else score,
        "sightings": log(min(len(track.sightings), _MOST_SIGHTINGS)),
        "denied": denials / (denials + len(track.sightings)),
    }


def chosen(tracks: list[Track], least: float = LEAST_CONFIDENCE) -> list[Track]:
    """Those of at least this confidence. None keeps ground that one with more support holds."""
    for track in tracks:
        track.confidence = float(expit(sum(WEIGHTS[name] * own for name, own in traits(track).items())))
    held, kept = defaultdict[int, BoxIndex[Footprint]](BoxIndex), []
    for track in sorted((own for own in tracks if own.confidence >= least), key=_support, reverse=True):
        for edition, footprint in list(track.footprints.items()):
            if _is_taken(footprint, held[edition]):
                track.yield_ground(edition)
        if track.sightings.keys() & track.footprints.keys():
            kept.append(track)
            for edition, footprint in track.footprints.items():
                if shown(track.findings[edition]) > 0.5:
                    held[edition].add(footprint.box, footprint)
    for track in kept:
        _check_changes(track, held)
    for edition in {edition for track in kept for edition in track.footprints}:
        _trim([track for track in kept if edition in track.footprints], edition)
    return kept


def _check_changes(track: Track, held: Mapping[int, BoxIndex[Footprint]]) -> None:
    """A change needs another building on the site. Outlines that the decoder cannot want then go."""
    for edition in set(range(len(track.findings))) - track.sightings.keys():
        if (findings := track.findings[edition])[CHANGED] > _NO_SUCCESSOR:
            site = track.bank(edition, 1)[0].instance.footprint
            others = [own for own in held[edition].near(site.box) if own is not track.footprints.get(edition)]
            if not any(map(site.shared_area, others)):
                track.findings[edition] = weighted(findings, [CHANGED], _NO_SUCCESSOR)
        if shown(track.findings[edition]) < OUTLINED:
            track.footprints.pop(edition, None)


def _support(track: Track) -> float:
    return track.confidence * len(track.sightings)


def _trim(tracks: list[Track], edition: int) -> None:
    """An outline that only the linker has drawn gives way to the reader's, and to those before it."""
    held = BoxIndex[Footprint]()
    for track in sorted(tracks, key=lambda track: edition not in track.sightings):
        own = track.footprints[edition]
        if edition not in track.sightings:
            if _is_taken(own, held):
                track.yield_ground(edition)
                continue
            for other in held.near(own.box):
                own = own.without(other) if own.shared_area(other) else own
        track.footprints[edition] = own
        held.add(own.box, own)


def _is_taken(footprint: Footprint, held: BoxIndex[Footprint]) -> bool:
    return sum(map(footprint.shared_area, held.near(footprint.box))) > _TAKEN * footprint.area
