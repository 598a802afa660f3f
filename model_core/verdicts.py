"""Decide each building over the whole series: whether it is one, and where it is present, absent or unknown.

"Not seen" is never taken for "not there" until the ink bears it out. Lengths are model pixels.
"""

from itertools import pairwise
from statistics import fmean, median

from model_core.confidence import confidence, traits
from model_core.evidence import SLIP_PX, SURROUNDINGS_PX, Evidence
from model_core.footprint import BoxIndex, Footprint
from model_core.tracks import Track

_TO_SHOW, _TO_DENY = 0.12, 0.35  # Shares of a footprint that an edition must map.
_DETECTED, _CONFIDENT = 0.3, 0.45  # Scores of the detector.
_OVERLAP = 0.3  # Of the smaller of two footprints.
_SAME_SHAPE_IOU = 0.45
_SWOLLEN = 4  # Times its least area: a mask has run out over a patch of tint or damage.
_INKED = 0.7
_SURE_PRESENCE = 6  # A logit.
_RESHAPED = 1.3  # A ratio of areas.
_NEIGHBOURHOOD_PX, _REDRAWN_PX, _FURTHEST_MOVE_PX = 80, 1.5, 16
_LEAST_CONFIDENCE = 0.4


def settled(tracks: list[Track], evidence: Evidence, min_confidence: float) -> list[Track]:
    """Those of the `weighed` tracks that are buildings."""
    series = _Series([track for track in tracks if _is_building(track, min_confidence)], evidence)
    for track in series.tracks():  # What was turned down no longer stands in a building's place.
        track.unknown = series.doubts(track)
    return series.tracks()


def weighed(tracks: list[Track], evidence: Evidence, weights: dict[str, float]) -> list[Track]:
    """Whole, and with their confidence. Surer ones have their way where two read the same ink differently."""
    for track in tracks:
        _drop_baseless(track, evidence)
    series = _Series([track for track in tracks if track.footprints], evidence)
    for track in series.tracks():
        series.reconcile(track)
    for track in series.tracks():
        series.extend(track)
    for track in series.tracks():
        track.unknown = series.doubts(track)
        track.confidence = confidence(traits(track, evidence), weights)
    return series.tracks()


def _is_building(track: Track, min_confidence: float) -> bool:
    """One sighting is enough only if it is a confident one."""
    is_lone = len(track.footprints) == 1 and track.detected[min(track.footprints)] < _CONFIDENT
    return track.confidence >= max(min_confidence, _LEAST_CONFIDENCE) and not is_lone


def _drop_baseless(track: Track, evidence: Evidence) -> None:
    """Sightings off the edition's own sheets, and the tracker's lone word where the ink does not bear it out."""
    best, shown = max(track.footprints, key=track.detected.__getitem__, default=0), dict(track.footprints)

    def is_baseless(footprint: Footprint, edition: int) -> bool:
        if evidence.mapped(footprint, edition) < _TO_SHOW:
            return True
        if footprint.area > _SWOLLEN * min(own.area for own in shown.values()):
            veils = evidence.veil_shares(footprint, edition)
            if max(veils["tint"], veils["damage"]) > 0.5:
                return True
        if edition == best or track.detected[edition] >= _DETECTED:
            return False
        if evidence.is_too_coarse(footprint, best, edition):
            return True
        likeness = evidence.likeness(shown[best], best, edition)
        if likeness.kept < _INKED and track.presence[edition] < _SURE_PRESENCE:
            return True
        return not likeness.is_alike and max(evidence.veil_shares(footprint, edition).values()) > 0.5

    track.footprints = {edition: own for edition, own in shown.items() if not is_baseless(own, edition)}


class _Series:
    def __init__(self, tracks: list[Track], evidence: Evidence) -> None:
        self._evidence, self._editions = evidence, range(len(evidence.frames))
        self._ranks = {track: rank for rank, track in enumerate(sorted(tracks, key=_doubtfulness))}
        self._claims = [BoxIndex[Track]() for _ in self._editions]
        for track in tracks:
            for edition, footprint in track.footprints.items():
                self._claims[edition].add(footprint.box, track)

    def tracks(self) -> list[Track]:
        return [track for track in self._ranks if track.footprints]

    def reconcile(self, track: Track) -> None:
        """The same ink gets the same outline. Read as one house and then as two, it would pass for a split."""
        shown = sorted(track.footprints)
        best = max(shown, key=track.detected.__getitem__, default=0)
        for outwards in ([e for e in shown if e >= best], [e for e in reversed(shown) if e <= best]):
            for seen, edition in pairwise(outwards):
                own, other = track.footprints[seen], track.footprints[edition]
                if 1 / _RESHAPED < own.area / other.area < _RESHAPED:
                    continue
                there, back = self._evidence.likeness(own, seen, edition), self._evidence.likeness(other, edition, seen)
                rivals = self._rivals(track, own := own.moved(*there.slip_xy), edition)
                is_same = all(likeness.is_same and likeness.is_whole for likeness in (there, back))
                if is_same and all(rival.footprints[edition].area < own.area for rival in rivals):
                    self._claim(track, edition, own, rivals)

    def extend(self, track: Track) -> None:
        """Follow it on from both ends, until two editions show bare ground. Those that prove nothing don't count."""
        for way, start in ((1, min), (-1, max)) if track.footprints else ():
            seen, bare = start(track.footprints), 0
            for edition in self._editions[seen::way][1:]:
                if edition in track.footprints or (bare < 2 and self._takes(track, seen, edition)):
                    seen, bare = edition, 0
                elif bare < 2:
                    bare += self._doubt(track, seen, edition) is None

    def doubts(self, track: Track) -> dict[int, str]:
        """Why each edition that does not show it is still no proof that it was not there."""
        doubts, first, last = {}, min(track.footprints), max(track.footprints)
        for edition in self._editions:
            if edition not in track.footprints:
                by_time = sorted(track.footprints, key=lambda other: abs(other - edition))
                seen = next(
                    (e for e in by_time if self._evidence.mapped(track.footprints[e], edition) >= _TO_DENY), first
                )
                if reason := self._doubt(track, seen, edition) or ("missed" if first < edition < last else None):
                    doubts[edition] = reason
        return doubts

    def _takes(self, track: Track, seen: int, edition: int) -> bool:
        """Join the track that is this building in `edition`, or else carry it there if the ink is the same."""
        footprint, evidence = track.footprints[seen], self._evidence
        if evidence.mapped(footprint, edition) < _TO_DENY or evidence.is_too_coarse(footprint, seen, edition):
            return False
        rivals = self._rivals(track, footprint, edition)
        twins = [rival for rival in rivals if rival.footprints[edition].iou(footprint) > _SAME_SHAPE_IOU]
        for other in (*twins, *self._redrawn_as(track, seen, edition)):
            if not other.footprints.keys() & track.footprints.keys():
                self._absorb(track, other)
                return True
        if not (likeness := evidence.likeness(footprint, seen, edition)).is_same or not all(
            self._ranks[rival] > self._ranks[track] and likeness.is_whole and self._stood(rival, edition, seen)
            for rival in rivals
        ):
            return False
        self._claim(track, edition, footprint.moved(*likeness.slip_xy), rivals)
        track.scores[edition] = max(track.scores[seen] * likeness.kept, 0.5)
        track.detected, track.presence = track.detected | {edition: 0}, track.presence | {edition: 0}
        return True

    def _claim(self, track: Track, edition: int, footprint: Footprint, rivals: list[Track]) -> None:
        for rival in rivals:
            del rival.footprints[edition]
        track.footprints[edition] = footprint
        self._claims[edition].add(footprint.box, track)

    def _absorb(self, track: Track, other: Track) -> None:
        # Tracks that were split from one another share these two.
        track.detected = track.detected | {edition: other.detected[edition] for edition in other.footprints}
        track.presence = track.presence | {edition: other.presence[edition] for edition in other.footprints}
        for edition, footprint in other.footprints.items():
            track.footprints[edition], track.scores[edition] = footprint, other.scores[edition]
            self._claims[edition].add(footprint.box, track)
        track.partial, other.footprints = track.partial or other.partial, {}

    def _doubt(self, track: Track, seen: int, edition: int) -> str | None:
        footprint, evidence = track.footprints[seen], self._evidence
        if evidence.mapped(footprint, edition) < _TO_DENY:
            return "uncovered"
        if evidence.is_too_coarse(footprint, seen, edition):
            return "coarse"
        rivals = self._rivals(track, footprint, edition)
        if (veil := evidence.veil(footprint, edition)) and not (rivals and veil == "lettering"):
            return veil
        if self._redrawn_as(track, seen, edition):
            return "redrawn"
        if rivals:  # Another building stands there, unless the same ink was read in two ways.
            is_same = self._stood(track, seen, edition) and all(self._stood(rival, edition, seen) for rival in rivals)
            return "ink" if is_same else None
        slip = max(round(self._drift(track, seen, edition) / 2), SLIP_PX)
        if evidence.likeness(footprint, seen, edition, slip).filled > _INKED:
            return "ink"
        other = next((e for e in reversed(range(edition)) if evidence.mapped(footprint, e) == 1), seen)
        beside = [near.footprints[other] for near in self._near(footprint, other, 2 * SURROUNDINGS_PX)]
        return "damage" if evidence.is_wiped(footprint, edition, other, [footprint, *beside]) else None

    def _stood(self, track: Track, seen: int, edition: int) -> bool:
        return self._evidence.likeness(track.footprints[seen], seen, edition).is_whole

    def _drift(self, track: Track, seen: int, edition: int) -> float:
        """How far a new drawing may have moved it, to judge by its neighbours; 0 if they have stayed."""
        near = self._near(track.footprints[seen], edition, _NEIGHBOURHOOD_PX)
        moves = [abs(t.footprints[edition].centre - t.footprints[seen].centre) for t in near if seen in t.footprints]
        return min(5 * median(moves), _FURTHEST_MOVE_PX) if len(moves) > 1 and median(moves) > _REDRAWN_PX else 0

    def _redrawn_as(self, track: Track, seen: int, edition: int) -> list[Track]:
        """Buildings of like size within that drift, nearest first."""
        own = track.footprints[seen]
        near = {t: t.footprints[edition] for t in self._near(own, edition, self._drift(track, seen, edition))}
        alike = {t: abs(there.centre - own.centre) for t, there in near.items() if 1 / 3 < there.area / own.area < 3}
        return sorted(alike, key=alike.__getitem__)

    def _rivals(self, track: Track, footprint: Footprint, edition: int) -> list[Track]:
        shown = ((t, t.footprints.get(edition)) for t in self._claims[edition].near(footprint.box) if t is not track)
        return [t for t, f in shown if f and f.shared_area(footprint) > _OVERLAP * min(f.area, footprint.area)]

    def _near(self, footprint: Footprint, edition: int, reach: float) -> list[Track]:
        x, y = footprint.centre.real, footprint.centre.imag
        near = self._claims[edition].near((x - reach, y - reach, x + reach, y + reach))
        return [t for t in near if (f := t.footprints.get(edition)) and abs(f.centre - footprint.centre) < reach]


def _doubtfulness(track: Track) -> float:
    return -fmean(track.detected[edition] for edition in track.footprints)
