"""The transformations that a Georeference Annotation can name, fitted to its control points."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RBFInterpolator
from skimage.transform import estimate_transform

Points = NDArray[np.float64]
Transformation = Callable[[Points], Points]
POINTS_NEEDED = {
    "straight": 2,
    "helmert": 2,
    "polynomial1": 3,
    "polynomial2": 6,
    "polynomial3": 10,
    "projective": 4,
    "thinPlateSpline": 3,
    "linear": 3,
}
_KERNELS = {"thinPlateSpline": "thin_plate_spline", "linear": "linear"}


def fit(kind: str, pixels: Points, ground: Points) -> Transformation:
    """From pixels to the ground. Raises ValueError if the points do not determine it."""
    if len(np.unique(pixels, axis=0)) < POINTS_NEEDED[kind]:
        raise ValueError(f"its {kind} transformation needs {POINTS_NEEDED[kind]} control points")
    if not np.isfinite(np.stack([pixels, ground])).all():
        raise ValueError("a control point is nowhere on Earth")
    centre, origin = pixels.mean(axis=0), ground.mean(axis=0)
    rank = min(np.linalg.matrix_rank(p, rtol=1e-6) for p in (pixels - centre, ground - origin))
    if rank < (1 if kind in ("straight", "helmert") else 2):
        raise ValueError("its control points lie on one line")
    # Small numbers keep the equations well conditioned, and rows are turned to grow northwards.
    unit = np.abs(pixels - centre).max() * np.array([1, -1])
    fitted = _fit(kind, (pixels - centre) / unit, ground - origin)
    return lambda points: fitted((points - centre) / unit) + origin


def _fit(kind: str, source: Points, target: Points) -> Transformation:
    if kind in _KERNELS:
        distinct = np.unique(source, axis=0, return_index=True)[1]
        return RBFInterpolator(source[distinct], target[distinct], kernel=_KERNELS[kind], degree=1)
    if kind in ("straight", "helmert", "projective"):
        if not (fitted := estimate_transform(kind if kind == "projective" else "similarity", source, target)):
            raise ValueError("its control points give no transformation")
        # Straight is Helmert without its turn. Both sets of points are centred, so no shift is left.
        return (lambda points: points * fitted.scale) if kind == "straight" else fitted
    order = int(kind[-1])

    def terms(points: Points) -> Points:
        x, y = points.T
        return np.stack([x**i * y**j for i in range(order + 1) for j in range(order + 1 - i)], axis=-1)

    weights, _, rank, _ = np.linalg.lstsq(terms(source), target)
    if rank < len(weights):
        raise ValueError(f"its control points lie on too few lines for order {order}")
    return lambda points: terms(points) @ weights
