"""A picture of training pairs: what each was made from, what the model saw, and its label."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from numpy.random import Generator
from PIL import Image

from model_core.adaptation.material import Pair
from model_core.pictures import RIGHT, UNLABELLED, captioned, panel

_PAIRS, _VIEW_PX = 10, 160


def contact_sheet(pairs: Sequence[Pair], rng: Generator) -> Image.Image:
    """The editions take turns."""
    by_year: dict[str, list[Pair]] = {}
    for number in rng.permutation(len(pairs)).tolist():
        if pairs[number].example.labels.any():
            by_year.setdefault(pairs[number].example.name.partition(" in ")[2], []).append(pairs[number])
    places = []
    for source, example in [pair for turn in zip_longest(*by_year.values()) for pair in turn if pair][:_PAIRS]:
        labelled, known = example.labels[0] > 0, example.known[0]
        corner = (
            (rng.choice(np.argwhere(labelled)) - _VIEW_PX // 2).clip(max=np.subtract(known.shape, _VIEW_PX)).clip(0)
        )
        at = tuple(slice(start, start + _VIEW_PX) for start in corner)
        marks = np.select([~known[at], labelled[at]], [UNLABELLED, RIGHT]).astype(np.uint8)
        image = example.images[0][at]
        places.append((example.name, [panel(source[at], marks * 0), panel(image, marks * 0), panel(image, marks)]))
    return captioned(places, {"source, training image, and its label": RIGHT, "not labelled": UNLABELLED})
