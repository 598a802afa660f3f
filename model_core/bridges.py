"""Join neighbours where the map has built between them. The networks still read such a whole as its two houses.

Lengths are model pixels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from model_core.evidence import Evidence, grown, painted
from model_core.footprint import BoxIndex, Footprint
from model_core.tracks import Track

_REACH_PX = 6  # Half of the widest gap.
_SOLID, _INKED, _CLEAR = 0.96, 0.7, 0.6  # In shares of the two buildings' own ink.
_CLUTTER = 0.2  # The share of the ground around them that may be inked.
_LOGIT = 4.0
_DETOUR_PX = 4  # A bridge is at most so much longer than the gap is wide.


class _Gap(NamedTuple):
    is_bridged: bool | None  # None if the ink says neither.
    filling: Footprint | None


def bridged(tracks: list[Track], evidence: Evidence) -> list[Track]:
    """In the editions that join two, the larger track takes the whole, and the other is absent."""
    tracks = sorted(tracks, key=lambda track: -max(footprint.area for footprint in track.footprints.values()))
    joints = [(*pair, *joint) for pair in _neighbours(tracks) for joint in _joints(*pair, evidence)]
    ranks, heirs = {track: rank for rank, track in enumerate(tracks)}, dict[tuple[Track, int], Track]()

    def heir_of(track: Track, edition: int) -> Track:
        return heir_of(heirs[track, edition], edition) if (track, edition) in heirs else track

    for one, other, edition, filling in joints:
        heir, part = sorted((heir_of(one, edition), heir_of(other, edition)), key=ranks.__getitem__)
        if heir is not part:
            heir.footprints[edition] |= part.footprints.pop(edition) | filling
            heirs[part, edition], part.scores[edition] = heir, 0.0
    return [track for track in tracks if track.footprints]


def _neighbours(tracks: list[Track]) -> Iterator[tuple[Track, Track]]:
    index = BoxIndex[tuple[Track, np.ndarray]]()
    for track in tracks:
        if len(track.footprints) > 1 and not track.partial:
            boxes = np.array([footprint.box for footprint in track.footprints.values()])
            box = np.r_[boxes[:, :2].min(axis=0) - _REACH_PX, boxes[:, 2:].max(axis=0) + _REACH_PX]
            for other, theirs in index.near(tuple(box)):
                if (box[:2] < theirs[2:]).all() and (theirs[:2] < box[2:]).all():
                    yield other, track
            index.add(tuple(box), (track, box))


def _joints(one: Track, other: Track, evidence: Evidence) -> list[tuple[int, Footprint]]:
    """Only a lasting change counts: every edition with a bridge comes before, or after, all with a clear gap."""
    if len(both := sorted(one.footprints.keys() & other.footprints.keys())) < 2:
        return []
    gaps = {edition: _gap(one.footprints[edition], other.footprints[edition], edition, evidence) for edition in both}
    solid, clear = ([edition for edition in both if gaps[edition].is_bridged is state] for state in (True, False))
    if not solid or not clear or (solid[0] < clear[-1] and clear[0] < solid[-1]):
        return []
    joined = [edition for edition in both if (edition >= solid[0] if solid[0] > clear[-1] else edition <= solid[-1])]
    return [(edition, filling) for edition in joined if (filling := gaps[edition].filling)]


def _gap(one: Footprint, other: Footprint, edition: int, evidence: Evidence) -> _Gap:
    x, y = min(one.x, other.x) - _REACH_PX, min(one.y, other.y) - _REACH_PX
    side = max(max(f.box[2] - x, f.box[3] - y) for f in (one, other)) + _REACH_PX + 1
    masks = [painted([footprint], x, y, side) for footprint in (one, other)]
    distances = sum(cv2.distanceTransform(1 - mask, cv2.DIST_L2, 3) for mask in masks)
    if (width := np.min(distances)) > 2 * _REACH_PX:
        return _Gap(False, None)
    between, both = distances < width + _DETOUR_PX, masks[0] | masks[1]
    filling = Footprint.largest_in(np.where(between | both, _LOGIT, -_LOGIT).astype(np.float32), x, y)
    ink = evidence.ink_like(both, edition, x, y)
    full = max(np.percentile(ink[mask > 0], 75) for mask in masks)

    def connects(share: float) -> bool:
        inked = (ink > share * full) & (between | both > 0)
        parts = cv2.connectedComponents(inked.astype(np.uint8), connectivity=4)[1]
        return bool(np.intersect1d(*(parts[mask > 0] for mask in masks)).any())

    if not connects(_CLEAR):
        return _Gap(False, filling)
    # Amid hatching, lettering or streets, ink that runs from one to the other proves nothing.
    is_filled = min(np.percentile(ink[mask > 0], 30) for mask in masks) > _INKED * full
    around = (grown(both, 4) > grown(both, 2)) & ~between
    stands_free = (ink[around] > _INKED * full).sum() <= _CLUTTER * around.sum()
    return _Gap((is_filled and stands_free and connects(_SOLID)) or None, filling)
