"""Join many shapes to the buildings near them, a row group at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import shapely

from pipeline.stitch.dating import YEARS
from pipeline.storage.location import Location
from pipeline.tables.geoparquet import group_bounds, opened

_COLUMNS = ["building_id", "geometry", *YEARS, "confidence", "flags"]


def nearby(buildings: Sequence[Location], index: shapely.STRtree, reach_m: float) -> Iterator[pd.DataFrame]:
    """A building's row for each indexed shape within reach of it, with that `asker`'s number and the `distance_m`."""
    shapes, pad = index.geometries, np.array([[-reach_m], [-reach_m], [reach_m], [reach_m]])
    for part in buildings:
        with opened(part) as stored:
            for group, box in enumerate(shapely.box(*group_bounds(stored.metadata) + pad)):
                if not len(index.query(box)):
                    continue
                boxes = np.array(stored.read_row_group(group, ["bbox"]).flatten().columns) + pad
                row, asker = index.query(shapely.box(*boxes))
                if len(row):
                    distinct, row = np.unique(row, return_inverse=True)
                    rows = stored.read_row_group(group, _COLUMNS, use_pandas_metadata=True).take(distinct).to_pandas()
                    pairs = rows.assign(geometry=shapely.from_wkb(rows["geometry"].to_numpy())).iloc[row]
                    distances = shapely.distance(pairs["geometry"].to_numpy(), shapes[asker])
                    yield pairs.assign(asker=asker, distance_m=distances)[distances <= reach_m]
