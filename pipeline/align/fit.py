"""A smooth shift field from scattered offsets, some of them vague and some wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

Distortion = tuple[float, float]  # How far it reaches, as a share of the sheet, and its size in pixels.
# To choose from, calmest first. Outliers are first judged by the fifth.
OF_ONE_SHEET = (0.5, 0.0), (0.5, 0.05), (0.5, 1.0), (0.3, 2.0), (0.3, 6.0), (0.15, 1.5), (0.15, 4.0), (0.07, 2.5)
OF_PATCHWORK = (0.5, 0.0), (0.3, 2.0), (0.15, 4.0), (0.07, 2.5), (0.05, 3.0), (0.035, 3.0)
_TILT_PX = 6.0  # Any distortion but the first comes with a plane, for stretch and turn.
_BEYOND = 0.12
_MARGIN = 0.1  # In log likelihood for each match. A livelier distortion must do this much better, as patches overlap.


@dataclass(frozen=True, eq=False)
class Field:
    """A Gaussian process: a damped plane, and a distortion that fades away from the matches."""

    places: NDArray[np.float64]  # In units of the sheet's size, from the matches' middle.
    mean: NDArray[np.float64]
    weights: NDArray[np.float64]
    distortion: Distortion
    misses: NDArray[np.float64]  # Each match, less what the others predict for it.
    evidence: float  # The log likelihood of the matches.

    def at(self, places: NDArray[np.float64]) -> NDArray[np.float64]:
        """A little way beyond the matches it stops changing."""
        places = places.clip(self.places.min(axis=0) - _BEYOND, self.places.max(axis=0) + _BEYOND)
        return np.asarray(self.mean + _covariance(places, self.places, self.distortion) @ self.weights)


def fit_field(
    places: NDArray[np.float64],
    offsets: NDArray[np.float64],
    doubts: NDArray[np.float64],
    distortions: Sequence[Distortion],
) -> Field:
    """`offsets` are in pixels, and `doubts` their covariances. A match that the others contradict is doubted more."""
    field = _fitted(places, offsets, doubts, distortions[4])
    for choose in (False, True, False):
        surprise = np.einsum("ni,nij,nj->n", field.misses, np.linalg.inv(doubts + np.eye(2) / 2), field.misses)
        widening = np.einsum("n,ni,nj->nij", (surprise / 3 - 1).clip(0, 9), field.misses, field.misses)
        choices = distortions if choose else [field.distortion]
        fields = [_fitted(places, offsets, doubts + widening, distortion) for distortion in choices]
        least = max(own.evidence for own in fields) - _MARGIN * len(places)
        field = next(own for own in fields if own.evidence >= least)
    return field


def _covariance(a: NDArray[np.float64], b: NDArray[np.float64], distortion: Distortion) -> NDArray[np.float64]:
    reach, size = distortion
    return np.asarray(
        _TILT_PX**2 * (1 + bool(size) * a @ b.T) + size**2 * np.exp(-0.5 * cdist(a, b, "sqeuclidean") / reach**2)
    )


def _fitted(places: NDArray[Any], offsets: NDArray[Any], doubts: NDArray[Any], distortion: Distortion) -> Field:
    mean, each = np.median(offsets, axis=0), np.arange(len(places))
    covariance = np.kron(_covariance(places, places, distortion), np.eye(2))
    covariance.reshape(len(each), 2, -1, 2)[each, :, each] += doubts
    precision = np.linalg.inv(covariance)
    weights = (precision @ (offsets - mean).ravel()).reshape(-1, 2)
    misses = np.linalg.solve(precision.reshape(len(each), 2, -1, 2)[each, :, each], weights[..., None])[..., 0]
    evidence = -(np.vdot(weights, offsets - mean) + np.linalg.slogdet(covariance)[1]) / 2
    return Field(places, mean, weights, distortion, misses, float(evidence))
