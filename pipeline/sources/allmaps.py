"""IIIF scans, placed on the ground by their Georeference Annotations."""

import json
from math import ceil, floor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.warp import Resampling, reproject

from pipeline.errors import BadCatalogue
from pipeline.files import fingerprint
from pipeline.grid import Region
from pipeline.sources.annotations import Annotation, annotated_years, annotations_in, parse_annotation
from pipeline.sources.downloads import DownloadFailed, Downloads, is_url, progress, safe_name, shown
from pipeline.sources.iiif import Image, open_image, read_piece
from pipeline.sources.images import new_scan, paste
from pipeline.sources.listing import Entry, Listing, check_sheet_count
from pipeline.sources.mosaics import MAX_TILES
from pipeline.sources.outlines import largest_part
from pipeline.sources.transformations import Points, Transformation
from pipeline.sources.years import split_year
from pipeline.years import Years

_LATTICE = 24  # Points along each side, by which a bent transformation is handed to GDAL.
_STRAIGHT_PX = 0.05
_MAX_GROWTH = 8  # Of the pixel count by warping. Turning a square sheet by 45° doubles it.


def list_allmaps(sources: list[str], downloads: Downloads, *, year: int | None, scale: float | None) -> Listing:
    found = [
        (f"{shown(source) if is_url(source) else source}, map {number}", own_year or year, annotation)
        for own_year, source in map(split_year, sources)
        for number, annotation in enumerate(_read(source, downloads), 1)
    ]
    check_sheet_count(len(found), "Give fewer annotations.")
    listing, maps, undated, unusable = Listing(), [], [], 0
    for name, given, raw in found:
        try:
            annotation = parse_annotation(raw, downloads)
        except (ValueError, DownloadFailed) as error:
            listing.failures.append(f"{name}: {str(error).rstrip('.')}.")
            unusable += isinstance(error, ValueError)
            continue
        try:
            if years := Years(given, given) if given else annotated_years(raw, downloads):
                maps.append((name, annotation, years))
            else:
                undated.append(name)
        except ValueError as error:
            undated.append(f"{name} ({error})")
        except DownloadFailed as error:
            listing.failures.append(f"{name}: its year is unknown without --year, as its manifest failed: {error}")
    if undated:
        raise BadCatalogue(f"No clear year for {'; '.join(undated)}. Give --year, or write a source as YEAR=SOURCE.")
    if unusable == len(found):
        raise BadCatalogue(f"{' '.join(listing.failures)} Finish georeferencing it in the Allmaps Editor.")
    entries: dict[Path | str, Entry] = {}
    with progress(len(maps), "maps") as bar:
        for name, annotation, years in maps:
            try:
                entry = _entry(annotation, years, scale, downloads)
                if entries.setdefault(entry.scan, entry).years != years:
                    raise ValueError("it was given before, with another year")
            except (ValueError, DownloadFailed) as error:
                listing.failures.append(f"{name}: {str(error).rstrip('.')}.")
            bar.update()
    listing.entries += entries.values()
    return listing


def _read(source: str, downloads: Downloads) -> list[dict[str, Any]]:
    name = shown(source) if "://" in source else source
    try:
        annotations = annotations_in(
            json.loads(downloads.read(source) if is_url(source) else Path(source).read_bytes())
        )
    except OSError as error:
        raise BadCatalogue(
            f"{name}: cannot be read ({error.strerror}). Give an annotation's file or address."
        ) from None
    except ValueError, RecursionError:
        annotations = []
    if not annotations:
        raise BadCatalogue(f"{name}: holds no Georeference Annotation. Give the JSON that Allmaps exports.")
    return annotations


def _entry(annotation: Annotation, years: Years, scale: float | None, downloads: Downloads) -> Entry:
    image = open_image(annotation.service, downloads)
    whole = Region(0, 0, *image.size_xy)
    zoom = np.divide(image.size_xy, annotation.size_xy or image.full.shape[::-1])
    mask = shapely.box(*whole.edges)
    if annotation.mask:
        mask = largest_part(mask & shapely.transform(annotation.mask, lambda points: points * zoom))
    if mask.area < 1:
        raise ValueError("its mask lies outside the image")
    cut = Region(*map(floor, mask.bounds[:2]), *map(ceil, mask.bounds[2:]))
    if cut.shape[0] * cut.shape[1] > MAX_TILES * image.tile_xy[0] * image.tile_xy[1]:
        raise ValueError(f"it has more than {MAX_TILES:,} tiles")
    corner, size = np.array(cut.edges[:2]), (cut.shape[1], cut.shape[0])

    def to_ground(pixels: Points) -> Points:
        return annotation.to_ground((pixels + corner) / zoom)

    lattice = np.stack(np.meshgrid(*(np.linspace(0, side, _LATTICE) for side in size)), axis=-1).reshape(-1, 2)
    terms, ground = np.column_stack([lattice, np.ones(len(lattice))]), to_ground(lattice)
    weights = np.linalg.lstsq(terms, ground)[0]
    affine = Affine(*weights.T.ravel())
    pixel = abs(affine.determinant) ** 0.5
    outline = shapely.transform(mask, lambda points: points - corner)
    neatline = largest_part(shapely.transform(outline.segmentize(max(size) / 64), to_ground).simplify(pixel / 4))
    name = safe_name(shown(annotation.service).rstrip("/").rpartition("/")[2])
    key = fingerprint(annotation.service, image.size_xy, mask.wkt, annotation.crs, ground.round(6).tolist())
    path = downloads.folder / f"{name}_{key[:10]}.tif"
    if not path.exists():
        if np.abs(terms @ weights - ground).max() < _STRAIGHT_PX * pixel:
            _assemble(path, image, cut, downloads, crs=annotation.crs, transform=affine)
        else:
            # A spline bends most at its own control points, so they join the lattice.
            own = annotation.control_pixels * zoom - corner
            apart = np.linalg.norm(lattice[:, None] - own, axis=-1).min(axis=1) > 2
            points = np.unique(np.vstack([own, lattice[apart]]), axis=0)
            _warp(path, image, cut, downloads, annotation.crs, points, to_ground, neatline.bounds, pixel)
    return Entry(
        scan=path,
        years=years,
        sheet=f"{annotation.label[:60]} {key[:4]}" if annotation.label else f"{name} {key[:4]}",
        scale=scale,
        neatline=neatline,
        source=shown(annotation.service),
    )


def _assemble(path: Path, image: Image, cut: Region, downloads: Downloads, **georeferencing: Any) -> None:
    with new_scan(path, (cut.shape[1], cut.shape[0]), **georeferencing) as scan:
        for tile, url in image.tiles(cut):
            part = tile & cut
            paste(scan, read_piece(url, tile, downloads)[part.within(tile)], part.left - cut.left, part.top - cut.top)


def _warp(
    path: Path,
    image: Image,
    cut: Region,
    downloads: Downloads,
    crs: str,
    points: Points,
    to_ground: Transformation,
    bounds: tuple[float, ...],
    pixel: float,
) -> None:
    west, south, east, north = bounds
    if not (east - west) * (north - south) / pixel**2 <= _MAX_GROWTH * cut.shape[0] * cut.shape[1]:
        raise ValueError("its transformation tears the map apart, so a control point must be wrong")
    size = ceil((east - west) / pixel), ceil((north - south) / pixel)
    gcps = [GroundControlPoint(y, x, *place) for (x, y), place in zip(points, to_ground(points), strict=True)]
    with TemporaryDirectory(prefix=".", dir=downloads.folder) as scratch:
        _assemble(flat := Path(scratch, "flat.tif"), image, cut, downloads, crs=crs, gcps=gcps)
        transform = Affine(pixel, 0, west, 0, -pixel, north)
        with rasterio.open(flat) as source, new_scan(path, size, crs=crs, transform=transform) as scan:
            bands = rasterio.band(source, (1, 2, 3)), rasterio.band(scan, (1, 2, 3))
            reproject(*bands, src_alpha=4, dst_alpha=4, resampling=Resampling.cubic, SRC_METHOD="GCP_TPS")
