"""Say which building came from which, where one ends and another begins on its site."""

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from model_core.scale import OTHER_SCALE

LINEAGE = pa.schema([("parent_id", pa.int64()), ("child_id", pa.int64()), ("kind", pa.string()), ("year", pa.int32())])
_ON_SITE = 0.2  # Of the smaller of two footprints.


def trace_lineage(observations: pd.DataFrame) -> pd.DataFrame:
    """The rows of `LINEAGE`, in the numbers of `building`. The observations come ordered by building and year."""
    told = observations[observations["state"] != "unknown"]
    old, new = (_ends(told, step) for step in (-1, 1))
    pairs = shapely.STRtree(new["geometry"].to_numpy()).query(old["geometry"].to_numpy())
    old, new = old.iloc[pairs[0]].reset_index(drop=True), new.iloc[pairs[1]].reset_index(drop=True)
    shapes = [own["geometry"].to_numpy() for own in (old, new)]
    follows = (old["beyond"] == new["year"]) & (new["beyond"] == old["year"])
    # A smaller scale draws one block for several houses.
    follows &= (old["scale"] / new["scale"]).fillna(new["zoom"] / old["zoom"]).between(1 / OTHER_SCALE, OTHER_SCALE)
    follows &= shapely.area(shapely.intersection(*shapes)) > _ON_SITE * np.minimum(*map(shapely.area, shapes))
    lineage = pd.DataFrame({"parent_id": old["building"], "child_id": new["building"], "year": new["year"]})[follows]
    several = [lineage.duplicated(column, keep=False) for column in ("child_id", "parent_id")]
    return lineage.assign(kind=np.select(several, ["merge", "split"], "replacement"))[LINEAGE.names]


def _ends(told: pd.DataFrame, step: int) -> pd.DataFrame:
    """The sightings whose building is absent in the next edition that tells, or for 1 in the one before.

    That edition's year is `beyond`.
    """
    other = told.groupby("building")[["state", "year"]].shift(step)
    return told.assign(beyond=other["year"])[(told["state"] == "present") & (other["state"] == "absent")]
