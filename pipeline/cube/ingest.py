"""Mosaic one year's sheets into one block of the cube."""

from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from pipeline.align.placed import PlacedSheet
from pipeline.cube.blocks import write_block
from pipeline.cube.store import REDUCTION, STORED_PX, Layer, SharedCube
from pipeline.grid import Grid, Region
from pipeline.scans.warp import SheetReader
from pipeline.storage.location import Location

BLOCK_PX = REDUCTION * STORED_PX  # So a block is one stored chunk of the first overview.
CRACK_PX = 3


def rank(placed: PlacedSheet) -> tuple[bool, float, int, bool]:
    """Of sheets of one year and place, the least wins: in the frame, the larger scale, the later content, matched."""
    row, shift = placed.sheet.row, placed.shift
    return not shift.in_frame, row.scale or np.inf, -row.year_from, shift.outcome == "anchor"


def ingest_block(record: Location, cube: SharedCube, block: Region, sheets: Sequence[PlacedSheet], grid: Grid) -> None:
    """`sheets` are of one year. Among equals in rank, the one in which a pixel lies deeper wins, and then the first."""
    layer, numbers = Layer.blank(block), cube.open().numbers
    rim, reaching = Layer.blank(block) if len(sheets) > 1 else None, np.zeros(block.shape, np.uint8)
    for _, equals in groupby(sorted(sheets, key=rank), rank):
        best = np.where(layer.sheets, np.float32(np.inf), np.float32(-np.inf)) if rim else None
        for placed in equals:
            if not (part := grid.region_of(placed.ground).padded(CRACK_PX) & block):
                continue
            at, number = part.within(block), numbers[placed.sheet.id]
            reader = SheetReader(placed, grid)
            wins = (patch := reader.read(part)).covered
            if rim and best is not None:
                beyond = (cv2.dilate(wins.view(np.uint8), np.ones((2 * CRACK_PX + 1,) * 2)) > 0) & ~wins
                reaching[at] += beyond
                rim.paint(at, patch.pixels, number, beyond)
                wins = wins & ((depth := reader.depth(part)) > best[at])
                np.copyto(best[at], depth, where=wins)
            layer.paint(at, patch.pixels, number, wins)
    if rim:  # A sheet reaches past its edge only to close the hairline that is left against its neighbour.
        layer.paint(np.s_[:, :], rim.pixels, rim.sheets, (reaching > 1) & (layer.sheets == 0))
    write_block(record, cube.open(), sheets[0].sheet.year, block, layer)
