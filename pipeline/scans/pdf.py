"""The first page of a PDF as a GeoTIFF, at the resolution of the scan that is in it."""

import ctypes
import threading
from collections import defaultdict
from contextlib import closing
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from pypdfium2 import PdfBitmap, PdfDocument, PdfMatrix, raw
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.windows import Window
from shapely.affinity import affine_transform

from model_core.scale import READER_DPI
from pipeline.scans.geopdf import BadPdf, read_georeferencing

_STRIP_PX = 2048
_INSET_PX = 0.1
_MOST_PIXELS = 2 * 10**9
_SCANNED = 0.25  # The share of the page that images cover, from which it is a scan and no drawing.
_PDFIUM = threading.Lock()  # It must never run in two threads at once.


def render_pdf(pdf: Path, to: Path, with_pixels: bool) -> None:
    """Without its pixels, the GeoTIFF is only a header."""
    placed, unit = read_georeferencing(pdf)
    with _PDFIUM, closing(PdfDocument(pdf)) as document:
        page = document[0]
        zoom = _pixels_a_unit(page) or READER_DPI / 72 * unit
        width, height = (max(round(side * zoom), 1) for side in page.get_size())
        if width * height > _MOST_PIXELS:
            raise BadPdf(f"its page makes {width:,} × {height:,} pixels, and the limit is {_MOST_PIXELS:.0e}")
        layout = {"count": 3, "dtype": "uint8", "tiled": True, "sparse_ok": True, "compress": "zstd", "zstd_level": 1}
        with rasterio.open(to, "w", "GTiff", width, height, bigtiff="if_safer", **layout) as scan:
            if placed:
                to_pixels = ~_to_page(page, width, height)
                points = [GroundControlPoint(*(to_pixels @ (x, y))[::-1], *ground) for x, y, *ground in placed.points]
                scan.gcps = points, CRS.from_user_input(placed.crs) if placed.crs else CRS()
                if placed.neatline:
                    scan.update_tags(NEATLINE=affine_transform(placed.neatline, placed.transform.to_shapely()).wkt)
            _keep_sharp(page)
            for top in range(0, height if with_pixels else 0, _STRIP_PX):
                strip = _strip(page, width, height, top)
                scan.write(strip.transpose(2, 0, 1), window=Window(0, top, width, len(strip)))


def _pixels_a_unit(page: Any) -> float | None:
    """Of the images that cover most of the page. A scan is often stored in many tiles."""
    covered: dict[float, list[tuple[float, int]]] = defaultdict(list)
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        area, holder = 1.0, image
        while holder:
            matrix = holder.get_matrix()
            area, holder = area * abs(matrix.a * matrix.d - matrix.b * matrix.c), holder.container
        if area and (pixels := int(np.prod(image.get_px_size()))):
            covered[round(np.log2(pixels / area), 1)].append((area, pixels))
    enough = _SCANNED * np.prod(page.get_size())
    totals = (np.sum(images, axis=0) for images in covered.values())
    return max((sqrt(pixels / area) for area, pixels in totals if area > enough), default=None)


def _keep_sharp(page: Any) -> None:
    """PDFium rounds an image's edges outwards. The least error would stretch it by a pixel, which blurs all of it."""
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        x, y = (_INSET_PX / max(side, 1) for side in image.get_px_size())
        image.set_matrix(PdfMatrix(1 - 2 * x, 0, 0, 1 - 2 * y, x, y).multiply(image.get_matrix()))


def _to_page(page: Any, width: int, height: int) -> Affine:
    """From pixels, with the page's crop and turn."""

    def place(column: int, row: int) -> np.ndarray:
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDF_DeviceToPage(page, 0, 0, width, height, 0, column, row, x, y)
        return np.array([x.value, y.value])

    corner = place(0, 0)
    return Affine(*np.c_[(place(width, 0) - corner) / width, (place(0, height) - corner) / height, corner].ravel())


def _strip(page: Any, width: int, height: int, top: int) -> np.ndarray:
    rows = min(_STRIP_PX, height - top)
    with closing(PdfBitmap.new_native(width, rows, raw.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, rows)
        raw.FPDF_RenderPageBitmap(bitmap, page, 0, -top, width, height, 0, 0)
        return np.array(bitmap.to_numpy()[..., ::-1])
