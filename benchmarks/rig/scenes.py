"""Synthetic ground for the benchmarks of speed, on seeds that nothing was tuned to."""

from model_core.synthetic.series import make_series
from pipeline.synthetic_archive import SyntheticArchive

# Buildings for each 128² px of the newest edition, and in a settlement.
SCENES = {"country": (0.05, 2), "villages": (1, 2), "city": (10, 25)}
_EVER = 1.22  # A sixth of all buildings are gone by the newest edition.


def scene(name: str, side: int, editions: int = 4) -> SyntheticArchive:
    density, village = SCENES[name]
    count = round((side // 128) ** 2 * density * _EVER)
    series = make_series(3000, side, side, buildings=count, editions=editions, village=village, max_shift_px=5)
    return SyntheticArchive(series, range(1900, 1900 + 3 * editions, 3))
