"""Bring corrections into a publication. The files that they change are kept beside it as the model made them."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.corrections.amend import amended
from pipeline.corrections.match import matched_ids
from pipeline.corrections.redate import redated
from pipeline.corrections.stored import Correction, digest_of, read_corrections
from pipeline.errors import BadRunFolder
from pipeline.files import fingerprint
from pipeline.run.folder import PUBLIC_TABLES, RunFolder
from pipeline.run.workers import wait_until
from pipeline.stitch.dating import are_demolished
from pipeline.storage.location import Location
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.tables.geoparquet import as_frame, as_rows, joined, rows_with
from pipeline.tables.publish import PRIVATE_TABLES, Publication, publish


def apply_corrections(new: Publication, corrections: list[Correction], sheets: list[dict[str, Any]]) -> dict[str, Any]:
    """To tables that are not yet published. Returns what their manifest is to say of it."""
    ids = matched_ids(corrections, new.uncorrected("buildings"))
    by_id = {ids[own.name]: own for own in corrections if own.name in ids}
    unmatched = [own.name for own in corrections if own.name not in ids]
    said: dict[str, Any] = {"digest": digest_of(corrections), "matched": ids, "unmatched": unmatched}
    if not by_id:
        return said | {"buildings": 0, "demolished": 0}
    wanted = np.array(list(by_id))
    before = [as_frame(rows_with(new.uncorrected(t), "building_id", wanted)) for t in ("buildings", "observations")]
    by_id = redated(by_id, before[1], sheets)
    after = amended(before[0], before[1], by_id, sheets)
    for table, rows in zip(("buildings", "observations"), after, strict=True):
        for part in new.uncorrected(table):
            if np.isin(read_rows(part, ["building_id"])["building_id"].to_numpy(), wanted).any():
                _rewrite(new, table, part, _patched(read_rows(part), wanted, as_rows(rows)))
    dropped = pa.array(np.setdiff1d(wanted, after[0]["building_id"]))
    for part in new.uncorrected("lineage"):
        whole = read_rows(part)
        if len(kept := whole.filter(~pc.field("parent_id").isin(dropped) & ~pc.field("child_id").isin(dropped))) < len(
            whole
        ):
            _rewrite(new, "lineage", part, kept)
    mapped = before[1][before[1]["sheet"].notna()].groupby("building_id")["year"].agg(set)
    said["unmatched"] += [own.name for number, own in by_id.items() if set(own.states) - mapped[number]]
    gone = int(are_demolished(after[0]).sum() - are_demolished(before[0]).sum())
    return said | {"buildings": -len(dropped), "demolished": gone}  # By how much each count has changed.


def _patched(rows: pa.Table, ids: np.ndarray, new: pa.Table) -> pa.Table:
    """The new rows take the places of those that have these ids."""
    own = rows["building_id"].to_numpy()
    is_old = np.isin(own, ids)
    places = dict(zip(own[is_old].tolist(), np.flatnonzero(is_old).tolist(), strict=True))
    new = new.filter(np.isin(new["building_id"].to_numpy(), own[is_old])).select(rows.column_names)
    order = np.r_[np.flatnonzero(~is_old), [places[number] for number in new["building_id"].to_pylist()]]
    new = new.cast(rows.schema.with_metadata(new.schema.metadata))
    return joined([rows.filter(~is_old), new]).take(np.argsort(order, kind="stable"))


def _rewrite(new: Publication, table: str, part: Location, rows: pa.Table) -> None:
    if (kept := new.kept_aside(table) / part.name) != part:
        part.copy(kept)
    write_rows(new.path / table / part.name, rows)


def republish(folder: RunFolder) -> bool:
    """Publish the current tables again with the corrections as they are now, unless they have them already."""
    with folder.locked() as is_safe:
        corrections, current = read_corrections(folder), Publication.whole(folder)
        manifest = json.loads((current.path / "manifest.json").read())
        if (digest := digest_of(corrections)) == manifest.get("corrections", {}).get("digest"):
            return False
        if "corrections" not in manifest:
            raise BadRunFolder(
                f"{folder.path}: its tables are of an earlier release. Repeat its `mapstrata run`, which applies the "
                "corrections; they are stored."
            )
        new = Publication(folder.tables / fingerprint(current.path.name, digest)[:12])
        copies = [(part, new.path / table / part.name) for table in PRIVATE_TABLES for part in current.parts(table)]
        for table in (*PUBLIC_TABLES, *(f"layers/{name}" for name in folder.published_layers())):
            parts = current.uncorrected(table)
            copies += zip(parts, new.new_parts(table, len(parts)), strict=False)
        new.path.each(lambda pair: pair[0].copy(pair[1]), copies)
        said = apply_corrections(new, corrections, manifest["catalogue"]["sheets"])
        layers = {name: manifest["layers"][name] for name in folder.published_layers()}
        wait_until(is_safe)
        publish(folder, new, current, manifest | {"corrections": said, "layers": layers})
    return True
