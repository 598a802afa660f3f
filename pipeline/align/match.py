"""Measure a sheet's shift against placed sheets: first the offset of the whole, then the distortion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from math import ceil, inf, sqrt
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from pipeline.align.correlate import Linework, consensus, likeness, linework, match
from pipeline.align.fit import OF_ONE_SHEET, OF_PATCHWORK, fit_field
from pipeline.align.placed import UNMOVED, PlacedSheet
from pipeline.align.shift import MAX_OFFSET_M, REACH_M, Shift
from pipeline.grid import Grid, Region
from pipeline.scans.warp import Patch, SheetReader

_FINEST_DPI = 500  # A finer scan shows the paper's grain, and no more of the map.
_WINDOW_PX, _WINDOWS, _MOST_SEARCH_PX = 192, 16, 136
_PATCH_PX, _LOOSE_PATCH_PX = (64, 128), (48, 96)  # The fewer patches a sheet has for its size, the larger they are.
_LOOSE_PX = 3.5  # A loose match's pixel, in the reader's. Linking takes up what such a match leaves.
_LOOSE_SHARE, _EXACT_SHARE = 0.45, 0.6
_MOST_READS = 12  # Of sheets for one patch. Transparent ones could go on and on.
_LEAD, _SURE_LEAD = 1.2, 3.0
_FEWEST_MATCHES = 10  # To move a sheet far. One house that is matched with another makes fewer.
_ROUGH_PX, _SURE_PX = 0.5, 3


class _Pass(NamedTuple):
    coarsening: float
    search_px: int
    patches: int
    editions: int = 1  # Two references together keep errors from adding up along a series.


_WIDE, _CLOSE, _DENSE = _Pass(1.5, 20, 80), _Pass(1, 8, 140), _Pass(1, 7, 360, editions=2)


@dataclass(frozen=True, eq=False)
class Matcher:
    """Each place is compared with the first of `references` that maps it.

    Town plans that were drawn anew, and mosaics of sheets that were placed one by one, agree only block by block.
    A `loose` match is for those: it takes coarser pixels, counts colour as ink, and lets the field vary more.
    """

    own: PlacedSheet
    references: Sequence[PlacedSheet]
    loose: bool = False

    def measure(self) -> Shift | None:
        """None if the sheet does not lock on."""
        for guess, least_share, least_matches in self._guesses():
            if shift := self._locked(guess, least_share, least_matches):
                return self._polished(shift)
            if self._loose and (rough := self._loose._locked(guess, _LOOSE_SHARE, 2 * _FEWEST_MATCHES)):
                exact = self._locked(rough, _EXACT_SHARE, _FEWEST_MATCHES)
                return self._polished(exact) if exact else self._loose._refined(rough, _DENSE)[0] or rough
        return None

    def _locked(self, guess: Shift, least_share: float, least_matches: int) -> Shift | None:
        """Chance matches scatter over the whole search window, so many that agree are no chance."""
        shift, share = self._refined(guess, _WIDE)
        return shift if shift and share > least_share and shift.matches >= least_matches else None

    def _polished(self, shift: Shift) -> Shift:
        for step in (_CLOSE, _DENSE):
            shift = self._refined(shift, step)[0] or shift
            if (shift.residual_m or 0) < _ROUGH_PX * self._pixel_m:
                break
        return shift

    @cached_property
    def _loose(self) -> Matcher | None:
        """None where the symbols are so small that it would be no coarser."""
        loose = replace(self, loose=True)
        return loose if loose._pixel_m > 2 * self._pixel_m else None

    @cached_property
    def _pixel_m(self) -> float:
        """That of the coarser of the two editions."""
        pair, crs = (self.own, self.references[0]), self.own.crs
        if self.loose:
            return _LOOSE_PX * max(placed.sheet.pixel_m(crs) / (placed.survey.zoom or inf) for placed in pair)
        return max(max(p.sheet.pixel_m(crs), (p.sheet.row.scale or 0) * 0.0254 / _FINEST_DPI) for p in pair)

    @cached_property
    def _ink_weight(self) -> float:
        """Reduced to a smaller scale, a street is a dark line. Drawn at that scale, it is a light one between two."""
        own, other = (placed.sheet.pixel_m(self.own.crs) for placed in (self.own, self.references[0]))
        return (1 if self.loose else 0.5) * (1 if 1 / 1.5 < own / other < 1.5 else 0.5)

    @cached_property
    def _mapped(self) -> BaseGeometry:
        return shapely.union_all([reference.ground for reference in self.references])

    @cached_property
    def _editions(self) -> list[Sequence[PlacedSheet]]:
        return [self.references, [p for p in self.references if p.sheet.year != self.references[0].sheet.year]]

    def shares_ink(self) -> bool:
        """Whether, unmoved, it lies on enough of the references' line work that the two should have matched."""
        pairs = self._pairs(self.own, Grid(self.own.crs, self._pixel_m), _CLOSE)
        mapped = (pair for pair in pairs if min(np.mean(work.energy > 0) for work in pair[1:]) > 0.4)
        return len(list(islice(mapped, 4))) == 4

    def _guesses(self) -> Iterator[tuple[Shift, float, int]]:
        """Each with the share and the number of patches that must bear it out.

        Most sheets are about right as they are, which is quick to prove beyond doubt. A small or sparse one may need
        a closer search. Failing that, less proof will do.
        """
        yield UNMOVED, 0.75, 4 * _FEWEST_MATCHES
        coarse_m = max(1.5 * self._pixel_m, 1.06 * MAX_OFFSET_M / _MOST_SEARCH_PX)
        for pixel_m in (coarse_m, max(coarse_m / 2, self._pixel_m)):
            guess, lead = self._searched(Grid(self.own.crs, pixel_m))
            if guess and lead > _LEAD:
                yield guess, min(0.3 / (lead - 1), 0.7), _FEWEST_MATCHES // (2 if lead > _SURE_LEAD else 1)
        yield UNMOVED, 0.35, 2

    def _searched(self, grid: Grid) -> tuple[Shift | None, float]:
        search_px = ceil(1.06 * MAX_OFFSET_M / grid.resolution_m)
        area = self.own.ground & self._mapped.buffer(MAX_OFFSET_M)
        regions = _spread(area, grid, _WINDOW_PX, 3 * _WINDOWS, _WINDOW_PX * 0.85)
        inked = [(work, r) for r in regions if not (work := self._read([self.own], grid, r)).is_blank]
        if not (inked := sorted(inked, key=lambda pair: -pair[0].channels.var())[:_WINDOWS]):
            return None, 0
        surfaces = [likeness(work, self._read(self.references, grid, r.padded(search_px))) for work, r in inked]
        places = np.array([complex(r.left, r.top) for _, r in inked]) + complex(_WINDOW_PX, _WINDOW_PX) / 2
        found = consensus(surfaces, places - places.mean())
        nodes, bounds = grid.to_pixels(_nodes(self._bounds, 2)) @ [1, 1j], self._bounds
        offsets = found.offset + found.turn * (nodes + found.offset - places.mean())
        return _shift(bounds, grid.to_metres(np.c_[offsets.real, offsets.imag])), found.lead

    def _refined(self, shift: Shift, step: _Pass) -> tuple[Shift | None, float]:
        """A better shift, and the share of the inked patches that bear it out."""
        grid, moved = Grid(self.own.crs, self._pixel_m * step.coarsening), replace(self.own, shift=shift)
        found, asked = [], 0
        for region, own, reference in self._pairs(moved, grid, step):
            asked += 1
            if seen := match(own, reference):
                found.append(seen._replace(place=region.edges[:2] + seen.place - seen.offset))
        if not found:
            return None, 0
        at_px, left_px, doubts = map(np.array, zip(*found, strict=True))
        places = grid.to_metres(at_px)
        offsets = left_px + grid.to_pixels(shift.at(places + grid.to_metres(left_px)))
        middle, size = places.mean(axis=0), np.ptp(np.reshape(self.own.ground.bounds, (2, 2)), axis=0).max()
        field = fit_field((places - middle) / size, offsets, doubts, OF_PATCHWORK if self.loose else OF_ONE_SHEET)
        misses = np.linalg.norm(field.misses, axis=1)
        if not (sure := np.trace(doubts, axis1=1, axis2=2) < _SURE_PX**2).any():
            return None, 0
        bounds = moved.ground.bounds
        nodes = _nodes(bounds, int(np.clip(5 / field.distortion[0], 16, 48)))
        better = _shift(bounds, grid.to_metres(field.at((nodes - middle) / size)))
        residual_m, agreed = round(float(np.median(misses[sure])) * grid.resolution_m, 3), int((misses < 2).sum())
        return replace(better, matches=agreed, residual_m=residual_m), agreed / asked

    def _pairs(self, moved: PlacedSheet, grid: Grid, step: _Pass) -> Iterator[tuple[Region, Linework, Linework]]:
        """Patches on which both sides have ink."""
        shared = moved.ground & self._mapped
        sides_px = _LOOSE_PATCH_PX if self.loose else _PATCH_PX
        side_px = int(np.clip(sqrt(shared.area / step.patches) / grid.resolution_m, *sides_px))
        for region in _spread(shared, grid, side_px, step.patches, side_px / 2):
            if not (own := self._read([moved], grid, region)).is_blank:
                around = region.padded(step.search_px)
                layers = [self._read(sheets, grid, around).channels for sheets in self._editions[: step.editions]]
                if not (reference := Linework(np.sum(layers, axis=0))).is_blank:
                    yield region, own, reference

    @cached_property
    def _bounds(self) -> tuple[float, ...]:
        return tuple(np.add(self.own.ground.bounds, np.array([-1, -1, 1, 1]) * REACH_M))

    def _read(self, sheets: Sequence[PlacedSheet], grid: Grid, region: Region) -> Linework:
        whole, reads = Patch(np.full((*region.shape, 3), 255, np.uint8), np.zeros(region.shape, bool)), 0
        rows, columns = np.mgrid[4 : region.shape[0] : 12, 4 : region.shape[1] : 12].reshape(2, -1)
        probes = grid.to_metres(np.c_[columns + region.left, rows + region.top])
        for placed in sheets:
            if not len(bare := probes[~whole.covered[rows, columns]]) or reads == _MOST_READS:
                break
            if shapely.contains_xy(placed.ground, *bare.T).sum() > min(0.04 * len(probes), 20):
                patch, reads = SheetReader(placed, grid).read(region), reads + 1
                cv2.copyTo(whole.pixels, whole.covered.view(np.uint8), patch.pixels)
                whole = Patch(patch.pixels, patch.covered | whole.covered)
        if not reads:
            return Linework(np.zeros((*region.shape, 3), np.float32))
        return linework(whole, self._ink_weight, with_colours=self.loose)


def _spread(area: BaseGeometry, grid: Grid, side_px: int, most: int, least_step_px: float) -> list[Region]:
    """Squares on an even lattice, with their middles in the area. There are about `most` of them at most."""
    if not area.area:
        return []
    box, step = grid.region_of(area), max(sqrt(area.area / most) / grid.resolution_m, least_step_px)

    def middles(low: int, high: int) -> NDArray[np.int64]:
        inset = min(side_px // 3, (high - low) // 2)
        count = ceil((high - low - 2 * inset) / step + 0.5)
        return np.linspace(low + inset, high - inset, count).astype(int) if count > 1 else np.array([(low + high) // 2])

    points = np.array(list(product(middles(box.top, box.bottom), middles(box.left, box.right))))[:, ::-1]
    inside = points[shapely.contains_xy(area, *grid.to_metres(points).T)]
    return [Region(x, y, x, y).padded(side_px // 2) for x, y in inside.tolist()]


def _nodes(bounds: Sequence[float], count: int) -> NDArray[np.float64]:
    axes = (np.linspace(bounds[axis], bounds[axis + 2], count) for axis in (0, 1))
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)


def _shift(bounds: Sequence[float], metres: NDArray[np.float64]) -> Shift:
    count = round(sqrt(len(metres)))
    eastings, northings = (np.linspace(bounds[axis], bounds[axis + 2], count).tolist() for axis in (0, 1))
    field = metres.clip(-REACH_M, REACH_M).reshape(count, count, 2).round(2)
    return Shift(outcome="aligned", eastings=eastings, northings=northings, metres=field)
