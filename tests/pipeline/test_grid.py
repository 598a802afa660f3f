import numpy as np
import pytest
from affine import Affine

from pipeline.catalogue.default_grid import default_grid
from pipeline.catalogue.rows import Row
from pipeline.catalogue.sheet import Sheet
from pipeline.grid import LON_LAT, Grid, Region, box_on_ground, transformer
from pipeline.scans.placement import Placement


def test_cells_cover_a_region_exactly_once_wherever_it_lies():
    rng = np.random.default_rng(0)
    for _ in range(200):
        (left, top), (width, height), size = rng.integers(-500, 500, 2), rng.integers(1, 200, 2), rng.integers(7, 90)
        region = Region(left, top, left + width, top + height)
        covered = np.zeros(region.shape, int)
        for cell in region.cells(size):
            assert cell & region and cell.left % size == cell.top % size == 0
            covered[(cell & region).within(region)] += 1
        assert (covered == 1).all()


def test_a_region_survives_the_trip_to_the_ground():
    grid, region = Grid("EPSG:2056", 1.25), Region(2_080_000, -960_010, 2_080_100, -960_000)
    assert grid.outline_of(region).bounds == (2_600_000, 1_200_000, 2_600_125, 1_200_012.5)
    assert grid.region_of(grid.outline_of(region)) == region


@pytest.mark.parametrize(
    ("crs", "west", "north", "pixel", "chosen", "metres"),
    [
        ("EPSG:2056", 2_600_000, 1_200_000, 1.25, "EPSG:2056", 1.25),
        ("EPSG:3857", 830_000, 5_930_000, 2, "EPSG:32632", 1.366),  # In metres, but not true to scale.
        ("EPSG:2227", 6_000_000, 2_100_000, 10, "EPSG:32610", 3.047),  # In feet.
        ("EPSG:4326", 151.2, -33.8, 1e-5, "EPSG:32756", 1.013),
    ],
)
def test_the_default_grid_is_in_true_metres(crs, west, north, pixel, chosen, metres):
    row = Row(location="a.tif", name="a", year=1900, year_from=1900)
    placement = Placement(crs=crs, transform=Affine(pixel, 0, west, 0, -pixel, north), size_xy=(500, 500))
    sheet = Sheet(row=row, placement=placement, stamp=None)
    grid = default_grid([sheet], None, None)
    assert (grid.crs, grid.resolution_m) == (chosen, pytest.approx(metres, abs=0.003))


@pytest.mark.parametrize("lon", [179.9999, -179.9999])
def test_a_point_is_found_on_either_side_of_the_180th_meridian(lon):
    x, y = transformer(LON_LAT, "EPSG:3460").transform(lon, -16.8)
    place = box_on_ground((lon, -16.8, lon, -16.8), np.array([x - 900, y - 900, x + 900, y + 900]), "EPSG:3460")
    assert place.coords[0] == pytest.approx((x, y))
