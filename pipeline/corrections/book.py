"""A run's corrections beside its current tables: reading them, and making new ones."""

from functools import lru_cache
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from pipeline.corrections.amend import amended
from pipeline.corrections.match import matched_ids
from pipeline.corrections.redate import redated
from pipeline.corrections.stored import Correction, State, read_corrections
from pipeline.errors import BadSettings
from pipeline.run.folder import RunFolder
from pipeline.tables.geoparquet import as_frame, rows_with
from pipeline.tables.publish import Publication

Rows = tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]  # Of `buildings` and of `observations`.


class Book:
    """Each change is stored at once. `pipeline.corrections.apply.republish` brings them into the tables."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.tables = folder, Publication.whole(folder)
        manifest, stored = (self.tables.path / "manifest.json").read_json(), read_corrections(folder)
        self._sheets: list[dict[str, Any]] = manifest["catalogue"]["sheets"]
        self._parts = {table: self.tables.uncorrected(table) for table in ("buildings", "observations")}
        self._applied: dict[str, int] = manifest.get("corrections", {}).get("matched", {})
        ids = matched_ids([own for own in stored if own.name not in self._applied], self._parts["buildings"])
        ids = {name: own for name, own in ids.items() if own not in self._applied.values()} | self._applied
        self.corrections = {ids[own.name]: own for own in stored if own.name in ids}
        if self.corrections and any(sheet.get("earlier_years") for sheet in self._sheets):
            self.corrections = redated(self.corrections, self.rows(list(self.corrections))[1], self._sheets)
        partly = set(manifest.get("corrections", {}).get("unmatched", ())) & set(self._applied)  # An edition has gone.
        self.unmatched = [own for own in stored if own.name not in ids or own.name in partly]
        self.can_publish = "corrections" in manifest
        self._found = lru_cache(256)(self._find)

    def rows(self, ids: list[int]) -> Rows:
        """As the model found them."""
        buildings, seen = (as_frame(rows_with(own, "building_id", np.array(ids))) for own in self._parts.values())
        return buildings, seen

    def originals(self) -> gpd.GeoDataFrame:
        """The model's own rows of the buildings that the current tables have corrected or dropped."""
        return as_frame(rows_with(self._parts["buildings"], "building_id", np.array([*self._applied.values()])))

    def _find(self, building_id: int) -> Rows:
        if not 0 < building_id < 2**63 or (rows := self.rows([building_id]))[0].empty:
            raise BadSettings(f"{self.folder.path}: has no building {building_id}. Take the id from its tables.")
        return rows

    def building(self, building_id: int, corrected: bool = True) -> Rows:
        """One that is rejected keeps its observations here, and has no row of `buildings`."""
        buildings, seen = self._found(building_id)
        if not corrected or not (own := self.corrections.get(building_id)):
            return buildings.copy(), seen.copy()
        rows = amended(buildings, seen, {building_id: own}, self._sheets)
        return (rows[0], seen.copy()) if rows[0].empty else rows

    def all_corrected(self) -> tuple[Rows, Rows]:
        """The buildings that have a correction, before it and after."""
        before = self.rows(list(self.corrections))
        return before, amended(*before, self.corrections, self._sheets)

    def accept(self, building_id: int) -> None:
        """Its whole history holds as it is now, whatever a later model says."""
        seen, own = self._found(building_id)[1].query("state != 'unknown'"), self.corrections.get(building_id)
        shown = dict(zip(seen["year"].tolist(), seen["state"], strict=True))
        self._change(building_id, verdict="accepted", states=shown | (own.states if own else {}))

    def reject(self, building_id: int) -> None:
        self._change(building_id, verdict="rejected")

    def mark(self, building_id: int, year: int, state: State) -> None:
        seen, own = self._found(building_id)[1], self.corrections.get(building_id)
        if state not in ("present", "absent") or not pd.notna(seen.loc[seen["year"] == year, "sheet"]).any():
            raise BadSettings(f"building {building_id}: cannot be {state} in {year}. Give a year with a sheet on it.")
        verdict = own.verdict if own and (own.verdict, state) != ("rejected", "present") else None
        self._change(building_id, verdict=verdict, states=(own.states if own else {}) | {year: state})

    def forget(self, building_id: int) -> None:
        self.restore(building_id, None)

    def restore(self, building_id: int, correction: Correction | None) -> None:
        if correction:
            (self.folder.corrections / correction.name).write(correction.model_dump_json(indent=1).encode())
        if (own := self.corrections.get(building_id)) and own.name != (correction and correction.name):
            (self.folder.corrections / own.name).remove()
        self.corrections.pop(building_id, None)
        self.corrections |= {building_id: correction} if correction else {}

    def _change(self, building_id: int, **changes: object) -> None:
        row = self._found(building_id)[0].iloc[0]
        own = self.corrections.get(building_id) or Correction(
            building_id=building_id, outline=row.geometry.wkt, first_seen=row.first_seen, last_seen=row.last_seen
        )
        self.restore(building_id, own.model_copy(update=changes))
