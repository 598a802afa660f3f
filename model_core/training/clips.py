"""Training examples for the tracker: one object's window in a few editions, as in inference."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model_core.examples import Labelled
from model_core.frame import Frame
from model_core.sam.network import SamHeads
from model_core.sam.windows import WINDOW_CELLS, Window, window_pixels
from model_core.training.mistakes import Critic, true_boxes
from model_core.training.supply import Supply

_CELLS_A_BATCH = 12 * 9
_FALSE_PROMPTS = 0.14


class Clip(NamedTuple):
    images: NDArray[np.uint8]  # (editions, h, w, 3)
    masks: NDArray[np.bool_]  # (editions, side, side)
    box: NDArray[np.float32]  # Fractions of the window.


def batches(network: SamHeads, rng: Generator, supply: Supply, critic: Critic | None = None) -> Iterator[list[Clip]]:
    """Batches of clips with windows of one size, each about as costly as the next.

    With a critic, the tracker is shown the detector's own false boxes, and the buildings that it doubts.
    """
    waiting: dict[int, list[Clip]] = defaultdict(list)
    while True:
        series = supply()
        editions = [series[index] for index in rng.permutation(len(series)).tolist()]
        for identity, box in _prompts(rng, editions[0], critic):
            window = Window.around(box)
            if rng.random() < 0.05:  # Larger windows are rare, and need practice on small things too.
                window = Window.around(box + np.array([-1, -1, 1, 1]) * rng.uniform(0, 25))
            waiting[window.cells].append(_clip(network, rng, editions, identity, box, window))
        for cells in WINDOW_CELLS:
            if len(waiting[cells]) >= max(_CELLS_A_BATCH // cells**2, 2):
                yield waiting.pop(cells)


def _prompts(rng: Generator, edition: Labelled, critic: Critic | None) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """At most one: a building's id and its box as a detector might draw it, or -1 and a box on other ink."""
    kind = rng.random()
    if critic and kind < 0.3:
        choices = [(-1, box) for box in critic(edition).false_boxes]
    elif critic and kind < 0.5:
        choices = list(critic(edition).missed.items())
    elif kind < _FALSE_PROMPTS:
        choices = [(-1, box) for box in _heavy_ink(edition)]
    else:
        choices = list(true_boxes(edition.labels).items())
    if choices:
        identity, box = choices[rng.integers(len(choices))]
        if identity > 0 and (box[2:] - box[:2]).max() > 90 and rng.random() < 0.6:
            # A long building is prompted a part at a time.
            points = np.argwhere(edition.labels == identity)[:, ::-1]
            part = points[np.abs(points - points[rng.integers(len(points))]).max(axis=1) < rng.uniform(10, 80)]
            box = np.r_[part.min(axis=0), part.max(axis=0) + 1].astype(float)
        yield identity, box + rng.normal(0, 1, 4) * (0.45 + 0.025 * np.tile(box[2:] - box[:2], 2))


def _heavy_ink(edition: Labelled) -> list[NDArray[np.float64]]:
    heavy: Any = cv2.morphologyEx((edition.image[..., 1] < 110).astype(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4)))
    heavy[cv2.dilate((edition.labels > 0).astype(np.uint8), np.ones((5, 5))) > 0] = 0
    blobs = true_boxes(np.asarray(cv2.connectedComponents(heavy)[1], np.int32))
    return [box for box in blobs.values() if (box[2:] - box[:2]).max() <= 50]


def _clip(
    network: SamHeads, rng: Generator, editions: list[Labelled], identity: int, box: NDArray[np.float64], window: Window
) -> Clip:
    images, masks = [], []
    slip_px = rng.choice([0, 0.7, 2.0])
    for number, edition in enumerate(editions):
        x, y = (window.xy + np.rint(rng.normal(0, slip_px, 2).clip(-5, 5)).astype(int) * (number > 0)).tolist()
        images.append(window_pixels(network, Frame(edition.image), (x, y), window.side, 1))
        own = (edition.labels == identity).astype(np.uint8)
        masks.append(cv2.warpAffine(own, np.array([[1.0, 0, -x], [0, 1, -y]]), (window.side, window.side)) > 0)
    return Clip(np.stack(images), np.stack(masks), window.fractions(box))
