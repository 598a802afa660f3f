"""The Decode step: from each track's measurements to its most likely history, and the probability of each event.

A track is a hidden Markov chain over its editions, oldest first. Arrays are `(tracks, editions)`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from model_core.measurements import HIDDEN, Findings, denied, shown

_NOT_YET, _STANDING, _GONE = range(3)
_FIRST = np.array([0.5, 0.5, 0])
# From one edition to the next. What stands where a building has gone is another building.
_STEPS = np.array([[0.8, 0.2, 0], [0, 0.88, 0.12], [0, 0.006, 0.994]])
_DENIED_SHARE = 0.35  # Of the linker's lessons. Its probabilities are divided by this to give likelihoods.
# The log odds that a measurement needs to end a building by itself.
DOUBT_OF_AN_END = float(logit(_DENIED_SHARE) - logit(_STEPS[_STANDING, _GONE]))
LEAST_OMISSION = 0.004  # No map shows everything.
# To bound a date, an edition must be so many times likelier without the building, and leave out no more than this.
_TELLING, _MOST_OMISSION = 2, 0.15
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Histories:
    """A row for each building. A track is several in turn if its site is cleared and built on again."""

    track: NDArray[np.intp]
    present: Mask
    absent: Mask
    # Where it is absent: the probability that the site was without it then, and that it stood at its nearest sighting.
    certainty: Floats


def decode(findings: Findings, outlined: Mask, omission: Floats | float = LEAST_OMISSION) -> Histories:
    """`outlined` is where a track has an outline. `omission` is the share of such buildings that a sheet leaves out."""
    likelihoods = _likelihoods(findings, np.maximum(omission, LEAST_OMISSION))
    stands = _most_likely(likelihoods) == _STANDING
    lives = (stands & ~np.pad(stands, ((0, 0), (1, 0)))[:, :-1]).cumsum(axis=1) * (stands & outlined)
    track, life = np.unique(np.c_[lives.nonzero()[0], lives[lives > 0]], axis=0).T
    present, likelihoods, editions = lives[track] == life[:, None], likelihoods[track], np.arange(stands.shape[1])
    first, last = present.argmax(axis=1), editions[-1] - present[:, ::-1].argmax(axis=1)
    is_telling = likelihoods[..., _GONE] > _TELLING * likelihoods[..., _STANDING]
    is_telling &= np.broadcast_to(np.less(omission, _MOST_OMISSION), stands.shape)[track]
    absent = (is_telling & ~stands[track]) | ((lives[track] > 0) & ~present)
    before, after = (_vacancy_with(likelihoods, sighting) for sighting in (first, last))
    certainty = np.where(lives[track] > 0, 1, np.where(editions < first[:, None], before, after))
    return Histories(track, present, absent, np.where(absent, certainty, np.nan))


def _likelihoods(findings: Findings, omission: Any) -> Floats:
    """Of each edition's measurement, in each state."""
    there, gone = shown(findings) / (1 - _DENIED_SHARE), denied(findings) / _DENIED_SHARE
    standing, vacant = (findings[..., HIDDEN] + own + 1e-9 for own in (there + omission * gone, gone))
    return np.stack([vacant, standing, vacant], axis=-1).astype(float)


def _most_likely(likelihoods: Floats) -> NDArray[np.intp]:
    """The states, by Viterbi's algorithm."""
    best, came_from = _FIRST * likelihoods[:, 0], []
    for edition in range(1, likelihoods.shape[1]):
        ways = (best / best.max(axis=1, keepdims=True))[:, :, None] * _STEPS
        came_from.append(ways.argmax(axis=1))
        best = ways.max(axis=1) * likelihoods[:, edition]
    states = [best.argmax(axis=1)]
    for choices in reversed(came_from):
        states.append(np.take_along_axis(choices, states[-1][:, None], axis=1)[:, 0])
    return np.stack(states[::-1], axis=1)


def _vacancy_with(likelihoods: Floats, sighting: NDArray[np.intp]) -> Floats:
    """The probability that the site is vacant in each edition, and also built on in the edition `sighting`."""
    each, given = np.arange(len(sighting)), likelihoods.copy()
    given[each, sighting] *= np.eye(3)[_STANDING]
    return np.asarray((1 - _standing(given)) * _standing(likelihoods)[each, sighting, None])


def _standing(likelihoods: Floats) -> Floats:
    """The probability of that state, by the forward-backward algorithm."""

    def scaled(values: Floats) -> Floats:
        return np.asarray(values / values.sum(axis=-1, keepdims=True))

    forward, backward = [scaled(_FIRST * likelihoods[:, 0])], [np.ones((len(likelihoods), 3))]
    for edition in range(1, likelihoods.shape[1]):
        forward.append(scaled(forward[-1] @ _STEPS * likelihoods[:, edition]))
        backward.append(scaled((backward[-1] * likelihoods[:, -edition]) @ _STEPS.T))
    return scaled(np.stack(forward, axis=1) * np.stack(backward[::-1], axis=1))[..., _STANDING]
