"""How much each sheet leaves out, by size of building, to judge by the other editions of its ground."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from model_core.decoding import LEAST_OMISSION
from model_core.measurements import FINDINGS, denied, shown
from pipeline.segment.chunk import CHUNK_RESULT
from pipeline.storage.location import Location
from pipeline.storage.parquet import read_rows

# A sheet's id, a class of size, what is counted, and the count. Beside `shown`, `between` and `missed`, a year counts
# the buildings which that earlier edition shows on the sheet's ground.
Count = tuple[str, int, str, int]
Omissions = dict[str, dict[int, float]]  # By sheet id and class of size. `_ANY` is for all sizes together.
_ANY = -99
_LASTING = 0.5  # A sheet that shows less than this share of an earlier edition's buildings has left some out.
_PRIOR_BUILDINGS = 30  # So many that were not left out are added to each count.


def size_class(side_m: ArrayLike) -> NDArray[np.int64]:
    """Each has twice the side of the one before."""
    return np.asarray(np.floor(np.log2(np.maximum(side_m, 0.01))), np.int64)


def count_sightings(results: Location, names: Sequence[str]) -> list[Count]:
    """Of these chunks. The counts of several places add up."""
    tables = results.each(lambda name: read_rows(results / name).drop_columns("geometry"), names)
    rows = pa.concat_tables([CHUNK_RESULT.empty_table().drop_columns("geometry"), *tables]).to_pandas()
    rows["chunk"] = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    findings = rows[list(FINDINGS)].to_numpy()
    rows["shown"] = shown(findings) > 0.5
    rows = rows[(rows["shown"] | (denied(findings) > 0.5)) & rows["is_own"]]
    rows = rows.assign(size=size_class(rows["side_m"]), track=rows.groupby(["chunk", "track"]).ngroup())
    span = rows["year"].where(rows["shown"]).groupby(rows["track"])
    is_between = (span.transform("min") < rows["year"]) & (rows["year"] < span.transform("max"))
    counted = {"shown": rows["shown"], "between": is_between, "missed": is_between & ~rows["shown"]}
    for year, own in rows[rows["shown"]].groupby("year"):
        counted[str(year)] = rows["track"].isin(own["track"]) & (rows["year"] > year)
    return [
        (sheet, int(size), what, int(count))
        for what, is_counted in counted.items()
        for (sheet, size), count in rows[is_counted].value_counts(["sheet_id", "size"]).items()
    ]


def omissions(counts: Iterable[Count]) -> Omissions:
    """Only where they exceed what the decoder allows any sheet."""
    totals: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for sheet, size, what, count in counts:
        totals[sheet, size][what] += count
        totals[sheet, _ANY][what] += count
    found: Omissions = defaultdict(dict)
    for (sheet, size), own in sorted(totals.items()):
        if (share := max(_missed_share(own) if size != _ANY else 0, _lost_share(own))) > LEAST_OMISSION:
            # In coarse steps, so that a change on one corner of a sheet seldom dates all of it again.
            found[sheet][size] = 2 ** (round(2 * np.log2(share)) / 2)
    return dict(found)


def _missed_share(counts: Counter[str]) -> float:
    """Of the buildings that editions on both sides show. One alone may have been rebuilt."""
    return max(counts["missed"] - 1, 0) / (counts["between"] + _PRIOR_BUILDINGS)


def _lost_share(counts: Counter[str]) -> float:
    """Of the buildings that it should at least have, by more than chance. This needs no later edition."""
    before = max((count for what, count in counts.items() if what.isdigit()), default=0)
    return (_LASTING * before - counts["shown"] - 1.2 * sqrt(before)) / (_LASTING * before) if before else 0


def omission_of(found: Omissions, sheet_ids: pd.Series, side_m: ArrayLike) -> NDArray[np.float64]:
    """For buildings of these sizes on these sheets."""
    codes, pairs = pd.MultiIndex.from_arrays([sheet_ids, size_class(side_m)]).factorize()
    shares = [max(found.get(sheet, {}).get(own, 0) for own in (size, _ANY)) for sheet, size in pairs]
    return np.array(shares, float)[codes]
