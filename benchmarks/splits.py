"""The few-shot tasks, each as folders that `mapstrata train` and `mapstrata evaluate` take.

A draw is ten tiles for training. `test` is another sheet or region, and the same for every draw.
`development` is what the draw leaves of the training sheet or region; settings were chosen on that.
"""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from model_core.synthetic.series import make_series
from model_core.synthetic.style import Style
from pipeline.synthetic_archive import YEARS

TILES = 10


def _copy(source: Path, images: Iterable[Path], folder: Path) -> None:
    for image in images:
        for kind, path in (("images", image), ("labels", source / "labels" / f"{image.stem}.png")):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / kind / path.name)


def _draw_files(source: Path, pool: list[Path], test: Iterable[Path], rng: Generator, out: Path) -> None:
    drawn = [pool[index] for index in rng.permutation(len(pool))]
    for part, images in (("train", drawn[:TILES]), ("development", drawn[TILES:]), ("test", test)):
        _copy(source, images, out / part)


def _siegfried(data: Path, rng: Generator, out: Path) -> None:
    images = data / "siegfried" / "images"
    _draw_files(images.parent, sorted(images.glob("TA138*")), images.glob("TA124*"), rng, out)


def _dufour(data: Path, rng: Generator, out: Path) -> None:
    images = sorted((data / "dufour-roads" / "images").iterdir())
    _draw_files(data / "dufour-roads", [i for i in images if i not in images[::3]], images[::3], rng, out)


def _paris(data: Path, rng: Generator, out: Path) -> None:
    """The left half holds twelve tiles that do not overlap, on a grid that each draw moves sideways."""
    files = {"images": "image.jpg", "labels": "blocks.png", "areas": "valid.png"}
    sheets = {kind: Image.open(data / "paris-blocks" / name) for kind, name in files.items()}
    left = int(rng.integers(300, 501))
    tiles = [(x, y, x + 1000, y + 1000) for x, y in product(range(left, 3501, 1000), (0, 1000, 2000))]
    drawn = [tiles[index] for index in rng.permutation(len(tiles))]
    for part, boxes in (("train", drawn[:TILES]), ("development", drawn[TILES:]), ("test", [(4500, 0, 9000, 3000)])):
        for box, (kind, sheet) in product(boxes, sheets.items()):
            (out / part / kind).mkdir(parents=True, exist_ok=True)
            sheet.crop(box).save(out / part / kind / f"x{box[0] // 1000}y{box[1] // 1000}.png", compress_level=1)


def _unseen(style: Style) -> Style:
    """Blue buildings and brown lettering, on grey-green paper."""
    inks = style.inks | {"black": (95, 65, 40), "brown": (60, 110, 70), "blue": (50, 80, 160)}
    return replace(style, inks=inks, paper=(205, 212, 190), building_ink="blue", odd_share=0, scan_pixel=1, grey=False)


def _series(_: Path, rng: Generator, out: Path) -> None:
    """Synthetic. `single` has the newest edition of each series of `train`, and so no links."""
    drawn = rng.choice(1000, 2 * TILES, replace=False) + 10_000
    for part, seeds in (("train", drawn[:TILES]), ("development", drawn[TILES:]), ("test", range(20_000, 20_016))):
        for seed in seeds:
            editions = make_series(seed, 384, 384, buildings=30, redraw_px=0.7, family="engraved", restyle=_unseen)
            files = {out / part / "{}" / str(seed) / f"{y}.png": e for y, e in zip(YEARS, editions, strict=True)}
            files |= {out / "single" / "{}" / f"{seed}.png": editions[-1]} if part == "train" else {}
            for pattern, edition in files.items():
                for kind, pixels in (("images", edition.image), ("labels", edition.labels.astype(np.uint16))):
                    (path := Path(str(pattern).replace("{}", kind))).parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(pixels).save(path, compress_level=1)


@dataclass(frozen=True)
class Task:
    write: Callable[[Path, Generator, Path], None]
    measure: str
    layer: str | None = None
    value: str | None = None
    speck_px: int = 0
    unet_zoom: float = 1  # The U-Net is given the scale that Mapstrata picks.

    def draw(self, data: Path, number: int, out: Path) -> None:
        self.write(data, np.random.default_rng(number), out)


TASKS = {
    "buildings": Task(_siegfried, "f1", value="7", speck_px=20),
    "forest": Task(_siegfried, "iou", "forest", "3"),
    "blocks": Task(_paris, "iou", "blocks", unet_zoom=0.4),
    "roads": Task(_dufour, "centre_line_f1", "roads"),
    "series": Task(_series, "f1"),
}
