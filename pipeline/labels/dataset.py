"""What every reader of labels returns, and the checks that they share."""

import logging

import numpy as np

from model_core.errors import BadLabels
from model_core.examples import Example

log = logging.getLogger(__name__)
_FULLEST_TOWN, _FULLEST_LAYER = 0.85, 0.995
MAX_PIXELS = 5e8  # All are held in memory. The paper's largest set has 3e8.

Dataset = dict[str, list[Example]]  # `train`, and `val` and `test` where the user has split them off.


def check_size(source: object, pixels: float) -> None:
    if pixels > MAX_PIXELS:
        raise BadLabels(
            f"{source}: the labelled ground is over {MAX_PIXELS / 1e6:.0f} million pixels, which is the limit. "
            "Use a part of it; ten tiles go a long way."
        )


def check_labelled(source: object, examples: list[Example], layer: str | None) -> None:
    """Refuse what cannot have been meant, and say how the rest was read."""
    marked, known = (sum(np.count_nonzero(getattr(e, name)) for e in examples) for name in ("labels", "known"))
    if not marked:
        raise BadLabels(f"{source}: has no labels of this class. Add some, or check --value.")
    if marked > known * (_FULLEST_LAYER if layer else _FULLEST_TOWN):
        raise BadLabels(
            f"{source}: {marked / known:.0%} of the ground is marked as {layer or 'buildings'}. "
            "If the feature is black on white, give --value 0; if it is no building, give --layer."
        )
    count = "" if layer else f"{sum(len(np.unique(e.labels[e.labels > 0])) for e in examples):,} "
    linked = sum(len(example.images) > 1 for example in examples)
    tiles = f"{len(examples):,} tiles" + (f", {linked:,} of them linked series" if linked else "")
    log.info("Labels: %s%s on %.1f%% of %s", count, layer or "buildings", 100 * marked / known, tiles)
