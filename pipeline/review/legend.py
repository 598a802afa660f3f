"""The classes of date by which buildings are coloured."""

from typing import Any

import numpy as np

from pipeline.review.index import BuildingIndex

_ALREADY_THERE = "#8d86b3"  # Not dark, or black ink would look the same whether it was found or not.
_OLD_TO_NEW = ["#1463ff", "#14a5e6", "#12b89a", "#e6b800", "#f58a17", "#f0521c", "#d1111c"]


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
