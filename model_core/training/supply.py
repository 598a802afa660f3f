"""Endless supplies of labelled series, the synthetic one among them."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from model_core.examples import Labelled
from model_core.paper import VEILS
from model_core.synthetic.footprints import Building, history, house, moved
from model_core.synthetic.hazards import veiled
from model_core.synthetic.series import Edition, make_series
from model_core.synthetic.style import Style

Supply = Callable[[], Sequence[Labelled]]

SIDE_PX = 384
_EDITIONS_KEPT = 1500
_CHANGED_PLOTS = 0.3
# Training draws its seeds above this; tests, the demo and benchmarks stay below it.
_FIRST_SEED = 2**32


def recycled[Item](
    rng: Generator, make: Callable[[], Sequence[Item]], *, reuse: int, first: int
) -> Callable[[], Sequence[Item]]:
    """Each call gives one of the latest series. There are `first` at once, and a new one every `reuse` calls or so."""
    made = [make() for _ in range(first)]
    latest = deque(made, maxlen=min(_EDITIONS_KEPT // len(made[0]), 40 * first))

    def draw() -> Sequence[Item]:
        if rng.random() < 1 / reuse:
            latest.append(make())
        return latest[rng.integers(len(latest))]

    return draw


def synthetic_supply(
    rng: Generator, *, editions: int, reuse: int, first: int = 40, odd_inks: float = 0, eventful: float = 0
) -> Supply:
    """In the share `odd_inks` of the editions, buildings have an ink of any colour and the paper any cast.

    The share `eventful` of the series has merges, splits and replacements, and as many have a veil over a building.
    """

    def restyle(style: Style) -> Style:
        if not odd_inks or rng.random() > odd_inks:
            return style
        ink, paper = rng.permutation(rng.uniform([10, 20, 40], [110, 180, 240])), rng.uniform(-25, 5, 3) + style.paper
        inks = style.inks | {"purple": tuple(ink)}
        return replace(style, inks=inks, building_ink="purple", paper=tuple(paper.clip(max=255)), grey=False)

    def make() -> list[Edition]:
        has_changes, has_veil = rng.random(2) < eventful if eventful else (False, False)
        series = random_series(rng, editions, restyle, _CHANGED_PLOTS if has_changes else None)
        if has_veil:
            number = rng.integers(editions)
            series[number] = _hidden(rng, series[number])
        return series

    return recycled(rng, make, reuse=reuse, first=first)


def _hidden(rng: Generator, edition: Edition) -> Edition:
    """With a veil, and labels only for what is still to be seen."""
    built = np.argwhere(edition.labels)[:, ::-1].astype(float)
    bare = replace(edition, veils=edition.veils * 0)
    edition = veiled(rng, bare, rng.choice(VEILS), rng.choice(built) if len(built) else None)
    return replace(edition, labels=edition.labels * (edition.veils == 0))


def random_series(
    rng: Generator, editions: int, restyle: Callable[[Style], Style] = lambda style: style, changes: float | None = None
) -> list[Edition]:
    landmarks: list[Building] = []
    if rng.random() < 0.2:
        angle, at = rng.choice([0, np.pi / 2, *rng.uniform(0, np.pi, 2)]), rng.uniform(60, SIDE_PX - 60, 2)
        plot = history(rng, house(rng, np.exp(rng.uniform(np.log(50), np.log(700)))), editions)
        landmarks = [Building(tuple(o and moved(o, angle, at) for o in building.outlines)) for building in plot]
    return make_series(
        int(rng.integers(_FIRST_SEED, 2**62)),
        SIDE_PX,
        SIDE_PX,
        buildings=int(rng.choice([8, 20, 35, 70])),
        editions=editions,
        village=int(rng.choice([2, 8, 20])),
        large_share=rng.choice([0.03, 0.1, 0.45]),
        redraw_px=rng.choice([0.1, 0.3, 0.7, 1.1]) if editions > 1 else 0.2,
        restyle=restyle,
        landmarks=tuple(landmarks),
        changes=changes,
    )
