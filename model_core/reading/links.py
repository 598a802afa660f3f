"""Which instances of different editions are one building, to judge by where they and their neighbours lie.

Editions are numbered oldest first. Lengths are model pixels.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from model_core.footprint import BoxIndex, Footprint
from model_core.reading.instances import Instance
from model_core.tracks import Track

_SAME_IOU = 0.3
_LOOK_BACK = 2  # Editions. Longer gaps are bridged when the evidence has been weighed.
_FURTHEST_MOVE_PX = 22
_NEIGHBOURS, _NEIGHBOURHOOD_PX = 10, 90
_AGREEMENT_PX = 3.0  # Between the moves of neighbours.
_STAYED_PX = 1.5
_LIKE_SIZE = 3  # A ratio of areas.


def link(editions: Sequence[Sequence[Instance]]) -> list[Track]:
    """From the newest edition back, each instance joins a track that was seen just after it, or starts one."""
    tracks: list[Track] = []
    for edition, found in reversed(list(enumerate(editions))):
        left = dict(enumerate(found))
        for later in range(edition + 1, min(edition + 1 + _LOOK_BACK, len(editions))):
            open_tracks = [track for track in tracks if min(track.footprints) == later]
            numbers = list(left)
            ours, theirs = [left[n].footprint for n in numbers], [t.footprints[later] for t in open_tracks]
            for own, other in matched(ours, theirs, may_have_moved=later == edition + 1):
                _add(open_tracks[other], edition, left.pop(numbers[own]))
        for instance in left.values():
            tracks.append(track := Track())
            _add(track, edition, instance)
    return tracks


def _add(track: Track, edition: int, instance: Instance) -> None:
    track.footprints[edition] = instance.footprint
    track.scores[edition] = track.detected[edition] = instance.score
    track.presence[edition] = 0
    track.partial |= instance.partial


def matched(ours: Sequence[Footprint], theirs: Sequence[Footprint], may_have_moved: bool) -> list[tuple[int, int]]:
    """One to one, the best fits first. Where a whole group has moved, as in a new drawing, the move is taken out."""
    if not ours or not theirs:
        return []
    moves, scatter = (
        _local_moves(ours, theirs) if may_have_moved else (np.zeros(len(ours), complex), np.zeros(len(ours)))
    )
    index = BoxIndex[tuple[int, Footprint]]()
    for entry in enumerate(theirs):
        index.add(entry[1].box, entry)
    fits = []
    for number, (own, move, reach) in enumerate(zip(ours, moves.tolist(), scatter.tolist(), strict=True)):
        moved = own.moved(round(move.real), round(move.imag)) if move else own
        for other_number, other in index.near(tuple(np.add(moved.box, [-reach, -reach, reach, reach]))):
            fit = max(moved.iou(other), own.iou(other)) if move else own.iou(other)
            if reach and 1 / _LIKE_SIZE < own.area / other.area < _LIKE_SIZE:
                fit = max(fit, _SAME_IOU * (2 - abs(own.centre + move - other.centre) / reach))
            if fit > _SAME_IOU:
                fits.append((-fit, number, other_number))
    pairs: dict[int, int] = {}
    taken = set()
    for _, number, other_number in sorted(fits):
        if number not in pairs and other_number not in taken:
            pairs[number] = other_number
            taken.add(other_number)
    return list(pairs.items())


def _local_moves(ours: Sequence[Footprint], theirs: Sequence[Footprint]) -> tuple[NDArray, NDArray]:
    """For each of ours: the move that most of its neighbours share, and how far from there its twin may still lie.

    Both are 0 where the neighbours have stayed.
    """
    here, there = (np.array([footprint.centre for footprint in side]) for side in (ours, theirs))
    points = np.c_[here.real, here.imag]
    nearest = KDTree(np.c_[there.real, there.imag]).query(points, 3, distance_upper_bound=_FURTHEST_MOVE_PX)[1]
    options = np.r_[there, np.nan][nearest] - here[:, None]
    neighbours = KDTree(points).query(points, _NEIGHBOURS, distance_upper_bound=_NEIGHBOURHOOD_PX)[1]
    around = np.r_[options, np.full((1, 3), np.nan)][neighbours]  # Instance, neighbour, option.
    # Staying is tried first, and then every move that a close neighbour may have made.
    tried = np.c_[np.zeros(len(here)), around[:, :4].reshape(len(here), -1)]
    misses = np.fmin.reduce(np.abs(around[:, None] - tried[:, :, None, None]), axis=3)
    support = np.nansum(np.exp(-0.5 * (misses / _AGREEMENT_PX) ** 2), axis=2) - np.nan_to_num(np.abs(tried)) / 8
    support[:, 0] += 0.5
    each, best = np.arange(len(here)), support.argmax(axis=1)
    moves, ordered = np.nan_to_num(tried[each, best]), np.sort(misses[each, best], axis=1)
    counts = np.isfinite(ordered).sum(axis=1)
    typical = np.where(counts > 2, ordered[each, counts * 2 // 5], 0)
    is_redrawn = (counts > 2) & (np.maximum(typical, np.abs(moves)) > _STAYED_PX)
    return moves * is_redrawn, np.minimum(4 * np.maximum(typical, _STAYED_PX), 12) * is_redrawn
