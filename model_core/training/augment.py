"""Random views of a labelled tile: turned, mirrored, rescaled and printed a little differently."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Matrix = NDArray[np.float64]  # 2×3, from a view's pixels to the source's.


def random_view(rng: Generator, centre_xy: NDArray[Any], side: int, zoom: float, stretch: float) -> Matrix:
    """`stretch` is the spread of the log of the scale. Some views stay upright, as lettering is."""
    angle = rng.choice([0, rng.integers(4) * np.pi / 2, rng.uniform(0, 2 * np.pi)], p=[0.2, 0.2, 0.6])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    scales = np.exp(rng.normal(0, stretch) + rng.normal(0, stretch / 3, 2)) / zoom
    linear = turn * scales * [rng.choice([-1, 1]) if angle else 1, 1]
    return np.c_[linear, centre_xy - linear.sum(axis=1) * (side - 1) / 2]


def warped(source: NDArray[Any], view: Matrix, side: int, beyond: Any, smooth: bool = False) -> NDArray[Any]:
    flags = (cv2.INTER_CUBIC if smooth else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source, view, (side, side), flags=flags, borderValue=beyond)


def reprinted(rng: Generator, image: NDArray[np.uint8], strength: float = 1.0) -> NDArray[np.uint8]:
    """As another sheet of the series might look: other paper and ink, and a sharper or softer scan."""
    if (sharpness := rng.normal(0, 0.6 * strength)) ** 2 > 0.1:
        soft = cv2.GaussianBlur(image, (0, 0), 0.9)
        image = np.asarray(cv2.addWeighted(image, 1 + max(sharpness, -1), soft, -max(sharpness, -1), 0), np.uint8)
    black = strength * (rng.normal(0, 0.06) + rng.normal(0, 0.015, 3))
    white = 1 + strength * (rng.normal(-0.02, 0.05) + rng.normal(0, 0.025, 3))
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.2 * strength))
    table = np.rint(255 * (black + (white - black) * levels).clip(0, 1)).astype(np.uint8)
    return np.asarray(cv2.LUT(image, table[None]), np.uint8)
