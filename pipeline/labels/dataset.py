"""What every reader of labels returns, and the limit that they share."""

from pathlib import Path

from model_core.errors import BadLabels
from model_core.examples import Example

MAX_PIXELS = 5e8  # All are held in memory. The paper's largest set has 3e8.

Dataset = dict[str, list[Example]]  # `train`, and `val` and `test` where the user has split them off.


def check_size(source: Path, pixels: float) -> None:
    if pixels > MAX_PIXELS:
        raise BadLabels(
            f"{source}: the labelled ground is over {MAX_PIXELS / 1e6:.0f} million pixels, which is the limit. "
            "Use a part of it; ten tiles go a long way."
        )
