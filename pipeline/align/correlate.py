"""Compare two editions' line work. Everything here is in the pixels of the arrays."""

from itertools import product
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.scans.warp import Patch

_MIN_CORRELATION = 0.08
_CHANCE = 0.02  # A rival offset whose correlation is this much lower is e times less likely.
_MOST_TURN = 0.02  # Radians, and the same share of stretch.
_SLACK_PX = 2


class Linework(NamedTuple):
    """Three channels: ink, and the direction of edges as a doubled angle."""

    channels: NDArray[np.float32]

    @property
    def energy(self) -> NDArray[Any]:
        return cv2.transform(np.square(self.channels), np.ones((1, 3)))

    @property
    def is_blank(self) -> bool:
        return bool(cv2.meanStdDev(self.channels)[1][:, 0].max() < 0.04)


def linework(patch: Patch, ink_weight: float, with_colours: bool = False) -> Linework:
    """Without paper, tints and the sheet's own edge, which differ between editions.

    A street is two lines in one edition and a solid band in another. Its direction is the same in both.
    `with_colours` counts a light colour, such as the yellow of a house on a plan, as ink.
    """
    tones = patch.pixels.min(axis=2) if with_colours else cv2.cvtColor(patch.pixels, cv2.COLOR_RGB2GRAY)
    grey = cv2.GaussianBlur(tones.astype(np.float32), (0, 0), 0.9)
    ink = np.tanh((cv2.blur(grey, (13, 13)) - grey) / 12)
    dx, dy = (cv2.Sobel(grey, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
    tensor: Any = cv2.GaussianBlur(cv2.merge([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy]), (0, 0), 1.5)
    cos, sin, energy = np.moveaxis(tensor, 2, 0)
    channels: NDArray[Any] = cv2.merge([ink * ink_weight, cos / (energy + 60), sin / (energy + 60)])
    channels -= cv2.blur(channels, (25, 25))
    if not patch.covered.all():
        channels *= cv2.erode(patch.covered.view(np.uint8), np.ones((11, 11)))[..., None]
    return Linework(np.asarray(channels, np.float32))


class Match(NamedTuple):
    place: NDArray[np.float64]  # The middle of the patch's ink, which may be all in one corner.
    offset: NDArray[np.float64]
    doubt: NDArray[np.float64]  # The offset's covariance. A lone straight road leaves it wide along the road.


def match(own: Linework, reference: Linework) -> Match | None:
    """How far right and down `own` is drawn from the middle of `reference`."""
    scores = cv2.matchTemplate(reference.channels, own.channels, cv2.TM_CCORR_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if best < _MIN_CORRELATION or min(x, y) == 0 or max(x, y) == len(scores) - 1:
        return None
    across = np.array([scores[y, x - 1 : x + 2], scores[y - 1 : y + 2, x]], float)
    fraction = (across[:, 0] - across[:, 2]) / np.minimum(2 * (across[:, 0] - 2 * best + across[:, 2]), -1e-9)
    rivals = np.indices(scores.shape)[::-1].reshape(2, -1) - np.array([[x], [y]])
    odds = np.exp((scores.ravel() - best) / _CHANCE)
    doubt = (rivals * odds) @ rivals.T / odds.sum() + np.eye(2) * (0.16 / best) ** 2
    ink = own.energy
    place = [np.average(np.arange(len(ink)) + 0.5, weights=ink.sum(axis=axis)) for axis in (0, 1)]
    return Match(np.array(place), len(scores) // 2 - (np.array([x, y]) + fraction), doubt)


def likeness(own: Linework, reference: Linework) -> NDArray[Any]:
    """For every offset, right and down from the middle: by how many deviations the match beats chance."""
    agreement = cv2.matchTemplate(reference.channels, own.channels, cv2.TM_CCORR)
    chance = cv2.matchTemplate(reference.energy, own.energy, cv2.TM_CCORR)
    return np.asarray(agreement / np.sqrt(chance.clip(0) + 0.05 * chance.max() + 1e-3))[::-1, ::-1]


class Consensus(NamedTuple):
    """At `p` from the windows' middle, the offset is `offset + turn * p`, all as complex numbers."""

    offset: complex
    turn: complex
    lead: float  # Its score over that of the best offset that is nowhere near it.


def consensus(surfaces: list[NDArray[Any]], places: NDArray[np.complex128]) -> Consensus:
    """The offset, turn and stretch that the windows at `places` bear out best. No one of them need be sure."""
    slack = np.ones((2 * _SLACK_PX + 1,) * 2)
    votes = [cv2.dilate(np.square(surface.clip(0) / (surface.std() + 1e-6)), slack) for surface in surfaces]
    steps = min(int(_MOST_TURN * np.abs(places).max() / (1.5 * _SLACK_PX)), 5)
    turns = [complex(*pair) * _MOST_TURN / max(steps, 1) for pair in product(range(-steps, steps + 1), repeat=2)]
    side, pad = len(votes[0]), int(1.5 * _MOST_TURN * np.abs(places).max()) + 1
    padded = [np.pad(vote - np.median(vote), pad) for vote in votes]
    best, turned = np.full((side, side), -np.inf, np.float32), np.zeros((side, side), complex)
    for turn in sorted(turns, key=abs):
        total = np.zeros((side, side), np.float32)
        for vote, move in zip(padded, np.round(turn * places), strict=True):
            total += vote[pad + int(move.imag) :, pad + int(move.real) :][:side, :side]
        turned[total > best] = turn
        np.maximum(best, total, out=best)
    _, top, _, (x, y) = cv2.minMaxLoc(cv2.blur(best, slack.shape))
    runner_up = cv2.circle(cv2.blur(best, slack.shape), (x, y), 5 * _SLACK_PX, 0, -1).max()
    return Consensus(complex(x - side // 2, y - side // 2), turned[y, x], float(top / max(runner_up, 1e-6)))
