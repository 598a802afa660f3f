"""A synthetic country with bridges: an old engraved edition, a modern coloured one, and faulty vectors of today.

Roads also cross water by fords and culverts, which have no symbol. A fifth of today's bridges are newer than the old
edition, and a tenth of its bridges have gone. The vectors are off by a smooth field and by a jitter of their own.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from affine import Affine
from numpy.random import Generator
from rasterio.features import rasterize

from model_core.synthetic.curves import heading, noise, wander
from model_core.synthetic.lettering import draw_lettering
from model_core.synthetic.press import Plate, print_and_scan, rings
from model_core.synthetic.style import Style, random_style
from model_core.synthetic.symbols import draw_ground
from model_core.synthetic.town import Feature, Town, make_town
from pipeline.synthetic_archive import CRS, PIXEL_M, SCALE, TRANSFORM, write_scan

OLD, MODERN = 1900, 2020
BUFFER_M = 10
_FIELD_PX, _JITTER_PX = 3, 3.5  # Standard deviations along each axis.
_APART_PX = 45


@dataclass(frozen=True, eq=False)
class Bridge:
    ends: np.ndarray
    half_width: float
    years: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Country:
    images: dict[int, np.ndarray]
    bridges: list[Bridge]
    vectors: list[shapely.LineString]  # In pixels.

    def mask(self, year: int) -> np.ndarray:
        """The true bridges, buffered as the vectors are."""
        shapes = [shapely.LineString(b.ends).buffer(BUFFER_M / PIXEL_M) for b in self.bridges if year in b.years]
        return rasterize(shapes, self.images[year].shape[:2], dtype="uint8")

    def write(self, folder: Path, old: Country | None = None) -> tuple[Path, Path]:
        """The catalogue and the vectors. With `old`, the old edition is that one's, and lies far to the east."""
        folder.mkdir(parents=True, exist_ok=True)
        write_scan(folder / f"{MODERN}.tif", self.images[MODERN])
        write_scan(
            folder / f"{OLD}.tif", (old or self).images[OLD], TRANSFORM @ Affine.translation(20480 * bool(old), 0)
        )
        (folder / "maps.csv").write_text("path,year,scale\n" + "".join(f"{y}.tif,{y},{SCALE}\n" for y in self.images))
        gpd.GeoSeries(self.vectors, crs=CRS).affine_transform(TRANSFORM.to_shapely()).to_file(folder / "bridges.gpkg")
        return folder / "maps.csv", folder / "bridges.gpkg"


def make_country(seed: int, side: int) -> Country:
    rng = np.random.default_rng(seed)
    town = make_town(rng, side, side, editions=2, buildings=side**2 // 9000)
    for _ in range(town.count(rng, 1.2)):
        town.lines.append(Feature("stream", wander(rng, town.anywhere(rng), rng.uniform(0, 6.3), 600, 0.1)))
    bridges = _bridges(rng, town)
    images = {year: _printed(rng, town, bridges, year) for year in (OLD, MODERN)}
    field = np.dstack([noise(rng, (side, side), 500) for _ in "xy"]) * _FIELD_PX
    vectors = [
        shapely.LineString(
            b.ends + field[*b.ends[0, ::-1].astype(int).clip(0, side - 1)] + rng.normal(0, _JITTER_PX, 2)
        )
        for b in bridges
        if MODERN in b.years
    ]
    return Country(images, bridges, vectors)


def _bridges(rng: Generator, town: Town) -> list[Bridge]:
    waters = [line for line in town.lines if line.kind in ("stream", "river")]
    index, bridges, taken = shapely.STRtree([shapely.LineString(water.curve) for water in waters]), [], []
    for road in (line for line in town.lines if line.kind in ("highway", "road", "track")):
        line = shapely.LineString(road.curve)
        for number in index.query(line, "intersects"):
            for at in shapely.get_coordinates(line & index.geometries[number]):
                if (
                    (at < 20).any()
                    or (at > town.width - 20).any()
                    or any(np.hypot(*(at - t)) < _APART_PX for t in taken)
                ):
                    continue
                taken.append(at)
                along, reach = line.project(shapely.Point(at)), waters[number].half_width + rng.uniform(6, 10)
                ends = shapely.get_coordinates(line.interpolate([max(along - reach, 0), along + reach]))
                years = [(), (OLD, MODERN), (MODERN,), (OLD,)][rng.choice(4, p=[0.25, 0.55, 0.14, 0.06])]
                if np.hypot(*(ends[1] - ends[0])) > reach:
                    bridges.append(Bridge(ends, road.half_width, years))
    return bridges


def _style(year: int) -> Style:
    """The same in every country."""
    style = random_style(np.random.default_rng(year), "engraved" if year == OLD else "lithographed")
    style = replace(style, cased_roads=True, scan_pixel=1, grey=False, odd_share=0)
    if year == MODERN:
        return replace(style, paper=(253, 253, 253), tinted=True, wear=0, grain=1, pen=1.5, jpeg_quality=None)
    inks = style.inks | {"black": (60, 45, 35), "blue": (85, 95, 110), "brown": (140, 105, 75)}
    return replace(style, paper=(225, 208, 170), inks=inks, tinted=False, wear=0.7, grain=6, pen=1.7)


def _printed(rng: Generator, town: Town, bridges: list[Bridge], year: int) -> np.ndarray:
    style, number = _style(year), int(year == MODERN)
    plates, built = {ink: Plate(town.width, town.height) for ink in style.inks}, Plate(town.width, town.height)
    draw_ground(rng, plates, town, style, edition=1)
    for outline in filter(None, (building.outlines[number] for building in town.buildings)):
        for plate in (built, plates["red" if number else "black"]):
            plate.fill(rings(outline))
    draw_lettering(rng, plates, town, style, built.pixels)
    for bridge in (bridge for bridge in bridges if year in bridge.years):
        (start, end), (dx, dy) = bridge.ends, bridge.ends[1] - bridge.ends[0]
        along, across = heading(angle := np.arctan2(dy, dx)), heading(angle + np.pi / 2)
        for water in ("blue", "water"):
            plates[water].bars([bridge.ends], 2 * bridge.half_width, ink=0)
        for side in (across, -across):
            edge = side * (bridge.half_width + 1.5 + number)
            if number:  # Heavy parapets, with short square ends.
                plates["black"].bars([np.array([start, end]) + edge], 3.2)
                plates["black"].stroke([np.array([at + edge, at + edge + 4 * side]) for at in (start, end)], 2)
            else:  # Thin ones, with splayed wings.
                wings = start + edge + 4 * (side - along), start + edge, end + edge, end + edge + 4 * (side + along)
                plates["black"].stroke([np.array(wings)], 2.2)
    return print_and_scan(rng, plates, style)
