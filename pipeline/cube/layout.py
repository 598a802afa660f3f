"""The cube's axes and georeferencing, and moving its chunks when the archive grows."""

import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from pyproj import CRS
from zarr.codecs import ZstdCodec

from pipeline.catalogue.sheet import Sheet
from pipeline.cube.store import NO_SHEET, STORED_PX, WHITE, Cube
from pipeline.grid import Grid, Region

_CONVENTIONS = [
    {"name": "proj", "uuid": "f17cb550-5864-4468-aeb7-f3180cfb622f"},
    {"name": "spatial", "uuid": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4"},
]


def lay_out(path: Path, grid: Grid, sheets: Sequence[Sheet], extent: Region) -> None:
    """Make the cube hold these sheets' years and at least this extent, keeping what it has of them."""
    years, extent = sorted({sheet.year for sheet in sheets}), extent.snapped(STORED_PX)
    old = Cube(path) if path.exists() else None
    known = old.sheets if old else []
    ids = {entry["id"] for entry in known}
    listed = known + [
        {"id": s.id, "sheet": s.row.name, "year": s.year, "file": s.file_name} for s in sheets if s.id not in ids
    ]
    if old:
        extent |= old.extent
        if (years, extent, listed) == (old.years, old.extent, known):
            return
    draft, retired = path.with_name(".cube-next"), path.with_name(".cube-old")
    for leftover in (draft, retired):
        shutil.rmtree(leftover, ignore_errors=True)
    _create(draft, grid, years, extent, listed)
    if old:
        # With the cube out of the way first, a crash costs an ingest but never leaves chunks misplaced.
        moves = {str(old.years.index(year)): str(index) for index, year in enumerate(years) if year in old.years}
        down, across = (
            (was - now) // STORED_PX for was, now in ((old.extent.top, extent.top), (old.extent.left, extent.left))
        )
        path.rename(retired)
        for stored in [*retired.glob("pixels/c/*/0/*/*"), *retired.glob("sheet/c/*/*/*")]:
            array, _, year, *band, row, column = stored.relative_to(retired).parts
            if year in moves and column.isdigit():
                target = Path(draft, array, "c", moves[year], *band, str(int(row) + down), str(int(column) + across))
                target.parent.mkdir(parents=True, exist_ok=True)
                stored.rename(target)
    draft.rename(path)
    shutil.rmtree(retired, ignore_errors=True)


def _create(path: Path, grid: Grid, years: list[int], extent: Region, sheets: list[dict[str, Any]]) -> None:
    crs, size = CRS(grid.crs), grid.resolution_m
    west, north = extent.left * size, -extent.top * size
    placed: dict[str, Any] = {
        "grid_mapping": "spatial_ref",
        "coordinates": "spatial_ref",
        "zarr_conventions": _CONVENTIONS,
        "proj:wkt2": crs.to_wkt(),
        "spatial:dimensions": ["y", "x"],
        "spatial:transform": [size, 0, west, 0, -size, north],
    }
    group = zarr.open_group(path, mode="w", attributes={"grid_extent": extent.edges, "sheets": sheets})
    for name, dtype, fill, bands in (("pixels", "uint8", WHITE, (3,)), ("sheet", "uint32", NO_SHEET, ())):
        group.create_array(
            name,
            shape=(len(years), *bands, *extent.shape),
            chunks=(1, *bands, STORED_PX, STORED_PX),
            dtype=dtype,
            fill_value=fill,
            compressors=ZstdCodec(level=1),
            dimension_names=("year", *["band"] * len(bands), "y", "x"),
            attributes=placed,
        )
    axes: dict[str, tuple[Any, dict[str, Any]]] = {
        "year": (np.array(years, np.int32), {}),
        "band": (np.arange(1, 4, dtype=np.int32), {"long_name": "red, green, blue"}),
        "x": (
            west + (np.arange(extent.shape[1]) + 0.5) * size,
            {"standard_name": "projection_x_coordinate", "units": "m"},
        ),
        "y": (
            north - (np.arange(extent.shape[0]) + 0.5) * size,
            {"standard_name": "projection_y_coordinate", "units": "m"},
        ),
    }
    for name, (values, attributes) in axes.items():
        group.create_array(name, data=values, dimension_names=(name,), attributes=attributes)
    with warnings.catch_warnings():
        # CF has no words for some projections, and Zarr 3 has not yet specified the consolidated
        # metadata that xarray looks for. The WKT and the arrays' own metadata are complete.
        warnings.simplefilter("ignore", UserWarning)
        mapping = crs.to_cf() | {"GeoTransform": f"{west} {size} 0 {north} 0 {-size}"}
        group.create_array("spatial_ref", shape=(), dtype="int32", attributes=mapping)
        zarr.consolidate_metadata(path)
