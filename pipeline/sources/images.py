"""Downloaded images: whole GeoTIFFs, and tiles that are put together into one."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from pipeline.files import fingerprint, replacing
from pipeline.sources.downloads import Downloads, safe_name, shown

Rgba = NDArray[np.uint8]  # Rows, columns, bands.


def fetch_geotiff(downloads: Downloads, url: str, sha256: str | None = None) -> Path:
    def check(part: Path) -> None:
        with part.open("rb") as file:
            if sha256 and hashlib.file_digest(file, "sha256").hexdigest() != sha256.lower():
                raise ValueError("its checksum is not the published one")
        try:
            # Naming the driver keeps out formats that refer to other files.
            with _quietly(), rasterio.open(part, driver="GTiff") as scan:
                if not (scan.crs or scan.gcps[1]):
                    raise ValueError("the file is not georeferenced")
                for _, window in scan.block_windows(1):
                    scan.read(window=window)
        except RasterioError:
            raise ValueError("not a whole GeoTIFF") from None

    name = PurePosixPath(unquote(shown(url)))
    # Where the path names the file, the query is a signature, which changes from day to day.
    identity = fingerprint(shown(url) if name.suffix.lower() in (".tif", ".tiff") else url, sha256)
    return downloads.fetch(url, f"{safe_name(name.stem)}_{identity[:10]}.tif", check)


def tile_name(url: str) -> str:
    key = fingerprint(url)
    return f".tiles/{key[:2]}/{key}"


def fetch_tile(downloads: Downloads, url: str) -> Path:
    return downloads.fetch(url, tile_name(url), read_tile)


def read_tile(path: Path, size_xy: tuple[int, int] | None = None) -> Rgba:
    try:
        with Image.open(path, formats=("PNG", "JPEG", "WEBP", "GIF", "TIFF")) as image:
            rgba = image.convert("RGBA")
    except OSError, SyntaxError, Image.DecompressionBombError:
        raise ValueError("not a whole image") from None
    return np.array(rgba.resize(size_xy) if size_xy else rgba)


@contextmanager
def new_scan(path: Path, size_xy: tuple[int, int], **georeferencing: Any) -> Iterator[DatasetWriter]:
    """An RGBA GeoTIFF that is transparent wherever nothing is pasted."""
    layout = {"tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 3, "bigtiff": "if_safer"}
    bands = {"count": 4, "dtype": "uint8", "photometric": "rgb", "alpha": "yes"}
    with (
        _quietly(),
        rasterio.Env(GDAL_CACHEMAX=256 * 2**20),
        replacing(path) as draft,
        rasterio.open(draft, "w+", "GTiff", *size_xy, **layout, **bands, **georeferencing) as scan,
    ):
        yield scan


def paste(scan: DatasetWriter, pixels: Rgba, left: int, top: int) -> None:
    scan.write(pixels.transpose(2, 0, 1), window=Window(left, top, pixels.shape[1], pixels.shape[0]))


def _quietly() -> warnings.catch_warnings:
    return warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)
