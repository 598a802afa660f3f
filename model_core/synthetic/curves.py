"""Polylines as `(n, 2)` arrays of x, y, and the random fields that shape them."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Curve = NDArray[np.float64]


def heading(angle: float) -> Curve:
    return np.array([np.cos(angle), np.sin(angle)])


def wander(rng: Generator, through: Curve, angle: float, length: float, bend: float) -> Curve:
    """A smooth line through a point; `bend` is its typical turn in radians per 8 px."""
    steps = max(int(length / 8), 4)
    turns = np.convolve(rng.normal(0, bend, steps + 4), np.ones(5) / 2.2, "valid")
    turns += (rng.random(steps) < 0.02) * rng.normal(0, 0.6, steps) * min(bend * 30, 1)
    angles = np.cumsum(turns)
    angles += angle - angles[steps // 2]
    points = np.cumsum(8 * np.stack([np.cos(angles), np.sin(angles)], axis=1), axis=0)
    return points - points[steps // 2] + through


def tangents(curve: Curve) -> Curve:
    step = np.gradient(curve, axis=0)
    return step / np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1e-9)


def normals(curve: Curve) -> Curve:
    return tangents(curve)[:, ::-1] * [-1, 1]


def offset(curve: Curve, distance: float) -> Curve:
    return curve + distance * normals(curve)


def resample(curve: Curve, spacing: float) -> Curve:
    """Points at an even spacing along a curve, at least two."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1))]
    at = np.arange(0, max(along[-1], 1.5 * spacing), spacing)
    return np.stack([np.interp(at, along, curve[:, axis]) for axis in (0, 1)], axis=1)


def dashes(curve: Curve, pattern: tuple[float, ...]) -> list[Curve]:
    """Cut a curve by a repeating pattern of lengths: on, off, on, off."""
    points = resample(curve, 1.0)
    cuts = np.cumsum(np.resize(pattern, len(pattern) * int(len(points) / sum(pattern) + 1)))
    return [part for part in np.split(points, cuts.astype(int))[::2] if len(part) > 1]


def blob(rng: Generator, centre: Curve, radius: float) -> Curve:
    """A closed outline, either rounded like a lake or cornered like a parcel."""
    corners = int(rng.choice([5, 7, 10, 60]))
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 6)
    reach = 1 + sum(rng.normal(0, 0.3 / k) * np.sin(k * angles + rng.uniform(0, 6)) for k in (2, 3, 5))
    ring = centre + radius * np.clip(reach, 0.3, 2)[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return np.r_[ring, ring[:1]]


def noise(rng: Generator, shape: tuple[int, ...], grain: float) -> NDArray[np.float32]:
    """A smooth field of about unit variance whose features are `grain` pixels wide."""
    coarse = rng.standard_normal((int(shape[0] / grain) + 2, int(shape[1] / grain) + 2), np.float32)
    return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC), np.float32)
