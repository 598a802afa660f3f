"""From the verdicts on a random sample to the accuracy of the whole."""

from collections.abc import Sequence
from math import sqrt
from typing import Literal

Verdict = Literal["right", "misdated", "not_a_building", "unsure"]
_Z = 1.959964  # For 95%.
_COUNTS_FOR: dict[str, set[Verdict]] = {"real": {"right", "misdated"}, "dated": {"right"}}


def wilson(hits: int, total: int) -> tuple[float, float]:
    middle, spread = hits + _Z**2 / 2, _Z * sqrt(hits * (total - hits) / total + _Z**2 / 4)
    return max((middle - spread) / (total + _Z**2), 0), min((middle + spread) / (total + _Z**2), 1)


def accuracy(verdicts: Sequence[Verdict]) -> dict[str, dict[str, float]]:
    """The shares that are `real`, and that are real and rightly `dated`. Empty until one could be judged.

    Hard cases are seldom like the rest, so they are not left out of the interval: an `unsure` counts
    as wrong at its lower end and as right at its upper end.
    """
    total, unsure, shares = len(verdicts), verdicts.count("unsure"), {}
    for name, good in _COUNTS_FOR.items() if total > unsure else ():
        hits = sum(verdict in good for verdict in verdicts)
        low, high = wilson(hits, total)[0], wilson(hits + unsure, total)[1]
        shares[name] = {"share": hits / (total - unsure), "low": low, "high": high}
    return shares
