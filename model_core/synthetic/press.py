"""Printing plates, one per ink, and the press and scanner that turn them into pixels."""

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.random import Generator
from numpy.typing import NDArray
from shapely import Polygon

from model_core.synthetic.curves import Curve, noise
from model_core.synthetic.style import Style

FINE = 2  # Plates have this many pixels along each side of a scan's pixel.
_SUBPIXEL_BITS = 4


def _fixed(points: Curve) -> NDArray[np.int32]:
    return np.rint((np.asarray(points) * FINE - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)


class Plate:
    """Where one ink goes. Drawing with `ink=0` erases."""

    def __init__(self, width: int, height: int, origin: Sequence[float] = (0, 0)) -> None:
        self.pixels: NDArray[Any] = np.zeros((height * FINE, width * FINE), np.uint8)
        self._origin = np.asarray(origin)

    def stroke(self, curves: Iterable[Curve], width: float, ink: int = 255) -> None:
        lines = [_fixed(curve - self._origin) for curve in curves]
        # OpenCV's thick lines come out about one pixel wider than asked.
        cv2.polylines(self.pixels, lines, False, ink, max(round(width * FINE - 1), 1), cv2.LINE_8, _SUBPIXEL_BITS)

    def fill(self, rings: Iterable[Curve], ink: int = 255) -> None:
        cv2.fillPoly(self.pixels, [_fixed(ring - self._origin) for ring in rings], ink, cv2.LINE_8, _SUBPIXEL_BITS)

    def bars(self, parts: Iterable[Curve], width: float, ink: int = 255) -> None:
        """Straight strokes with square ends."""
        for part in parts:
            start, end = part[0], part[-1]
            side = (end - start)[::-1] * [-1, 1] * (width / 2 / max(float(np.linalg.norm(end - start)), 1e-6))
            self.fill([np.array([start + side, end + side, end - side, start - side])], ink)

    def dots(self, centres: Curve, radius: float | NDArray[np.float64], ring: bool = False) -> None:
        radii = np.broadcast_to(radius, len(centres)) * FINE * 2**_SUBPIXEL_BITS
        for centre, size in zip(_fixed(centres - self._origin).tolist(), radii.tolist(), strict=True):
            cv2.circle(self.pixels, centre, int(size), 255, 2 if ring else -1, cv2.LINE_8, _SUBPIXEL_BITS)

    def stamp(self, patch: NDArray[Any], corner: Sequence[float] | Curve) -> None:
        """Add a patch of plate pixels whose top left lies at `corner`."""
        x, y = np.rint((np.asarray(corner) - self._origin) * FINE).astype(int)
        target = self.pixels[max(y, 0) : max(y + patch.shape[0], 0), max(x, 0) : max(x + patch.shape[1], 0)]
        np.maximum(target, patch[max(-y, 0) :, max(-x, 0) :][: target.shape[0], : target.shape[1]], out=target)


def rings(shape: Polygon) -> list[Curve]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shape))]


def coarsen(fine: NDArray[Any]) -> NDArray[Any]:
    return cv2.resize(fine, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA)


def print_and_scan(rng: Generator, plates: dict[str, Plate], style: Style) -> NDArray[np.uint8]:
    """Overprint the plates on paper and scan the sheet, as RGB."""
    shape = tuple(side // FINE for side in plates["black"].pixels.shape)
    page: NDArray[Any] = cv2.merge([1 + 0.012 * noise(rng, shape, 90)] * 3) * np.array(style.paper, np.float32)
    roughness = noise(rng, shape, 1.6) * style.wear
    pits = np.clip(roughness * 0.1 + style.wear * 0.06 * noise(rng, shape, 25), 0, 0.5)
    for name, plate in plates.items():
        if not plate.pixels.any():
            continue
        cover = coarsen(plate.pixels).astype(np.float32) / 255
        if style.wear:  # Ink spreads into corners and gaps, and its edges fray.
            soft = cv2.GaussianBlur(cover, (0, 0), 0.35 + 0.4 * style.wear)
            cover = np.clip(soft + soft * (1 - soft) * (roughness * 0.55 + 2.2 * (soft - 0.36)), 0, 1) * (1 - pits)
        page *= cv2.merge([1 - cover * np.float32(1 - channel / 255) for channel in style.inks[name]])
    return _scan(rng, page, style)


def _scan(rng: Generator, page: NDArray[Any], style: Style) -> NDArray[np.uint8]:
    size = page.shape[1], page.shape[0]
    if style.blur:
        page = cv2.GaussianBlur(page, (0, 0), style.blur)
    scanned = round(size[0] / style.scan_pixel), round(size[1] / style.scan_pixel)
    page = cv2.resize(page, scanned, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.4:  # Scanners sharpen.
        page = page + rng.uniform(0.2, 0.8) * (page - cv2.GaussianBlur(page, (0, 0), 1.0))
    page = page + style.grain * rng.standard_normal((*page.shape[:2], 1), np.float32)
    if style.grey:
        page[:] = page.mean(axis=2, keepdims=True)
    image: Any = np.clip(page, 0, 255).astype(np.uint8)
    if style.jpeg_quality:
        image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, style.jpeg_quality])[1], 1)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC), np.uint8)
