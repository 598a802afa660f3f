"""How well the intervals agree with years that the register already knows."""

from contextlib import suppress
from typing import Any

import pandas as pd

from pipeline.errors import BadRegister
from pipeline.register.match import ADDED
from pipeline.years import parse_year


def agreement(dated: pd.DataFrame, column: str) -> dict[str, Any]:
    """`dated` is what `date_register` returned. A map may be a little older than its year, so both ends count.

    A wide interval is easily hit, so the share comes with the widths. An open one has no earlier edition.
    """
    own, ours = dated.iloc[:, : -len(ADDED)], dated.iloc[:, -len(ADDED) :].set_axis(ADDED, axis=1)
    names = {str(name).strip().casefold(): name for name in own.columns}
    if (name := names.get(column.strip().casefold())) is None:
        raise BadRegister(f"--known: the register has no column {column}. Give one of {', '.join(list(names)[:30])}.")
    cells, years = own[name].astype("str").str.strip(), {}
    for cell in cells.dropna().unique():
        with suppress(ValueError):
            years[cell] = parse_year(cell)
    known = cells.map(years).astype("Int32")
    if len(own) and not years:
        raise BadRegister(f"--known: the column {name} holds no years. Give one with years like 1950, or dates.")
    rows = ours.assign(known=known)[known.notna() & ours["building_id"].notna()]
    early, late = (rows["known"] < rows["built_after"]).fillna(False), rows["known"] > rows["first_seen"]
    inside, widths = ~early & ~late, (rows["first_seen"] - rows["built_after"]).dropna()
    return {
        "known": int(known.count()),
        "unread": int(((cells.fillna("") != "") & known.isna()).sum()),
        "compared": len(rows),
        "inside": int(inside.sum()),
        "earlier": int(early.sum()),
        "later": int(late.sum()),
        "closed": len(widths),
        "closed_inside": int(inside[rows["built_after"].notna()].sum()),
        "median_width": float(widths.median()) if len(widths) else None,
        "mean_width": float(widths.mean()) if len(widths) else None,
    }
