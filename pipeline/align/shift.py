"""A sheet's shift field, as it is stored and applied."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RegularGridInterpolator

MAX_OFFSET_M = 500
REACH_M = 1.2 * MAX_OFFSET_M  # No part of a sheet is moved further, with its distortion.


@dataclass(frozen=True, kw_only=True)
class Shift:
    """Where a sheet draws a place, less where that place is: east and north, in metres.

    `metres[i][j]` is the shift at `eastings[i], northings[j]`; between these it is bilinear.
    An `anchor` overlaps no placed sheet. A sheet that is `unmatched` does, but did not lock on.
    Neither is moved. One that is `adrift` was moved onto sheets that are not in the run's frame.
    One that is `stated` to be aligned by the catalogue is in the frame as it lies.
    """

    outcome: Literal["anchor", "aligned", "unmatched", "adrift", "stated"]
    eastings: list[float] | None = None
    northings: list[float] | None = None
    metres: NDArray[np.float64] | None = None
    matches: int = 0
    residual_m: float | None = None
    against: str = ""  # Names the set of sheets that overlapped it when it was measured.
    frame: str = ""  # Empty for the run's own; otherwise the id of the unmatched sheet that it goes with.
    anchor: tuple[str, float, float] | None = None  # The one that it goes back to: its lasting name, and its middle.

    def at(self, points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.metres is None:
            return np.zeros_like(points_xy)
        low, high = ([axis[end] for axis in self._field.grid] for end in (0, -1))
        return np.asarray(self._field(points_xy.clip(low, high)))

    def undone(self, drawn_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """The places that the sheet draws at these points."""
        places = drawn_xy
        for _ in range(4):
            places = drawn_xy - self.at(places)
        return places

    @cached_property
    def _field(self) -> RegularGridInterpolator:
        return RegularGridInterpolator((self.eastings, self.northings), self.metres)

    @property
    def in_frame(self) -> bool:
        return self.outcome in ("anchor", "aligned", "stated")

    @property
    def typical_m(self) -> float:
        return float(np.median(np.linalg.norm(self.metres, axis=-1))) if self.metres is not None else 0.0

    @property
    def distortion_m(self) -> float:
        """The most that any part moves beyond the sheet as a whole."""
        if self.metres is None:
            return 0.0
        return float(np.linalg.norm(self.metres - np.median(self.metres, axis=(0, 1)), axis=-1).max())
