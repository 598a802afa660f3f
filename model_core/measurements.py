"""What the Link step hands to the Decode step. This is all that the decoder knows of any model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# What an edition shows where another has a building. A measurement is a probability for each of these.
FINDINGS = (
    "same",  # That building, though perhaps moved or drawn otherwise.
    "resized",  # That building, with a wing more or less.
    "changed",  # What it was merged into, split into or replaced by, or what was there before.
    "absent",  # Open ground.
    "hidden",  # Nothing to judge by.
)
SAME, RESIZED, CHANGED, ABSENT, HIDDEN = range(len(FINDINGS))
Findings = NDArray[np.floating[Any]]  # (..., FINDINGS)


def certain(finding: int) -> Findings:
    return np.eye(len(FINDINGS))[finding]


def shown(findings: Findings) -> Any:
    """The probability that the edition shows the building."""
    return findings[..., SAME] + findings[..., RESIZED]


def denied(findings: Findings) -> Any:
    """The probability that the edition shows the place without it."""
    return findings[..., CHANGED] + findings[..., ABSENT]


def weighted(findings: Findings, which: list[int], factor: float) -> Findings:
    """One measurement, given further evidence that makes some of its findings so many times as likely."""
    weights = np.ones(len(FINDINGS))
    weights[which] = factor
    return np.asarray(findings * weights / (findings @ weights))
