"""A verdict on an edition stays with its sheet when the catalogue gives that another year."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pipeline.corrections.stored import Correction


def redated(
    corrections: Mapping[int, Correction], observations: pd.DataFrame, sheets: list[dict[str, Any]]
) -> dict[int, Correction]:
    """The corrections, by building, with the years that their sheets have now. `sheets` are the manifest's."""
    earlier = {(own["sheet"], own["year"]): own["earlier_years"] for own in sheets if own.get("earlier_years")}
    mapped = list(observations[["building_id", "sheet", "year"]].dropna().itertuples(index=False))
    in_use = {(building_id, year) for building_id, _, year in mapped}
    states = {building_id: dict(own.states) for building_id, own in corrections.items()}
    for building_id, sheet, year in mapped:
        for old in reversed(earlier.get((sheet, year), [])):
            if old in states[building_id] and (building_id, old) not in in_use:
                states[building_id].setdefault(year, states[building_id].pop(old))
    return {number: own.model_copy(update={"states": states[number]}) for number, own in corrections.items()}
