"""Run the USGS sheets of San Francisco over the Presidio, and check Baker Beach's housing.

    python -m benchmarks.presidio CATALOGUE OUT [--picture FILE]

No house stands at Baker Beach in 1947 or 1950, and about a hundred do in 1973 (model-labelled).
"""

import argparse
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.command import run
from pipeline.cube.store import Cube
from pipeline.grid import LON_LAT, Grid, reprojected
from pipeline.run.folder import RunFolder
from pipeline.tables.query import query

PRESIDIO = -122.485, 37.787, -122.447, 37.808
BAKER_BEACH = -122.48105, 37.7907, -122.47605, 37.7948
_PICTURED = -122.4835, 37.7893, -122.4715, 37.7988
_KINDS = {"standing by 1950": "#4a5568", "built 1950 to 1973": "#e8590c"}


def draw(out: Path, picture: Path) -> None:
    stored = RunFolder(out).existing()
    grid, cube = Grid(stored["crs"], stored["resolution_m"]), Cube(out / "cube.zarr")
    region = grid.region_of(reprojected(shapely.box(*_PICTURED), LON_LAT, grid.crs))
    west, south, east, north = grid.outline_of(region).bounds
    figure = Figure(figsize=(12, 4.3), layout="constrained")
    panels = figure.subplots(1, 3)
    for axes, year, title in zip(panels, (1950, 1973, 1973), ("1950", "1973", "Buildings of 1973, dated"), strict=True):
        fade = 0.25 if axes is panels[2] else 1
        axes.imshow(
            cube.read(year, region).pixels, extent=(west, east, south, north), interpolation="lanczos", alpha=fade
        )
        axes.set(title=title, xlim=(west, east), ylim=(south, north), xticks=[], yticks=[])
    dated = query(out, standing_in=1973).drop(columns="geometry")
    seen = gpd.read_parquet(out / "observations", filters=[("year", "=", 1973)]).merge(dated, on="building_id")
    seen.plot(ax=panels[2], color=np.where(seen["first_seen"] < 1973, *_KINDS.values()))
    panels[2].set(xlabel="", ylabel="")
    panels[2].legend(handles=[Patch(color=colour, label=kind) for kind, colour in _KINDS.items()], loc="upper left")
    figure.savefig(picture, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    cost = run(arguments.catalogue, arguments.out, "--bbox", *map(str, PRESIDIO))
    print(f"{len(query(arguments.out))} buildings in {cost.seconds:.0f} s, worker {cost.worker_bytes / 1e9:.2f} GB")
    print(query(arguments.out, bbox=BAKER_BEACH).value_counts(["built_after", "first_seen"], dropna=False))
    if arguments.picture:
        draw(arguments.out, arguments.picture)


if __name__ == "__main__":
    main()
