"""The classes of date by which buildings are coloured."""

from typing import Any

import numpy as np

from pipeline.review.index import BuildingIndex

_ALREADY_THERE = "#4a5568"
_OLD_TO_NEW = ["#3b4fd8", "#1f9be8", "#0fb5a0", "#5cb82e", "#e0b000", "#f57f17", "#e03131"]


def legend(index: BuildingIndex) -> list[dict[str, Any]]:
    """Each class has the `years` of `first_seen` that it holds. The first has none: it is for no `built_after`."""
    is_dated = index.facts["built_after"] > 0
    counts = np.bincount(index.facts["first_seen"][is_dated])
    years = np.flatnonzero(counts)
    classes = np.array_split(years, min(len(years), len(_OLD_TO_NEW))) if len(years) else []
    shades = np.linspace(len(_OLD_TO_NEW) - 1, 0, len(classes)).round().astype(int)[::-1]
    return [{"years": [], "colour": _ALREADY_THERE, "count": int((~is_dated).sum())}] + [
        {"years": own.tolist(), "colour": _OLD_TO_NEW[shade], "count": int(counts[own].sum())}
        for own, shade in zip(classes, shades, strict=True)
    ]
