from itertools import product

import numpy as np
import pytest

from model_core import decoding
from model_core.decoding import decode
from model_core.measurements import ABSENT, HIDDEN, SAME, certain, shown

FINDINGS = {
    "P": 0.999 * certain(SAME) + 0.001 * certain(ABSENT),
    "a": 0.001 * certain(SAME) + 0.999 * certain(ABSENT),
    "d": 0.24 * certain(SAME) + 0.76 * certain(ABSENT),  # A doubtful absence.
    "?": certain(HIDDEN),
}


def decoded(letters, omission=0.0):
    findings = np.array([[FINDINGS[letter] for letter in letters]])
    return decode(findings, shown(findings) > 0.5, np.array([omission]))


def states(letters, omission=0.0):
    histories = decoded(letters, omission)
    return ["".join(row) for row in np.select([histories.present, histories.absent], ["P", "a"], "?")]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [(plain, [plain]) for plain in ("P", "aPPa", "a?P?a", "P??P")]
    + [("PaP", ["P?P"]), ("PaaP", ["Paaa", "aaaP"]), ("Pd", ["P?"]), ("Pdd", ["Paa"])],
)
def test_one_bare_or_doubtful_edition_ends_nothing_but_two_do(letters, expected):
    assert states(letters) == expected


def test_a_sheet_that_leaves_buildings_out_dates_none():
    assert states("aPa", [1, 0, 0.5]) == ["?P?"]
    assert states("Paa", [0, 1, 0]) == ["P?a"]


def test_an_event_is_surer_the_more_editions_bear_it_out():
    doubtful, once, twice = (decoded(letters).certainty[0, 1] for letters in ("Pdd", "Pa", "Paa"))
    assert 0.5 < doubtful < once < twice < 1


@pytest.mark.parametrize("seed", range(5))
def test_histories_and_probabilities_are_those_of_trying_every_history(seed):
    rng = np.random.default_rng(seed)
    findings, omission = rng.dirichlet(np.full(5, 0.15), (60, 5)), rng.choice([0.004, 0.1], (60, 5))
    likelihoods, paths = decoding._likelihoods(findings, omission), np.array([*product(range(3), repeat=5)])
    priors = decoding._FIRST[paths[:, 0]] * decoding._STEPS[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    weights, stands = likelihoods[:, np.arange(5), paths].prod(axis=2) * priors, paths == decoding._STANDING
    histories, checked = decode(findings, np.ones((60, 5), bool), omission), 0
    for track, own in enumerate(weights / weights.sum(axis=1, keepdims=True)):
        rows = np.flatnonzero(histories.track == track)
        assert (histories.present[rows].any(axis=0) == stands[own.argmax()]).all()
        for edition in np.flatnonzero(histories.absent[rows[0]]) if len(rows) == 1 else ():
            seen = np.flatnonzero(histories.present[rows[0]])
            nearest, checked = seen[abs(seen - edition).argmin()], checked + 1
            assert histories.certainty[rows[0], edition] == pytest.approx(
                own[~stands[:, edition] & stands[:, nearest]].sum()
            )
    assert checked > 10
