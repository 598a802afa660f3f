"""The stored ledger of ids, read a place at a time and carried on to the next publication."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from pipeline.errors import BadRunFolder, DamagedFile
from pipeline.run.folder import MANIFEST, RunFolder
from pipeline.stitch.identity import Claims, best_claims
from pipeline.storage.location import Location
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.storage.whole import not_whole
from pipeline.tables.geoparquet import Bounds, as_frame, group_bounds, joined, meets, opened, ranges, scan
from pipeline.tables.parts import ROWS_A_PART
from pipeline.tables.publish import Publication

KEPT = ["building_id", "first_seen", "last_seen", "geometry", "bbox"]
_UNCHANGED = 3.0  # Stronger than any other claim.


class Ledger:
    def __init__(self, publication: Publication | None) -> None:
        self.parts = publication.parts("ledger") if publication else []
        footers = publication.path.each(_footer, self.parts) if publication else []
        self._boxes = [group_bounds(footer) for footer in footers]
        self.highest = int(max((np.nanmax(ranges(footer, "building_id"), initial=0) for footer in footers), default=0))

    def parts_on(self, bounds: Bounds) -> list[Location]:
        return [part for part, boxes in zip(self.parts, self._boxes, strict=True) if meets(boxes, bounds).any()]


def _footer(part: Location) -> pq.FileMetaData:
    with opened(part) as stored:
        return stored.metadata


def restore_ledger(folder: RunFolder, tables: Publication) -> None:
    """Fill the gaps in the current one from its spare copy, its buildings, and the ledgers before it."""
    spare = Publication(folder.spare / tables.path.name).parts("ledger")
    listed = folder.provenance().get("private", {}).get("ledger", ())
    has_spare = len(spare) >= max(len(listed), 1) and not not_whole(folder.spare, spare)
    if not has_spare and tables.damaged(folder, "buildings"):
        raise BadRunFolder(
            f"{tables.path}: its ledger and its buildings are both damaged, and nothing else has their ids. Restore "
            f"one from a backup, or delete {folder.tables} and {folder.spare} to number the buildings afresh."
        )
    earlier = [Publication(folder.tables / name) for name in sorted(folder.tables.names() - {tables.path.name})]
    own, known = tables.parts("ledger"), np.zeros(0, np.int64)
    others = [part for other in earlier if (other.path / MANIFEST).exists() for part in other.parts("ledger")]
    for part in (*own, *spare, *tables.uncorrected("buildings"), *others):
        try:
            rows = read_rows(part, KEPT)
        except DamagedFile:
            if part in own:
                part.remove()
            continue
        rows = rows.filter(~np.isin(rows["building_id"].to_numpy(), known))
        if len(rows) and part not in own:
            write_rows(tables.path / "ledger" / f"part-restored-{len(known)}.parquet", rows)
        known = np.r_[known, rows["building_id"].to_numpy()]


def claim_ids(buildings: Location, observations: Location, parts: Sequence[Location], bounds: Bounds) -> Claims:
    """For a place's drafts, in which a `building_id` is the number of the building's row."""
    ledger, own = joined(list(scan(parts, bounds))), read_rows(buildings, KEPT[:4]).to_pandas()
    claims = Claims.none(len(own))
    same = own.rename(columns={"building_id": "building"}).merge(ledger.select(KEPT[:4]).to_pandas())
    same = same.sort_values("building_id").drop_duplicates("building")
    claims.ids[same["building"]], claims.strengths[same["building"]] = same["building_id"], _UNCHANGED
    if len(same) < len(own):
        seen = read_rows(observations)
        seen = as_frame(seen.filter(claims.ids[seen["building_id"].to_numpy()] == 0))
        free = as_frame(ledger.filter(~np.isin(ledger["building_id"].to_numpy(), claims.ids)))
        best = best_claims(pd.DataFrame(seen).rename(columns={"building_id": "building"}), free)
        claims.ids[best["building"]], claims.strengths[best["building"]] = best["building_id"], best["strength"]
    return claims


def keep_retired(parts: Sequence[Location], in_use: NDArray[np.uint8], to: Location) -> None:
    """Copy the rows of the ids that no building has now. `in_use` has a bit for each id."""
    is_retired, count = ~np.unpackbits(in_use).view(bool), 0
    held: list[pa.Table] = []
    for rows in scan(parts):
        if sum(map(len, held)) >= ROWS_A_PART:
            write_rows(to / f"part-retired-{count:05}.parquet", joined(held))
            held, count = [], count + 1
        held.append(rows.filter(is_retired[rows["building_id"].to_numpy()]))
    write_rows(to / f"part-retired-{count:05}.parquet", joined(held))
