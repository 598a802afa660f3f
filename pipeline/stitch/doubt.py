"""Which sheets the model reads badly, by its own account."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from pipeline.catalogue.sheet import Sheet

_SURE = 0.75  # A score.
_ENOUGH = 10  # Buildings on a sheet, to judge it by.


def scores_by_sheet(observations: pd.DataFrame) -> dict[str, list[int]]:
    """By sheet id: how many of the buildings that it shows are doubtful there, and how many it shows."""
    seen = observations[observations["state"] == "present"]
    counts = (seen["score"] < _SURE).groupby(seen["sheet_id"]).agg(["sum", "size"])
    return dict(zip(counts.index, counts.to_numpy(int).tolist(), strict=True))


def doubtful_sheets(sheets: Iterable[Sheet], places: Iterable[dict[str, list[int]]]) -> list[str]:
    """The files on which most buildings are doubtful, given `scores_by_sheet` of every place."""
    doubtful, shown = Counter[str](), Counter[str]()
    for scores in places:
        for sheet_id, (unsure, count) in scores.items():
            doubtful[sheet_id] += unsure
            shown[sheet_id] += count
    return [s.file_name for s in sheets if shown[s.id] >= _ENOUGH and 2 * doubtful[s.id] > shown[s.id]]
