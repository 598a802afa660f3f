"""Reading and writing the cube by year and by region of the global grid."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zarr
from numpy.typing import NDArray

from pipeline.grid import Region

STORED_PX = 512
WHITE = 255
NO_SHEET = 0


@dataclass(frozen=True, eq=False)
class Layer:
    """One year of a region: RGB `(h, w, 3)`, and the number of the sheet on each pixel."""

    pixels: NDArray[np.uint8]
    sheets: NDArray[np.uint32]

    @classmethod
    def blank(cls, region: Region) -> "Layer":
        return cls(np.full((*region.shape, 3), WHITE, np.uint8), np.full(region.shape, NO_SHEET, np.uint32))

    def numbers(self) -> list[int]:
        starts = self.sheets[:, 1:][self.sheets[:, 1:] != self.sheets[:, :-1]]
        return sorted({*np.unique(starts).tolist(), *np.unique(self.sheets[:, 0]).tolist()} - {NO_SHEET})

    def paint(self, at: tuple[slice, slice], pixels: NDArray[Any], sheets: Any, where: NDArray[np.bool_]) -> None:
        cv2.copyTo(pixels, where.view(np.uint8), self.pixels[at])
        np.copyto(self.sheets[at], sheets, where=where)


class Cube:
    def __init__(self, path: Path, writable: bool = False) -> None:
        self._group: Any = zarr.open_group(path, mode="r+" if writable else "r")

    @cached_property
    def years(self) -> list[int]:
        return list(self._group["year"][:].tolist())

    @cached_property
    def extent(self) -> Region:
        return Region(*self._group.attrs["grid_extent"])

    @cached_property
    def sheets(self) -> list[dict[str, Any]]:
        """Sheet number n is entry n - 1. Entries are only ever appended."""
        return list(self._group.attrs["sheets"])

    def read(self, year: int, region: Region) -> Layer:
        layer = Layer.blank(region)
        if held := region & self.extent:
            index, rows, columns = self.years.index(year), *held.within(self.extent)
            layer.sheets[held.within(region)] = self._group["sheet"][index, rows, columns]
            for band, values in enumerate(self._group["pixels"][index, :, rows, columns]):
                layer.pixels[(*held.within(region), band)] = values
        return layer

    def write(self, year: int, region: Region, layer: Layer) -> None:
        """`region` must be whole stored chunks, so that writers never share one. Blank ones take no file."""
        if held := region & self.extent:
            index, rows, columns = self.years.index(year), *held.within(self.extent)
            self._group["pixels"][index, :, rows, columns] = layer.pixels[held.within(region)].transpose(2, 0, 1)
            self._group["sheet"][index, rows, columns] = layer.sheets[held.within(region)]
