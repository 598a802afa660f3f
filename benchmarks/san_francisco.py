"""Run the USGS sheets of San Francisco, and check alignment and seven boxes.

    python -m benchmarks.san_francisco CATALOGUE OUT [--picture FILE]

The boxes and the junctions are model-labelled. The junctions were read off enlarged scans before any
of these sheets was aligned.
"""

import argparse
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.command import run
from benchmarks.rig.usgs import NAD27
from pipeline.cube.store import Cube
from pipeline.grid import LON_LAT, Grid, reprojected, transformer
from pipeline.run.folder import RunFolder
from pipeline.run.job import check_job
from pipeline.run.placing import Placing
from pipeline.run.settings import Settings
from pipeline.stitch.dating import YEARS
from pipeline.tables.query import query

_AREA = -122.5, 37.787, -122.447, 37.8749  # The Presidio, the Marin headlands, Sausalito and Belvedere.
_BOXES = {
    "Baker Beach housing, new in 1973, tint in 1993": (-122.4800, 37.7908, -122.4750, 37.7949),
    "Washington Boulevard housing, new in 1973": (-122.4680, 37.7948, -122.4630, 37.7970),
    "Purple housing, new in 1973, tint in 1993": (-122.4805, 37.7895, -122.4789, 37.7912),
    "Fort Baker block, mostly gone in 1993": (-122.4772, 37.8338, -122.4740, 37.8357),
    "Fort Scott parade ground, unchanged": (-122.4752, 37.7994, -122.4718, 37.8038),
    "Fort Baker parade ground, unchanged": (-122.4806, 37.8358, -122.4762, 37.8381),
    "Main Post barracks, tint in 1993": (-122.4600, 37.7995, -122.4572, 37.8022),
}
_1895_FROM_1899_PX = -23.5, 129  # One plate; this is how far apart its corners lie on the two scans.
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


def check_junctions(catalogue: Path, out: Path) -> None:
    job = check_job(catalogue, out, Settings())
    placed = {sheet.year: own for sheet, own in Placing(job).placed().items()}
    junctions = pd.read_csv(Path(__file__).with_name("junctions.csv"))

    def places(year: int) -> np.ndarray:
        read = max(year, 1899)
        pixels = junctions[[f"x_{read}", f"y_{read}"]].to_numpy() + np.multiply(_1895_FROM_1899_PX, year != read)
        sheet = placed[year].sheet
        drawn = transformer(sheet.crs, job.grid.crs).transform(*sheet.placement.to_ground(pixels).T)
        return placed[year].shift.undone(np.stack(drawn, axis=-1))

    for year in (1895, 1899, 1915):
        off = np.linalg.norm(places(year) - places(1950), axis=1) / placed[year].sheet.pixel_m(job.grid.crs)
        moved = placed[year].shift.typical_m
        print(f"{year}: moved {moved:.0f} m; junctions off by {np.median(off):.1f} px, at most {off.max():.1f}")


def check_boxes(buildings: gpd.GeoDataFrame) -> None:
    for name, box in _BOXES.items():
        own = buildings[buildings.centroid.within(reprojected(shapely.box(*box), NAD27, buildings.crs.srs))]
        print(f"\n{name}\n{own.value_counts(YEARS, dropna=False).to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    cost, buildings = run(arguments.catalogue, arguments.out, "--bbox", *map(str, _AREA)), query(arguments.out)
    print(f"{len(buildings)} buildings in {cost.seconds:.0f} s, worker {cost.worker_bytes / 1e9:.2f} GB")
    check_junctions(arguments.catalogue, arguments.out)
    check_boxes(buildings)
    if arguments.picture:
        draw(arguments.out, arguments.picture)


if __name__ == "__main__":
    main()
