"""Opening a scan, and reading it as 8-bit RGB whatever its bands are."""

import atexit
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from math import ceil
from typing import Any

import cv2
import numpy as np
import rasterio
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.env import setenv
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.session import DummySession
from rasterio.windows import Window

from pipeline.catalogue.secrets import public, redacted
from pipeline.errors import UnreadableScan
from pipeline.scans.unpack import is_packed, unpacked
from pipeline.storage.s3_settings import BadS3Settings, gdal_options

_MARGIN_PX = 49
_KEPT_OPEN = 16
_STRIP_PX = 512
_MOST_READ_PIXELS = 5 * 10**7  # Beyond this GDAL reduces as it reads, which is slower and needs no memory.
_GDAL = {
    "GDAL_CACHEMAX": 256 * 2**20,
    "GDAL_HTTP_TIMEOUT": 300,
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 1,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # That path reads a PNG that was cut short without complaint.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # Or a damaged JPEG is decoded to a shifted or grey picture.
}
_RGB = ColorInterp.red, ColorInterp.green, ColorInterp.blue
_CMYK = ColorInterp.cyan, ColorInterp.magenta, ColorInterp.yellow, ColorInterp.black

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)  # We refuse such scans in our own words.


@contextmanager
def _reading(location: str) -> Iterator[None]:
    """Any failure becomes an error that names the file."""
    try:
        with rasterio.Env(session=DummySession(), **_GDAL):
            setenv(**gdal_options(location))  # `Env` itself refuses keys. They end with it all the same.
            if is_packed(location):  # Its file is gone once it is open, and further threads would open it again.
                setenv(GDAL_NUM_THREADS=1)
            yield
    except BadS3Settings as error:
        raise UnreadableScan(f"{public(location)}: {error}") from None
    except RasterioError as error:
        cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        if "://" in location and (query := location.partition("?")[2]):
            cause = cause.replace(query, "")  # GDAL also quotes the last part of a URL on its own.
        fix = "Check its server and the credentials, or replace it" if "://" in location else "Replace the file"
        message = f"{location}: not a readable image ({cause}). {fix}, or leave it out."
        raise UnreadableScan(redacted(message.replace(location, public(location)))) from None


def _opened(location: str) -> DatasetReader:
    """By GDAL's own name for S3, or rasterio would start a boto3 session for each file."""
    return rasterio.open(re.sub("^s3://", "/vsis3/", location))


@contextmanager
def open_scan(location: str, with_pixels: bool = True) -> Iterator[DatasetReader]:
    """A PDF is much quicker to open without its pixels."""
    with _reading(location), unpacked(location, with_pixels) as path, _opened(path) as scan:
        yield scan


def scan_pixels(location: str, sheet_id: str) -> ScanPixels:
    """It stays open for the next unit of work, since a JPEG or a striped TIFF cannot be decoded in part."""
    with _reading(location):
        return _kept_open(location, sheet_id, gdal_options(location).get("AWS_SESSION_TOKEN"))


@lru_cache(_KEPT_OPEN)
def _kept_open(location: str, sheet_id: str, token: str | None) -> ScanPixels:
    """An open file keeps the keys that it was opened with, so it is opened again once they have been renewed."""
    with unpacked(location) as path:  # An open file outlasts its name, so a worker that is killed leaves nothing.
        return ScanPixels(_opened(path), location)


atexit.register(_kept_open.cache_clear)  # Any later, and GDAL's messages on closing reach a Python that is half gone.


def reduced(image: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    return image if image.shape[:2] == shape else cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)


class ScanPixels:
    def __init__(self, scan: DatasetReader, location: str) -> None:
        self._scan, self._location = scan, location
        kinds = list(scan.colorinterp)
        colours = next((own for own in (_RGB, _CMYK) if set(own) <= set(kinds)), ())
        self._bands = [kinds.index(colour) + 1 for colour in colours] or ([1, 2, 3] if scan.count >= 3 else [1])
        self._alpha = kinds.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in kinds else None
        self._is_palette, self._flags = kinds[0] == ColorInterp.palette, scan.mask_flag_enums[0]
        self._is_negative = scan.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"

    def read(
        self, window: Window, shape: tuple[int, int] | None = None
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_] | None]:
        """RGB `(h, w, 3)` reduced to `shape`, and where it is not transparent (None: everywhere).

        Every encoding becomes RGB before it is reduced, so all of them give the same pixels.
        """
        sampled = window.height, window.width
        shape = shape or sampled
        if window.height * window.width > _MOST_READ_PIXELS:
            sampled = min(2 * shape[0], window.height), min(2 * shape[1], window.width)
        with _reading(self._location):
            rgb, opaque = self._colours(window, sampled), self._opaque(window, sampled)
        if opaque is None or opaque.all():
            return reduced(rgb, shape), None
        rgb[~opaque] = 255
        return reduced(rgb, shape), reduced(opaque * np.uint8(255), shape) > 127

    def overview(self, step: int) -> tuple[NDArray[np.uint8], float]:
        """The scan reduced by `step`, and the share of it that is not transparent.

        It is made from every pixel, and not from the file's own overviews, so that damage anywhere shows now.
        """
        (height, width), rows = self._scan.shape, ceil(_STRIP_PX / step) * step
        strips, clear = [], 0
        for top in range(0, height, rows):
            rgb, opaque = self.read(Window(0, top, width, min(rows, height - top)))
            clear += 0 if opaque is None else opaque.size - int(np.count_nonzero(opaque))
            if min(shape := (len(rgb) // step, width // step)):
                strips.append(reduced(rgb[: shape[0] * step, : shape[1] * step], shape))
        return np.concatenate(strips), round(1 - clear / (width * height), 3)

    def _colours(self, window: Window, shape: tuple[int, int]) -> NDArray[np.uint8]:
        if self._is_palette:
            return np.asarray(self._palette.take(self._scan.read(1, window=window, out_shape=shape), axis=0))
        out_shape = len(self._bands), *shape
        values = self._scan.read(self._bands, window=window, out_shape=out_shape, resampling=Resampling.average)
        if (white := self._white) != 255 or values.dtype != np.uint8:
            values = np.rint(np.nan_to_num(values * np.float32(255 / white), nan=255).clip(0, 255)).astype(np.uint8)
        if self._is_negative:
            values = ~values
        if len(values) == len(_CMYK):
            values = [cv2.multiply(~ink, ~values[3], scale=1 / 255) for ink in values[:3]]
        return np.asarray(cv2.merge([values[band % len(values)] for band in range(3)]), np.uint8)

    def _opaque(self, window: Window, shape: tuple[int, int]) -> NDArray[np.bool_] | None:
        if self._alpha:
            return np.asarray(self._scan.read(self._alpha, window=window, out_shape=shape) > 0)
        if MaskFlags.all_valid in self._flags:
            return None
        valid = self._scan.read_masks(self._bands, window=window, out_shape=(len(self._bands), *shape)).any(axis=0)
        if MaskFlags.nodata in self._flags:
            # Pure black or white is often declared as no data, and is also ink or paper. Only a
            # stretch wider than most buildings is a margin.
            gaps = cv2.morphologyEx((~valid).astype(np.uint8), cv2.MORPH_OPEN, np.ones((_MARGIN_PX, _MARGIN_PX)))
            return np.asarray(gaps == 0)
        return np.asarray(valid)

    @property
    def dpi(self) -> float | None:
        """As its tags have it. They are often a default, or left over from before the scan was resampled."""
        tags = self._scan.tags()
        stated = re.search(r"\d+(\.\d*)?", tags.get("TIFFTAG_XRESOLUTION") or tags.get("EXIF_XResolution") or "")
        is_metric = (tags.get("TIFFTAG_RESOLUTIONUNIT") or tags.get("EXIF_ResolutionUnit") or "").startswith("3")
        return float(stated[0]) * (2.54 if is_metric else 1) if stated else None

    @cached_property
    def _palette(self) -> NDArray[np.uint8]:
        table = np.full((np.iinfo(self._scan.dtypes[0]).max + 1, 3), 255, np.uint8)
        for value, colour in self._scan.colormap(1).items():
            table[value] = colour[:3]
        return table

    @cached_property
    def _white(self) -> float:
        """The value of white: the smallest usual range that holds most of the scan, which is paper."""
        if self._scan.dtypes[0] == "uint8":
            return float(2 ** int(self._scan.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8)) - 1)
        sample: Any = self._scan.read(self._bands, out_shape=(len(self._bands), 128, 128), masked=True)
        lit = np.ma.masked_less_equal(np.ma.masked_invalid(sample), 0).compressed()
        paper = np.percentile(lit, 100 if self._is_negative else 70) if len(lit) else 1
        return float(next((2**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if paper <= 1.1 * (2**bits - 1)), paper))
