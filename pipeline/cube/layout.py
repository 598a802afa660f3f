"""The cube's axes and georeferencing, and moving its chunks when the archive grows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import zarr
from pyproj import CRS
from zarr.codecs import ZstdCodec
from zarr.storage import MemoryStore

from pipeline.catalogue.sheet import Sheet
from pipeline.cube.store import ARRAYS, NO_SHEET, REDUCTION, STORED_PX, WHITE, Cube, level_path
from pipeline.grid import Grid, Region
from pipeline.run.folder import CUBE_JOURNAL
from pipeline.storage.location import Location
from pipeline.storage.whole import not_whole, whole_json

_CONVENTIONS = [
    {"name": "proj", "uuid": "f17cb550-5864-4468-aeb7-f3180cfb622f"},
    {"name": "spatial", "uuid": "689b58e2-cf7b-45e0-9fff-9cfc0883d6b4"},
]
# Zarr's two ways to name a chunk. A move goes from one to the other, so it never overwrites a chunk
# that is still to move, and after a crash what is left under the old names is what is left to do.
_KEY_PREFIXES = {"default": "c/", "v2": ""}


@dataclass(frozen=True)
class _Layout:
    years: list[int]
    edges: list[int]
    levels: list[int]
    keys: str

    def extent(self, level: int) -> Region:
        return Region(*self.edges).reduced(level).snapped(STORED_PX)


def levels_for(extent: Region) -> list[int]:
    """By how much each overview is reduced. The last is about a stored chunk across."""
    levels = [REDUCTION]
    while max(extent.shape) > 2 * STORED_PX * levels[-1]:
        levels.append(levels[-1] * REDUCTION)
    return levels


def lay_out(
    path: Location, grid: Grid, sheets: Sequence[Sheet], years: list[int], extent: Region, check: Callable[[], None]
) -> None:
    """Make the cube hold these years and at least this extent, keeping what it has of them."""
    extent, old, known = extent.snapped(STORED_PX), None, []
    if (path / "zarr.json").exists():
        cube = Cube(path)
        old, known = _Layout(cube.years, list(cube.extent.edges), cube.levels, cube.key_encoding), cube.sheets
        extent |= cube.extent
    ids = {entry["id"] for entry in known}
    listed = known + [
        {"id": s.id, "sheet": s.row.name, "year": s.year, "file": s.file_name} for s in sheets if s.id not in ids
    ]
    new = _Layout(years, list(extent.edges), levels_for(extent), old.keys if old else "default")
    if (new, listed) == (old, known):
        return
    if old and (new.edges[:2] != old.edges[:2] or any(was != now for was, now in _year_moves(old, new).items())):
        new = replace(new, keys=next(keys for keys in _KEY_PREFIXES if keys != old.keys))
    (path / CUBE_JOURNAL).write_json({"old": asdict(old or new), "new": asdict(new), "sheets": listed})
    finish_layout(path, grid, check)


def finish_layout(path: Location, grid: Grid, check: Callable[[], None]) -> None:
    """Do what is left of the change that the journal names, if there is one. `check` raises if the run must stop."""
    if (journal := (path / CUBE_JOURNAL).read_json(None)) is None:
        return
    old, new = _Layout(**journal["old"]), _Layout(**journal["new"])
    if old.keys != new.keys:
        arrays = [(path / f"{level_path(level)}{name}", level) for level in (1, *old.levels) for name in ARRAYS]
        for described in (path, *(array for array, _ in arrays)):  # Nobody may open a cube that is half moved.
            (described / "zarr.json").remove()
        for array, level in arrays:
            path.each(partial(_move, array, old, new, level, check), list(array.walk()))
    *inner, root = sorted(_described(grid, new, journal["sheets"]).items(), key=lambda file: file[0] == "zarr.json")
    for files in (inner, [root]):
        check()
        path.each(lambda file: (path / file[0]).write(file[1].to_bytes()), files)
    (path / CUBE_JOURNAL).remove()


def damaged_layout(path: Location) -> Location | None:
    """The first file, of all but the pixels, that is missing or cut short."""
    if not (nodes := whole_json(path / "zarr.json").get("consolidated_metadata", {}).get("metadata")):
        return path / "zarr.json"
    if files := not_whole(path, [path / node / "zarr.json" for node in nodes]):
        return files[0]
    for axis in (path / node for node, described in nodes.items() if len(described.get("shape", ())) == 1):
        try:
            with axis.explained():
                if not zarr.open_array(axis.zarr_store(False), mode="r")[:].any():  # type: ignore[union-attr]
                    return axis
        except RuntimeError, ValueError:
            return axis
    return None


def _year_moves(old: _Layout, new: _Layout) -> dict[int, int]:
    return {index: new.years.index(year) for index, year in enumerate(old.years) if year in new.years}


def _move(array: Location, old: _Layout, new: _Layout, level: int, check: Callable[[], None], key: str) -> None:
    check()
    parts = key.removeprefix(prefix := _KEY_PREFIXES[old.keys]).split("/")
    if not key.startswith(prefix) or not all(map(str.isdigit, parts)):
        return None
    index, *band, row, column = map(int, parts)
    if (year := old.years[index]) not in new.years:
        return (array / key).remove()
    was, now = old.extent(level), new.extent(level)
    row, column = row + (was.top - now.top) // STORED_PX, column + (was.left - now.left) // STORED_PX
    place = "/".join(map(str, (new.years.index(year), *band, row, column)))
    return (array / key).move(array / (_KEY_PREFIXES[new.keys] + place))


def _described(grid: Grid, layout: _Layout, sheets: list[dict[str, Any]]) -> dict[str, Any]:
    """Every file of the cube but its pixels."""
    files: dict[str, Any] = {}
    root = zarr.create_group(store := MemoryStore(files), attributes={"sheets": sheets, "overviews": layout.levels})
    with warnings.catch_warnings():
        # CF has no words for some projections, and Zarr 3 has not yet specified the consolidated
        # metadata that xarray looks for. The WKT and the arrays' own metadata are complete.
        warnings.simplefilter("ignore", UserWarning)
        for level in (1, *layout.levels):
            group = root if level == 1 else root.create_group(level_path(level))
            _create(group, CRS(grid.crs), grid.resolution_m * level, layout, layout.extent(level))
        zarr.consolidate_metadata(store)
    return files


def _create(group: zarr.Group, crs: CRS, size: float, layout: _Layout, extent: Region) -> None:
    west, north = extent.left * size, -extent.top * size
    placed: dict[str, Any] = {
        "grid_mapping": "spatial_ref",
        "coordinates": "spatial_ref",
        "zarr_conventions": _CONVENTIONS,
        "proj:wkt2": crs.to_wkt(),
        "spatial:dimensions": ["y", "x"],
        "spatial:transform": [size, 0, west, 0, -size, north],
    }
    group.attrs["grid_extent"] = extent.edges
    keys: Any = {"name": layout.keys, "separator": "/"}
    for name, dtype, fill, bands in (("pixels", "uint8", WHITE, (3,)), ("sheet", "uint32", NO_SHEET, ())):
        group.create_array(
            name,
            shape=(len(layout.years), *bands, *extent.shape),
            chunks=(1, *bands, STORED_PX, STORED_PX),
            chunk_key_encoding=keys,
            dtype=dtype,
            fill_value=fill,
            compressors=ZstdCodec(level=1, checksum=True),
            dimension_names=("year", *["band"] * len(bands), "y", "x"),
            attributes=placed,
        )
    axes: dict[str, tuple[Any, dict[str, Any]]] = {
        "year": (np.array(layout.years, np.int32), {}),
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
        group.create_array(name, data=values, chunks=values.shape, dimension_names=(name,), attributes=attributes)
    mapping = crs.to_cf() | {"GeoTransform": f"{west} {size} 0 {north} 0 {-size}"}
    group.create_array("spatial_ref", shape=(), dtype="int32", attributes=mapping)
