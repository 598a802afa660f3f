"""Where an edition could not show a building: under tint, lettering or damage, or beyond the map."""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

from model_core.footprint import Box
from model_core.paper import GROUNDS

GROUND_STRIDE = 8


@dataclass(frozen=True, eq=False)
class Ground:
    """The probability of each of `GROUNDS` in cells of a frame enlarged by `zoom`. The first cell is at `x, y`."""

    cells: NDArray[np.float32]
    x: int
    y: int
    zoom: float

    def over(self, box: Box) -> dict[str, float]:
        """The share of a box, in the frame's pixels, that each kind of veil covers. What was not read has none."""
        x0, y0, x1, y1 = ((np.multiply(box, self.zoom) - [self.x, self.y] * 2) / GROUND_STRIDE).clip(0).tolist()
        under = self.cells[1:, floor(y0) : ceil(y1), floor(x0) : ceil(x1)]
        shares = under.mean(axis=(1, 2)).tolist() if under.size else [0.0] * len(under)
        return dict(zip(GROUNDS[1:], shares, strict=True))
