"""How large a map's symbols are in an image, and the zoom between two such sizes."""

from dataclasses import dataclass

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
