"""Measure a sheet's shift against sheets that are already placed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from pipeline.align.fit import fit_shift
from pipeline.align.shift import MAX_SHIFT_PX, Shift
from pipeline.catalogue.sheet import Sheet
from pipeline.grid import Grid, Region
from pipeline.scans.warp import Patch, open_sheet

_PATCH_PX = 160
_PATCHES_ACROSS = 10
_TRIES = 3  # Placed sheets asked about one patch, nearest in time first.
_MIN_CORRELATION = 0.12
_RUNNER_UP = 0.8


def align_sheet(record: Path, sheet: Sheet, neighbours: Sequence[tuple[Sheet, Path]], against: str, grid: Grid) -> None:
    """Write the sheet's shift. `neighbours` overlap it; those whose record exists are placed."""
    replace(_measure(sheet, neighbours, grid), against=against).write(record)


def _measure(sheet: Sheet, neighbours: Sequence[tuple[Sheet, Path]], grid: Grid) -> Shift:
    placed = [(other, Shift.read(path)) for other, path in neighbours if path.exists()]
    placed.sort(key=lambda pair: abs(pair[0].year - sheet.year))
    footprint = sheet.footprint(grid.crs)
    shared = shapely.union_all([other.footprint(grid.crs) for other, _ in placed]) & footprint
    if shared.buffer(-2 * MAX_SHIFT_PX * grid.resolution_m).is_empty:
        return Shift(outcome="anchor")
    with open_sheet(sheet, Shift(outcome="anchor"), grid) as own:
        waiting = {region: _ink(own.read(region)) for region in _patches(grid.region_of(shared))}
    tries, places, offsets, in_frame = dict.fromkeys(waiting, 0), [], [], 0
    for other, shift in placed:
        ground = other.footprint(grid.crs)
        asked = [r for r in waiting if tries[r] < _TRIES and ground.contains(grid.outline_of(r).centroid)]
        with open_sheet(other, shift, grid) as reference:
            for region in asked:
                tries[region] += 1
                if (offset := _offset(waiting[region], _ink(reference.read(region.padded(MAX_SHIFT_PX))))) is not None:
                    places.append(grid.outline_of(region).centroid.coords[0])
                    offsets.append(grid.to_metres(offset))
                    in_frame += shift.in_frame
                    del waiting[region]
    shift = fit_shift(np.array(places), np.array(offsets), len(tries), footprint.bounds, grid.resolution_m)
    return replace(shift, outcome="adrift") if shift.in_frame and in_frame < len(places) / 2 else shift


def _patches(area: Region) -> list[Region]:
    def starts(low: int, high: int) -> list[int]:
        count = int(np.clip((high - low) // (_PATCH_PX * 2 // 3), 1, _PATCHES_ACROSS))
        return [round(low + (n + 0.5) * (high - low) / count) - _PATCH_PX // 2 for n in range(count)]

    corners = product(starts(area.top, area.bottom), starts(area.left, area.right))
    return [Region(left, top, left + _PATCH_PX, top + _PATCH_PX) for top, left in corners]


def _ink(patch: Patch) -> NDArray[Any]:
    """Lines and symbols, without paper, tints and the sheet's own edge, which differ between editions."""
    grey = cv2.cvtColor(patch.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 4) - cv2.GaussianBlur(grey, (0, 0), 0.9)
    return np.tanh(detail / 20) * (patch.depth > 8)


def _offset(own: NDArray[Any], reference: NDArray[Any]) -> NDArray[np.float64] | None:
    """How far right and down `own` is drawn, if one offset is clearly the best."""
    if min(own.std(), reference.std()) < 0.02:
        return None
    scores = cv2.matchTemplate(reference, own, cv2.TM_CCOEFF_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if best < _MIN_CORRELATION or min(x, y) == 0 or max(x, y) == 2 * MAX_SHIFT_PX:
        return None
    # A lone straight road matches all along itself.
    if cv2.circle(scores.copy(), (x, y), 5, 0, -1).max() > _RUNNER_UP * best:
        return None
    across = np.array([scores[y, x - 1 : x + 2], scores[y - 1 : y + 2, x]], float)
    fraction = (across[:, 0] - across[:, 2]) / np.minimum(2 * (across[:, 0] - 2 * best + across[:, 2]), -1e-9)
    return np.asarray(MAX_SHIFT_PX - (np.array([x, y]) + fraction))
