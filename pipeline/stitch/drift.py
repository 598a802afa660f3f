"""How far an edition has moved the buildings of a chunk, which shows that it was drawn anew."""

import numpy as np
import pandas as pd
import shapely

_LEAST_BUILDINGS = 8  # With fewer, the changes themselves would pass for a drift.


def drifts_m(rows: pd.DataFrame) -> pd.Series:
    """For each sighting, the median move since the sighting before, over its chunk and year.

    The rows come ordered by track and year.
    """
    seen = rows.loc[rows["state"] == "present", ["chunk", "year", "track", "geometry"]]
    steps = np.diff(shapely.bounds(seen["geometry"].to_numpy()), axis=0, prepend=np.nan)
    moves = pd.Series(np.hypot(*(steps[:, :2] + steps[:, 2:]).T) / 2, seen.index).where(seen["track"].diff() == 0)
    alike = moves.groupby([seen["chunk"], seen["year"]])
    return alike.transform("median").where(alike.transform("count") >= _LEAST_BUILDINGS)
