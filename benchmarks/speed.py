"""A whole run, start-up included, against the paper's recipe on the same series. Use a quiet machine.

python -m benchmarks.speed [--side PX] [--editions N] [--no-baseline]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.command import run
from benchmarks.paper_recipe import TILE_PX, PaperRecipe, prompts_by_tile
from model_core.synthetic.series import Edition, make_series
from pipeline.synthetic_archive import SyntheticArchive


def baseline_seconds(editions: list[Edition]) -> float:
    """Time warm tiles of one and of three buildings, and charge every tile by its number of buildings."""
    recipe, tiles = PaperRecipe(), prompts_by_tile(editions[-1])
    sample = [next(tile for tile, boxes in tiles.items() if len(boxes) == count) for count in (1, 3)]
    totals = []
    for bf16 in (False, True):
        recipe.seconds(editions[:2], sample[0], tiles[sample[0]], bf16)
        one, three = (recipe.seconds(editions, tile, tiles[tile], bf16) for tile in sample)
        totals.append(sum(one + (len(boxes) - 1) * (three - one) / 2 for boxes in tiles.values()))
        print(f"recipe, {bf16=}: {one:.1f} s for 1 building, {three:.1f} s for 3; {totals[-1]:.0f} s in all")
    return min(totals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=3072)
    parser.add_argument("--editions", type=int, default=4)
    parser.add_argument("--no-baseline", action="store_true")
    arguments = parser.parse_args()
    side, tiles = arguments.side, (arguments.side // TILE_PX) ** 2
    # A sixth of all buildings are gone by the newest edition, which is to have one for each tile.
    editions = make_series(
        3000, side, side, buildings=round(tiles * 1.22), editions=arguments.editions, village=2, max_shift_px=5
    )
    archive, prompts = (
        SyntheticArchive(editions, range(1900, 1900 + 3 * len(editions), 3)),
        prompts_by_tile(editions[-1]),
    )
    print(
        f"{side}² px × {len(editions)}: {sum(map(len, prompts.values()))} buildings in {len(prompts)} of {tiles} tiles"
    )
    with tempfile.TemporaryDirectory() as scratch:
        cost = run(archive.write(Path(scratch, "scans")), Path(scratch, "out"))
        score = archive.score(Path(scratch, "out"))
    print(f"mapstrata: {cost.seconds:.1f} s, largest worker {cost.worker_bytes / 1e9:.2f} GB, linked F1 {score.f1:.3f}")
    if not arguments.no_baseline:
        print(f"{baseline_seconds(editions) / cost.seconds:.0f} times as fast as the recipe")


if __name__ == "__main__":
    main()
