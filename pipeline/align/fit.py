"""A smooth shift field from scattered offsets, some of them wrong."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from pipeline.align.shift import MAX_SHIFT_PX, Shift

_LATTICE = 12
_AGREEMENT_PX = 3.0
_NEIGHBOURS = 8


def fit_shift(
    places: NDArray[np.float64], offsets: NDArray[np.float64], asked: int, bounds: tuple[float, ...], pixel_m: float
) -> Shift:
    """`places` and `offsets` are in metres; `asked` patches were tried to get them."""
    agreed = _agreed(places, offsets, _AGREEMENT_PX * pixel_m)
    # Chance matches scatter over the whole search window, so several that agree are no chance.
    if agreed.sum() < max(min(3, asked // 2), 1, len(places) / 3):
        return Shift(outcome="unmatched")
    places, offsets = places[agreed], offsets[agreed]
    eastings, northings = (np.linspace(bounds[axis], bounds[axis + 2], _LATTICE) for axis in (0, 1))
    nodes = np.stack(np.meshgrid(eastings, northings, indexing="ij"), axis=-1).reshape(-1, 2)
    extent = max(bounds[2] - bounds[0], bounds[3] - bounds[1])
    for _ in range(2):  # A match that slid along a road is near enough to agree, and still pulls.
        residuals = np.linalg.norm(_smoothed(places, offsets, places, extent) - offsets, axis=1)
        close = residuals <= max(2.5 * np.median(residuals), 0.4 * pixel_m)
        places, offsets = places[close], offsets[close]
    field = _smoothed(places, offsets, nodes, extent).clip(-MAX_SHIFT_PX * pixel_m, MAX_SHIFT_PX * pixel_m)
    return Shift(
        outcome="aligned",
        eastings=eastings.tolist(),
        northings=northings.tolist(),
        metres=field.reshape(_LATTICE, _LATTICE, 2).round(3).tolist(),
        matches=len(places),
        residual_m=round(float(np.median(residuals)), 3),
    )


def _agreed(places: NDArray[np.float64], offsets: NDArray[np.float64], tolerance: float) -> NDArray[np.bool_]:
    """The offsets that lie close to the median of their neighbourhood."""
    if not len(places):
        return np.zeros(0, bool)
    nearest = cdist(places, places).argsort(axis=1, kind="stable")[:, : _NEIGHBOURS + 1]
    return np.asarray(np.linalg.norm(offsets - np.median(offsets[nearest], axis=1), axis=1) < tolerance)


def _smoothed(
    places: NDArray[np.float64], offsets: NDArray[np.float64], at: NDArray[np.float64], extent: float
) -> NDArray[np.float64]:
    """A damped plane for stretch and turn, plus a local mean of what the plane leaves."""
    centre, mean = places.mean(axis=0), offsets.mean(axis=0)
    spread = (places - centre) / extent
    slopes = np.linalg.solve(spread.T @ spread + 0.05 * np.eye(2), spread.T @ (offsets - mean))
    weights = np.exp(-0.5 * (cdist(at, places) / (0.1 * extent)) ** 2)
    local = weights @ (offsets - mean - spread @ slopes) / (weights.sum(axis=1, keepdims=True) + 1)
    return np.asarray(mean + (at - centre) / extent @ slopes + local)
