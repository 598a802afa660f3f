"""The cube at a quarter of its resolution, and again, for looking at much ground at once."""

import cv2

from pipeline.cube.blocks import write_block
from pipeline.cube.store import REDUCTION, Layer, SharedCube
from pipeline.grid import Region
from pipeline.storage.location import Location


def reduce_tile(record: Location, cube: SharedCube, level: int, year: int, tile: Region) -> None:
    """`tile` is one stored chunk of this level. It is made from the level before."""
    finer = cube.open(level // REDUCTION).read(year, Region(*(edge * REDUCTION for edge in tile.edges)))
    pixels = cv2.resize(finer.pixels, tile.shape, interpolation=cv2.INTER_AREA)
    middles = slice(REDUCTION // 2, None, REDUCTION)
    write_block(record, cube.open(level), year, tile, Layer(pixels.view("uint8"), finer.sheets[middles, middles]))
