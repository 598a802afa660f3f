"""Opening a scan, and reading it as 8-bit RGB whatever its bands are."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, ClassVar

import cv2
import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from pipeline.catalogue.secrets import without_secrets
from pipeline.errors import BadScan

_MARGIN_PX = 49

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # We refuse such scans in our own words.


@contextmanager
def open_scan(location: str) -> Iterator[DatasetReader]:
    """Any failure to open or read it, inside the block too, becomes an error that names the file."""
    try:
        with ExitStack() as stack:
            stack.enter_context(rasterio.Env(GDAL_CACHEMAX=256 * 2**20, GDAL_HTTP_TIMEOUT=300))
            scan = stack.enter_context(rasterio.open(location))
            if scan.transform.is_identity and scan.gcps[0]:
                scan = stack.enter_context(WarpedVRT(scan, add_alpha=ColorInterp.alpha not in scan.colorinterp))
            yield scan
    except RasterioError as error:
        cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        if "://" in location and (query := location.partition("?")[2]):
            cause = cause.replace(query, "")  # GDAL also quotes the last part of a URL on its own.
        message = f"{location}: not a readable image ({cause}). Replace the file, or leave it out."
        raise BadScan(without_secrets(message.replace(location, without_secrets(location)))) from None


def check_whole(location: str) -> None:
    """Read the last pixel, which a download that was cut short lacks."""
    with open_scan(location) as scan:
        scan.read(window=Window(scan.width - 1, scan.height - 1, 1, 1))


class ScanPixels:
    _whites: ClassVar[dict[str, float]] = {}  # By sheet: finding one can mean decoding the whole scan.

    def __init__(self, scan: DatasetReader, sheet_id: str) -> None:
        self._scan, self._id = scan, sheet_id
        kinds = list(scan.colorinterp)
        colours = ColorInterp.red, ColorInterp.green, ColorInterp.blue
        if set(colours) <= set(kinds):
            self._bands = [kinds.index(colour) + 1 for colour in colours]
        else:
            self._bands = [1, 2, 3] if scan.count >= 3 else [1]
        self._is_palette = kinds[0] == ColorInterp.palette

    def read(self, window: Window, shape: tuple[int, int]) -> tuple[NDArray[np.uint8], NDArray[np.bool_] | None]:
        """RGB `(h, w, 3)` reduced to `shape`, and where it is not transparent (None: everywhere)."""
        if self._is_palette:
            # Indices cannot be averaged, so colours are, from a few samples for each pixel.
            sampled = min(3 * shape[0], window.height), min(3 * shape[1], window.width)
            colours = self._palette[self._scan.read(1, window=window, out_shape=sampled)]
            rgb = np.asarray(cv2.resize(colours, shape[::-1], interpolation=cv2.INTER_AREA), np.uint8)
        else:
            out_shape = len(self._bands), *shape
            values = self._scan.read(self._bands, window=window, out_shape=out_shape, resampling=Resampling.average)
            if self._id not in self._whites:
                self._whites[self._id] = self._find_white()
            if (white := self._whites[self._id]) != 255 or values.dtype != np.uint8:
                values = np.rint(np.nan_to_num(values * (255 / white), nan=255).clip(0, 255)).astype(np.uint8)
            rgb = np.stack([values[band % len(values)] for band in range(3)], axis=-1)
        return rgb, self._opaque(window, shape)

    def _opaque(self, window: Window, shape: tuple[int, int]) -> NDArray[np.bool_] | None:
        flags = self._scan.mask_flag_enums[0]
        if ColorInterp.alpha in self._scan.colorinterp:
            alpha = self._scan.colorinterp.index(ColorInterp.alpha) + 1
            return np.asarray(self._scan.read(alpha, window=window, out_shape=shape) > 0)
        if MaskFlags.all_valid in flags:
            return None
        valid = self._scan.read_masks(self._bands, window=window, out_shape=(len(self._bands), *shape)).any(axis=0)
        if MaskFlags.nodata in flags:
            # Pure black or white is often declared as no data, and is also ink or paper. Only a
            # stretch wider than most buildings is a margin.
            gaps = cv2.morphologyEx((~valid).astype(np.uint8), cv2.MORPH_OPEN, np.ones((_MARGIN_PX, _MARGIN_PX)))
            return np.asarray(gaps == 0)
        return np.asarray(valid)

    @cached_property
    def _palette(self) -> NDArray[np.uint8]:
        table = np.full((np.iinfo(self._scan.dtypes[0]).max + 1, 3), 255, np.uint8)
        for value, colour in self._scan.colormap(1).items():
            table[value] = colour[:3]
        return table

    def _find_white(self) -> float:
        """The value of white: the smallest usual range that holds a sample of the whole scan."""
        if self._scan.dtypes[0] == "uint8":
            return float(2 ** int(self._scan.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8)) - 1)
        sample: Any = self._scan.read(self._bands, out_shape=(len(self._bands), 128, 128), masked=True)
        brightest = np.ma.masked_invalid(sample).filled(0).max()
        return float(
            next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if brightest <= 1.02 * (2**bits - 1)), brightest)
        )
