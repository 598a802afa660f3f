"""What became of a footprint from one sighting to the next, to judge by the outlines."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from model_core.scale import OTHER_SCALE

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

_SURE = 0.85  # The score below which an outline may be the model's guess.
_DIFFERENT_IOU, _DIFFERENT_CENTRED_IOU = 0.55, 0.8
_INSIDE = 0.85  # An outline within another may be all that a veil or a sheet's edge leaves of the same building.
_HELD, _LEAST_GROWTH = 0.65, 1.2  # An extension holds so much of the old building, and is so much larger.
_MOVED_EDGE = 0.2  # Of the side. A building whose box and area have changed less is the same.
_RIM_PX = 1.0  # Two drawings of one building differ by a rim this wide.
_WING_PX = 3.0
_REDRAWN_PX = 1.5
_DRIFTS = 2.0  # An edition that is drawn anew changes shapes by so many times as much as it moves them.
_WITNESSES = (0, 1), (1, 1), (0, 2)  # So many rows before and after one.


class Sightings:
    """The `present` rows, ordered by building and year, with `drift_m` and their sheets' `symbol_m` and `blur_m`."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.building, self.year, self.shape, self._symbol_m, self.blur_m, drift_m = (
            rows[column].to_numpy() for column in ("building", "year", "geometry", "symbol_m", "blur_m", "drift_m")
        )
        self._doubt_m = np.where(drift_m > _REDRAWN_PX * self.blur_m, _DRIFTS * drift_m, self.blur_m)
        self.area = shapely.area(self.shape)
        self.is_sure = (rows["score"].to_numpy() >= _SURE) & (self.area > 0)
        self.is_first, self.is_last = np.diff(self.building, prepend=-1) != 0, np.diff(self.building, append=-1) != 0

    def are_comparable(self, old: Rows, new: Rows) -> Mask:
        """A smaller scale draws one block for several houses, and every house too large."""
        return ~_differ(self._symbol_m[old], self._symbol_m[new], OTHER_SCALE)

    def shared(self, old: Rows, new: Rows) -> NDArray[np.float64]:
        return np.asarray(shapely.area(shapely.intersection(self.shape[old], self.shape[new])))

    def reshaped(self) -> Rows:
        """The rows that may differ from their building's next. Boxes and areas spare most the cost of overlay."""
        old = np.flatnonzero(~self.is_last)
        moved = np.abs(np.diff(shapely.bounds(self.shape), axis=0)[old]).max(axis=1)
        has_moved = moved > np.fmax(_MOVED_EDGE * np.sqrt(self.area[old]), _RIM_PX * self.blur_m[old])
        return old[has_moved | _differ(self.area[old], self.area[old + 1], _LEAST_GROWTH)]

    def are_different(self, old: Rows, new: Rows) -> Mask:
        """Neither the same building drawn a little to one side, nor one with a wing more or less."""
        shared, areas = self.shared(old, new), self.area[[old, new]]
        smaller, larger = areas.min(axis=0), areas.max(axis=0)
        is_wing = shared > _INSIDE * smaller
        differs = (
            (shared < _DIFFERENT_IOU * (smaller + larger - shared)) & ~is_wing & self.is_sure[old] & self.is_sure[new]
        )
        before, after = self.shape[old[differs]], self.shape[new[differs]]
        shared = shapely.area(shapely.intersection(_centred(before), _centred(after)))
        unshared = areas.sum(axis=0)[differs] - 2 * shared
        rim = shapely.length([before, after]).min(axis=0) * self._tolerance_m(old, new)[differs]
        differs[differs] = (shared < _DIFFERENT_CENTRED_IOU * (shared + unshared)) & (unshared > _RIM_PX * rim)
        return np.asarray(differs)

    def are_extended(self, old: Rows, new: Rows) -> Mask:
        """Larger by a wing, and not all round, as heavier ink makes it."""
        grown = (self.area[new] > _LEAST_GROWTH * self.area[old]) & self.is_sure[old] & self.is_sure[new]
        grown[grown] = self.shared(old[grown], new[grown]) > _HELD * self.area[old[grown]]
        added = shapely.difference(self.shape[new[grown]], self.shape[old[grown]])
        grown[grown] = ~shapely.is_empty(
            shapely.buffer(added, -_WING_PX / 2 * self._tolerance_m(old, new)[grown], quad_segs=1)
        )
        return np.asarray(grown)

    def lasting(self, test: Callable[[Rows, Rows], Mask], old: Rows, life: Rows) -> Rows:
        """Those of the rows `old` for which the test holds with the next row, and between the rows around the two.

        One badly read edition then changes nothing. Only rows of the same `life` are asked.
        """
        old = old[(life[old] == life[old + 1]) & self.are_comparable(old, old + 1)]
        for back, on in _WITNESSES:
            before, after = (old - back).clip(0), (old + on).clip(max=len(life) - 1)
            fails = (life[before] == life[old]) & (life[after] == life[old]) & (after - before == back + on)
            fails &= self.are_comparable(before, after)
            fails[fails] = ~test(before[fails], after[fails])
            old = old[~fails]
        return old

    def _tolerance_m(self, old: Rows, new: Rows) -> NDArray[np.float64]:
        return np.asarray(np.maximum(self.blur_m[old], self._doubt_m[new]))


def _differ(a: NDArray[np.float64], b: NDArray[np.float64], factor: float) -> Mask:
    return np.asarray(np.maximum(a, b) > factor * np.minimum(a, b))


def _centred(shapes: NDArray[np.object_]) -> NDArray[np.object_]:
    centres = shapely.get_coordinates(shapely.centroid(shapes)).repeat(shapely.get_num_coordinates(shapes), axis=0)
    return np.asarray(shapely.make_valid(shapely.transform(shapes, lambda xy: xy - centres)))
