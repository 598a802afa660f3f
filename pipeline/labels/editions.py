"""The aligned editions as GeoTIFFs, which any GIS opens. Labels drawn on these fit the cube exactly."""

from collections.abc import Iterator
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from rasterio.windows import Window

from pipeline.cube.ingest import BLOCK_PX
from pipeline.cube.store import NO_SHEET
from pipeline.errors import BadSettings
from pipeline.files import replacing
from pipeline.grid import LonLatBox, Region, box_on_ground, checked_box
from pipeline.labels.vectors import AREAS
from pipeline.run.folder import RunFolder
from pipeline.run.stored_cube import StoredCube
from pipeline.storage.location import Address

MAX_PIXELS = 4e9
_PROFILE = {
    "driver": "GTiff",
    "count": 4,
    "dtype": "uint8",
    "tiled": True,
    "compress": "deflate",
    "bigtiff": "if_safer",
}


def write_editions(out: Address, to: Path, bbox: LonLatBox | None = None) -> Iterator[Path]:
    """Yield each file as it is written: `YEAR.tif`, and an empty `labels.gpkg` to draw in."""
    run = StoredCube(RunFolder(out))
    if to.is_file() or any(to.glob("[!.]*")):
        raise BadSettings(f"{to}: already holds something. Give a new or empty folder as --to.")
    asked = (
        run.mapped() if bbox is None else box_on_ground(checked_box(bbox), np.array(run.mapped().bounds), run.grid.crs)
    )
    grounds = {year: ground for year in run.cube.years if (ground := run.mapped(year) & asked).area}
    regions = {year: run.grid.region_of(ground) for year, ground in grounds.items()}
    if not regions:
        raise BadSettings(f"--bbox: the box lies outside every sheet of {out}. Give a box within them.")
    if sum(np.prod(region.shape, dtype=float) for region in regions.values()) > MAX_PIXELS:
        raise BadSettings(f"{out}: its editions come to over {MAX_PIXELS:.0e} pixels. Pick some ground with --bbox.")
    try:
        to.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadSettings(f"{to}: cannot be written ({error.strerror}). Give another --to.") from error
    for year, region in regions.items():
        with replacing(to / f"{year}.tif") as draft:
            _write_edition(run, year, region, draft)
        yield to / f"{year}.tif"
    for layer, fields in ((AREAS, ["year"]), ("labels", ["year", "building_id"])):
        empty = gpd.GeoDataFrame(pd.DataFrame(columns=fields, dtype="int64"), geometry=[], crs=run.grid.crs)
        empty.to_file(to / "labels.gpkg", layer=layer, geometry_type="MultiPolygon")
    yield to / "labels.gpkg"


def _write_edition(run: StoredCube, year: int, region: Region, path: Path) -> None:
    placed = {"crs": run.grid.crs, "transform": run.grid.transform_of(region), "photometric": "RGB", "alpha": "YES"}
    with rasterio.open(path, "w", height=region.shape[0], width=region.shape[1], **placed, **_PROFILE) as file:
        # Blocks of the file, not of the cube, so that no compressed tile is written twice.
        for block in Region(0, 0, *region.shape[::-1]).cells(BLOCK_PX):
            part = block.moved(region.left, region.top) & region
            layer = run.cube.read(year, part)
            bands = np.dstack([layer.pixels, (layer.sheets != NO_SHEET) * np.uint8(255)])
            file.write(bands.transpose(2, 0, 1), window=Window.from_slices(*part.within(region)))
