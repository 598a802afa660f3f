"""Which outlines of different buildings and years lie on the same ground."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray


def shared_sites(rows: pd.DataFrame) -> NDArray[np.intp]:
    """Positions `(2, n)` of an earlier and a later row whose outlines meet, the first its `building`'s last
    sighting or the second its first. Only those few are indexed, which is what makes this cheap.
    """
    building, year, shapes = (rows[column].to_numpy() for column in ("building", "year", "geometry"))
    seen = np.flatnonzero(rows["state"] == "present")
    covered, shown = (pd.Series(year[own]).groupby(building[own]) for own in (slice(None), seen))
    is_first, is_last = (
        (year[seen] == shown.transform(end).to_numpy()) & (year[seen] != covered.transform(end).to_numpy()[seen])
        for end in ("min", "max")
    )
    ends = np.flatnonzero(is_first | is_last)
    other, end = shapely.STRtree(shapes[seen[ends]]).query(shapes[seen])
    end = ends[end]
    is_earlier = year[seen[end]] < year[seen[other]]
    fits = np.where(is_earlier, is_last[end], is_first[end] & (year[seen[end]] > year[seen[other]]))
    pairs = seen[np.where(is_earlier, [end, other], [other, end])]
    pairs = np.unique(pairs[:, fits & (building[pairs[0]] != building[pairs[1]])], axis=1)
    return np.asarray(pairs[:, shapely.intersects(*shapes[pairs])])
