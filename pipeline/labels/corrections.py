"""A run's corrections as labels: each judged building, in the editions that were judged, with a little around it."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from model_core.errors import BadLabels
from pipeline.corrections.book import Book
from pipeline.labels.dataset import Dataset
from pipeline.labels.ground import Ground
from pipeline.run.folder import RunFolder
from pipeline.run.stored_cube import StoredCube
from pipeline.tables.nearby import nearby

_AROUND_PX, _CLEARANCE_PX = 24, 2
_SURE = 0.8


def read_corrected(folder: RunFolder) -> Dataset:
    """Training blanks what is not labelled, so the neighbours that the model is sure of are labelled too.

    The others are cut out. Where an edition is marked present against the model, the outline is another edition's.
    """
    book, ground = Book(folder), Ground(StoredCube(folder))
    if not book.corrections:
        raise BadLabels(
            f"{folder.path}: a run needs labels. Give a file of them as --labels, or judge buildings in "
            "`mapstrata review`."
        )
    (found, found_seen), (_, corrected) = book.all_corrected()
    pixel_m, newest, judged = ground.grid.resolution_m, found.set_index("building_id").geometry, []
    for number, year, state, sheet in found_seen[["building_id", "year", "state", "sheet"]].itertuples(index=False):
        own = book.corrections[number]
        if pd.notna(sheet) and (state == "present" if own.verdict == "rejected" else year in own.states):
            judged.append((number, year, newest[number].envelope.buffer(_AROUND_PX * pixel_m, join_style="mitre")))
    areas = gpd.GeoDataFrame(judged, columns=["feature", "year", "geometry"], crs=found.crs)

    index = shapely.STRtree(areas.geometry.to_numpy())
    near = {own for pairs in nearby(book.tables.uncorrected("buildings"), index, 0) for own in pairs["building_id"]}
    others, seen = book.rows(sorted(near - set(book.corrections)))
    seen = seen.join(others.set_index("building_id")[["confidence", "geometry"]].add_prefix("own_"), on="building_id")
    is_doubtful = (seen["own_confidence"] < _SURE) | (seen["state"] == "unknown")
    shapes = pd.concat([corrected, seen[~is_doubtful]]).query("state == 'present'")
    for year, doubtful in seen[is_doubtful].groupby("year"):
        holes = shapely.union_all(shapely.buffer(doubtful["own_geometry"].to_numpy(), _CLEARANCE_PX * pixel_m))
        holes -= shapely.union_all(corrected.loc[corrected["year"] == year, "geometry"].to_numpy())
        areas.loc[areas["year"] == year, "geometry"] = areas[areas["year"] == year].difference(holes)
    shapes = shapes[["year", "geometry"]].assign(identity=np.nan).reset_index(drop=True)
    return {"train": ground.examples(str(folder.corrections), areas[areas.area > 0], shapes, layer=False)}
