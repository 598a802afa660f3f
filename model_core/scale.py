"""How large a map's symbols are in an image, and the zoom between two such sizes."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import log2

READER_DPI = 400  # The reader sees any map as it would a topographic sheet scanned at this resolution.
ZOOM_RANGE = 0.125, 3.2  # Of a measured zoom.
OTHER_SCALE = 1.5  # Sheets whose symbols differ by this factor on the ground are of different scales.
_HINT_OCTAVES = 0.5  # A hint that is further from the measured zoom is wrong, or the map is no topographic one.
_STEPS_AN_OCTAVE = 3
_SAME_ZOOM = 0.12  # A model copes with this much, and unzoomed pixels are sharper.


@dataclass(frozen=True, kw_only=True)
class Scale:
    """The size at which symbols are seen. A run goes by the first of these that it can."""

    dpi: float | None = None  # On paper; it needs the sheet's map scale.
    pixel_m: float | None = None  # On the ground.
    zoom: float = 1.0  # Relative to the scan's own pixels.

    def enlarged(self, zoom: float) -> "Scale":
        pixel_m = self.pixel_m and self.pixel_m / zoom
        return Scale(dpi=self.dpi and self.dpi * zoom, pixel_m=pixel_m, zoom=self.zoom * zoom)

    def zoom_from(self, source: "Scale") -> float:
        """The enlargement that takes pixels at `source` to this scale."""
        zoom = self.zoom / source.zoom
        if self.dpi and source.dpi:
            zoom = self.dpi / source.dpi
        elif self.pixel_m and source.pixel_m:
            zoom = source.pixel_m / self.pixel_m
        return 1.0 if abs(zoom - 1) < _SAME_ZOOM else float(f"{zoom:.3g}")


def rounded_zoom(measured: float, dpis: Iterable[float | None]) -> float:
    """What the first hint that is near gives, or else a fixed step. So the sheets of a series mostly share one zoom."""
    hints = [READER_DPI / dpi for dpi in dpis if dpi]
    steps = round(log2(measured) * _STEPS_AN_OCTAVE)
    zoom = next((hint for hint in hints if abs(log2(hint / measured)) < _HINT_OCTAVES), 2 ** (steps / _STEPS_AN_OCTAVE))
    return float(f"{min(max(zoom, ZOOM_RANGE[0]), ZOOM_RANGE[1]):.2g}")
