"""A sheet's shift field, as it is stored and applied."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RegularGridInterpolator

from pipeline.files import write_json

MAX_SHIFT_PX = 24


@dataclass(frozen=True, kw_only=True)
class Shift:
    """Where a sheet draws a place, less where that place is: east and north, in metres.

    `metres[i][j]` is the shift at `eastings[i], northings[j]`; between these it is bilinear.
    An `anchor` overlaps no placed sheet. A sheet that is `unmatched` does, but did not lock on.
    Neither is moved. One that is `adrift` was moved, but mostly onto sheets that are not in the frame.
    """

    outcome: Literal["anchor", "aligned", "unmatched", "adrift"]
    eastings: list[float] | None = None
    northings: list[float] | None = None
    metres: list[list[list[float]]] | None = None
    matches: int = 0
    residual_m: float | None = None
    against: str = ""  # Names the set of sheets that overlapped it when it was measured.

    def at(self, points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.metres is None:
            return np.zeros_like(points_xy)
        axes = np.array([self.eastings, self.northings])
        return np.asarray(RegularGridInterpolator(axes, self.metres)(points_xy.clip(axes[:, 0], axes[:, -1])))

    @property
    def in_frame(self) -> bool:
        return self.outcome in ("anchor", "aligned")

    @property
    def typical_m(self) -> float:
        return float(np.median(np.linalg.norm(self.metres, axis=-1))) if self.metres else 0.0

    @classmethod
    def read(cls, path: Path) -> "Shift":
        return cls(**json.loads(path.read_bytes()))

    def write(self, path: Path) -> None:
        write_json(path, asdict(self))
