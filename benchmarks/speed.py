"""A whole run, start-up included, against the paper's recipe on the same maps. Use a quiet machine.

    python -m benchmarks.speed [--scene villages|city|country] [--side PX] [--editions N] [--no-baseline]
    python -m benchmarks.speed --siegfried FOLDER [--side PX]

The real tiles run as they are, in one edition. With --side they are laid side by side and repeated, in four.
"""

import argparse
import tempfile
from collections.abc import Sequence
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.command import run
from benchmarks.paper_recipe import TILE_PX, PaperRecipe, prompts_by_tile
from benchmarks.rig.scenes import SCENES, scene
from model_core.examples import Labelled
from model_core.metrics import connected
from pipeline.synthetic_archive import SyntheticArchive

_BUILDING = 7


def baseline_seconds(editions: Sequence[Labelled]) -> float:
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


def siegfried(folder: Path, side: int | None, editions: int) -> SyntheticArchive:
    names = sorted(path.name for path in (folder / "images").iterdir())
    across = side // 500 if side else round(len(names) ** 0.5)
    image, built = np.empty((500 * across, 500 * across, 3), np.uint8), np.empty((500 * across,) * 2, bool)
    for (y, x), name in zip(product(range(0, len(built), 500), repeat=2), cycle(names), strict=False):
        image[y : y + 500, x : x + 500] = Image.open(folder / "images" / name).convert("RGB")
        built[y : y + 500, x : x + 500] = np.asarray(Image.open(folder / "labels" / name)) == _BUILDING
    count = editions if side else 1
    return SyntheticArchive([Labelled(image, connected(built[None])[0])] * count, range(1900, 1900 + count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scene", choices=SCENES, default="villages")
    parser.add_argument("--siegfried", type=Path, metavar="FOLDER")
    parser.add_argument("--side", type=int)
    parser.add_argument("--editions", type=int, default=4)
    parser.add_argument("--runs", type=int, default=3, help="the median counts")
    parser.add_argument("--no-baseline", action="store_true")
    asked = parser.parse_args()
    if asked.siegfried:
        archive = siegfried(asked.siegfried, asked.side, asked.editions)
    else:
        archive = scene(asked.scene, asked.side or 4096, asked.editions)
    prompts, side = prompts_by_tile(archive.editions[-1]), len(archive.editions[-1].labels)
    built = f"{sum(map(len, prompts.values()))} buildings in {len(prompts)} of {(side // TILE_PX) ** 2} tiles"
    print(f"{side}² px × {len(archive.years)}: {built}")
    with tempfile.TemporaryDirectory() as scratch:
        catalogue = archive.write(Path(scratch, "scans"))
        costs = sorted((run(catalogue, Path(scratch, str(n))) for n in range(asked.runs)), key=lambda c: c.seconds)
        score, cost = archive.score(Path(scratch, "0")), costs[len(costs) // 2]
    print(
        f"mapstrata: {cost.seconds:.1f} s ({costs[0].seconds:.1f} to {costs[-1].seconds:.1f}), first chunk after "
        f"{cost.starts['segment']:.1f} s, largest worker {cost.worker_bytes / 1e9:.2f} GB, linked F1 {score.f1:.3f}"
    )
    if not asked.no_baseline:
        print(f"{baseline_seconds(archive.editions) / cost.seconds:.0f} times as fast as the recipe")


if __name__ == "__main__":
    main()
