"""Mosaic one year's sheets into one block of the cube."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.align.shift import MAX_SHIFT_PX, Shift
from pipeline.catalogue.sheet import Sheet
from pipeline.cube.store import NO_SHEET, STORED_PX, WHITE, Cube, Layer
from pipeline.files import write_json
from pipeline.grid import Grid, Region
from pipeline.scans.warp import open_sheet

BLOCK_PX = 4 * STORED_PX
_CRACK_PX = 1.5
_RANK_PX = 1e5  # Deeper than any sheet is wide.


def ingest_block(
    record: Path, cube_path: Path, block: Region, sheets: Sequence[tuple[Sheet, Path]], grid: Grid
) -> None:
    """`sheets` are of one year, each with the record of its shift.

    Where they overlap, the larger scale wins, and then the sheet in which the pixel lies deeper,
    so that a collar hides as little as can be.
    """
    cube, layer = Cube(cube_path, writable=True), Layer.blank(block)
    numbers = {entry["id"]: number for number, entry in enumerate(cube.sheets, start=1)}
    scales = sorted({sheet.row.scale or np.inf for sheet, _ in sheets}, reverse=True)
    best = np.full(block.shape, -_CRACK_PX, np.float32)
    reaching = np.zeros(block.shape, np.uint8)
    for sheet, shift in sheets:
        part = grid.region_of(sheet.footprint(grid.crs)).padded(MAX_SHIFT_PX) & block
        with open_sheet(sheet, Shift.read(shift), grid) as reader:
            patch = reader.read(part)
        at = part.within(block)
        claim = patch.depth + (patch.depth > 0) * np.float32(_RANK_PX * scales.index(sheet.row.scale or np.inf))
        wins = claim > best[at]
        reaching[at] += patch.depth > -_CRACK_PX
        np.copyto(best[at], claim, where=wins)
        np.copyto(layer.sheets[at], numbers[sheet.id], where=wins)
        np.copyto(layer.pixels[at], patch.pixels, where=wins[..., None])
    # A sheet reaches past its edge only to close the hairline that shifts leave against its neighbour.
    beyond = (best <= 0) & (reaching == 1)
    layer.pixels[beyond], layer.sheets[beyond] = WHITE, NO_SHEET
    year = sheets[0][0].year
    # Noted first, so that a block which is left half written is erased like any stale one.
    begun = record.with_suffix(".begun")
    write_json(begun, {"year": year, "block": block.edges})
    cube.write(year, block, layer)
    begun.rename(record)
