"""The steps after the reader's network, on maps and instances that are made by hand."""

import numpy as np
import pytest

from model_core.footprint import Footprint
from model_core.reading.ground import Ground
from model_core.reading.instances import Instance, instances
from model_core.reading.maps import SheetMaps
from model_core.scale import rounded_zoom


def maps_of(built, gap=(), score=4.0):
    building, gaps = np.full((64, 64), -8, np.float32), np.zeros((64, 64), bool)
    for place in built:
        building[place] = 8
    for place in gap:
        gaps[place] = True
    ground = Ground(np.zeros((5, 8, 8), np.float32), 0, 0, 1)
    return SheetMaps(96, -32, building, gaps, np.full((32, 32), score, np.float32), ground)


def house(x, y, side=8):
    logits = np.full((side, side), 8, np.float32)
    return Instance(Footprint.of(logits > 0, logits, round(x), round(y)), 0.9, partial=False)


def test_a_gap_parts_two_buildings_that_touch_and_each_gets_its_edge_back():
    found = list(instances(maps_of([np.s_[10:20, 10:30]], gap=[np.s_[8:22, 19:21]])))
    assert [own.footprint.box for own in found] == [(106, -22, 116, -12), (116, -22, 126, -12)]
    assert found[0].footprint.shared_area(found[1].footprint) == 0


def test_a_courtyard_is_a_hole_and_only_what_runs_off_the_maps_is_partial():
    maps = maps_of([np.s_[5:35, 5:35], np.s_[50:60, 40:]])
    maps.building[12:28, 12:28] = -8
    assert [(own.footprint.area, own.partial) for own in instances(maps)] == [(30**2 - 16**2, False), (240, True)]


def test_a_shape_that_the_reader_disowns_is_no_instance():
    assert not list(instances(maps_of([np.s_[10:20, 10:30]], score=-5)))


@pytest.mark.parametrize("seed", range(20))
def test_an_enlarged_footprint_keeps_its_place_and_its_area(seed):
    rng = np.random.default_rng(seed)
    own, zoom = house(*rng.integers(-5000, 5000, 2), side=12).footprint, rng.uniform(1, 6)
    large = own.enlarged(zoom)
    assert abs((large.centre + 0.5 + 0.5j) / zoom - (own.centre + 0.5 + 0.5j)) < 0.5
    assert large.area == pytest.approx(own.area * zoom**2, rel=0.15)


def test_ground_is_averaged_over_a_box_and_is_open_beyond_what_was_read():
    cells = np.zeros((5, 4, 4), np.float32)
    cells[1, :, :2] = 1
    ground = Ground(cells, 32, 32, zoom=2)
    assert ground.over((20, 16, 28, 24))["tint"] == 0.5
    assert not any(ground.over((0, 0, 8, 8)).values()) and not any(ground.over((40, 40, 48, 48)).values())


@pytest.mark.parametrize(
    ("measured", "dpis", "zoom"),
    [(0.74, [508], 0.79), (0.74, [65, 72], 0.79), (1.2, [None, 300], 1.3), (1.45, [96], 1.6), (9, [], 3.2)],
)
def test_a_hint_counts_only_where_the_map_bears_it_out(measured, dpis, zoom):
    assert rounded_zoom(measured, dpis) == zoom
