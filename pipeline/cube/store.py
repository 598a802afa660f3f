"""Reading and writing the cube by year and by region of the global grid."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any
from uuid import uuid4

import cv2
import numpy as np
import zarr
from numpy.typing import NDArray

from pipeline.errors import DamagedCube
from pipeline.grid import Region
from pipeline.storage.location import Address, Location, locate

STORED_PX = 512
WHITE = 255
NO_SHEET = 0
ARRAYS = ("pixels", "sheet")
REDUCTION = 4  # From one level of overviews to the next.


@dataclass(frozen=True, eq=False)
class Layer:
    """One year of a region: RGB `(h, w, 3)`, and the number of the sheet on each pixel."""

    pixels: NDArray[np.uint8]
    sheets: NDArray[np.uint32]

    @classmethod
    def blank(cls, region: Region) -> Layer:
        return cls(np.full((*region.shape, 3), WHITE, np.uint8), np.zeros(region.shape, np.uint32))

    def numbers(self) -> list[int]:
        starts = self.sheets[:, 1:][self.sheets[:, 1:] != self.sheets[:, :-1]]
        return sorted({*np.unique(starts).tolist(), *np.unique(self.sheets[:, 0]).tolist()} - {NO_SHEET})

    def paint(self, at: tuple[slice, slice], pixels: NDArray[Any], sheets: Any, where: NDArray[np.bool_]) -> None:
        cv2.copyTo(pixels, where.view(np.uint8), self.pixels[at])
        np.copyto(self.sheets[at], sheets, where=where)


def level_path(level: int) -> str:
    return f"overviews/{level}/" if level > 1 else ""


class Cube:
    """The cube itself, or the overview that is reduced by `level`, whose regions are in its own pixels."""

    def __init__(self, path: Address, writable: bool = False, level: int = 1) -> None:
        self._path = locate(path) if level == 1 else locate(path) / level_path(level).rstrip("/")
        with self._path.explained():
            group: Any = zarr.open_group(self._path.zarr_store(writable), mode="r+" if writable else "r", zarr_format=3)
            self._pixels, self._sheet = (group[name] for name in ARRAYS)
            self.years: list[int] = group["year"][:].tolist()
        self._writable, self.level, self.extent = writable, level, Region(*group.attrs["grid_extent"])
        self.levels: list[int] = group.attrs.get("overviews", [])
        self.key_encoding: str = self._pixels.metadata.chunk_key_encoding.name
        # Sheet number n is entry n - 1. Entries are only ever appended.
        self.sheets: list[dict[str, Any]] = group.attrs.get("sheets", [])

    @cached_property
    def numbers(self) -> dict[str, int]:
        """By sheet id."""
        return {entry["id"]: number for number, entry in enumerate(self.sheets, start=1)}

    def read(self, year: int, region: Region) -> Layer:
        layer = Layer.blank(region)
        if held := region & self.extent:
            index, rows, columns = self.years.index(year), *held.within(self.extent)
            try:
                with self._path.explained():
                    layer.sheets[held.within(region)] = self._sheet[index, rows, columns]
                    bands = self._pixels[index, :, rows, columns] if layer.sheets.any() else []
            except (RuntimeError, ValueError) as error:
                raise DamagedCube(
                    f"{self._path}: its {year} is damaged near {region.left}, {region.top} ({error}). "
                    f"{self._remedy(year, held)} to have it written again."
                ) from error
            if len(bands):
                cv2.merge(list(bands), layer.pixels[held.within(region)])
        return layer

    def _remedy(self, year: int, region: Region) -> str:
        """A run's check goes by sizes, so a run cuts short the files that it cannot decode."""
        if not self._writable:
            return f"Delete the run's state/{'ingest' if self.level == 1 else 'overviews'} and repeat the run"
        for cell in region.cells(STORED_PX):
            for array, file in zip((self._pixels, self._sheet), self.files(year, cell).values(), strict=True):
                try:
                    array[self.years.index(year), ..., *cell.within(self.extent)]
                except RuntimeError, ValueError:
                    file.write(b"damaged")
        return "Repeat the run"

    def write(self, year: int, region: Region, layer: Layer) -> None:
        """`region` must be whole stored chunks, so that writers never share one. Blank ones take no file."""
        if held := region & self.extent:
            index, rows, columns = self.years.index(year), *held.within(self.extent)
            with self._path.explained():
                self._pixels[index, :, rows, columns] = np.stack(cv2.split(layer.pixels[held.within(region)]))
                self._sheet[index, rows, columns] = layer.sheets[held.within(region)]

    def erase(self, year: int, region: Region) -> None:
        for file in self.files(year, region).values():
            file.remove()

    def files(self, year: int, region: Region) -> dict[str, Location]:
        """Where its stored chunks would be, under names that stay the same when the cube grows."""
        files = {}
        for cell in (region & self.extent).cells(STORED_PX):
            row, column = (at.start // STORED_PX for at in cell.within(self.extent))
            for name, array, band in (("pixels", self._pixels, [0]), ("sheet", self._sheet, [])):
                key = array.metadata.encode_chunk_key((self.years.index(year), *band, row, column))
                files[f"{name} {cell.left} {cell.top}"] = self._path / name / key
        return files


@dataclass(frozen=True)
class SharedCube:
    """A cube that each process opens once. Make a new one after the cube's layout has changed."""

    path: Location
    _opening: str = field(default_factory=lambda: uuid4().hex)

    def open(self, level: int = 1) -> Cube:
        return _opened(self, level)


@lru_cache(8)
def _opened(shared: SharedCube, level: int) -> Cube:
    return Cube(shared.path, writable=True, level=level)
