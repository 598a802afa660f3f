"""Decode the measurements of a place: which buildings stood, and what each edition shows of them."""

import numpy as np
import pandas as pd
import shapely

from model_core.decoding import decode
from model_core.measurements import FINDINGS, HIDDEN, certain, denied, shown

_OMITTING = 0.05  # A sheet that leaves out more than this share is the reason for what it does not show.
_GROWTH = 1.15  # Of an extension's area.


def decoded(measurements: pd.DataFrame) -> pd.DataFrame:
    """The observations, ordered by building and year, with `building` numbered anew.

    The measurements come in that order too, each with its sheet's `omission`. An observation has its `state`, and
    the `certainty` of an absence. `displaced` is an absence with another building on the site.
    """
    if measurements.empty:
        return measurements.assign(state="", certainty=0.0, displaced=False, extended=False)
    track = pd.factorize(measurements["building"])[0]
    edition = measurements.groupby("building").cumcount().to_numpy()
    rows = np.full((track[-1] + 1, edition.max() + 1), -1)  # A short series is filled up with editions that hide all.
    rows[track, edition] = np.arange(len(track))
    findings = np.r_[measurements[list(FINDINGS)].to_numpy(), [certain(HIDDEN)]]
    outlined, omission = np.r_[measurements["geometry"].notna(), False], np.r_[measurements["omission"], 0]
    histories = decode(findings[rows], outlined[rows], omission[rows])

    building, _ = at = (rows[histories.track] >= 0).nonzero()
    taken, present, absent = rows[histories.track][at], histories.present[at], histories.absent[at]
    seen, findings = measurements.iloc[taken].reset_index(drop=True), findings[taken]
    is_within = (histories.present.cumsum(axis=1) * histories.present[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)[at]
    is_denied = denied(findings) > 0.5
    why = np.select(
        [is_denied & (seen["omission"] > _OMITTING), is_denied & is_within], ["omitted", "missed"], "unclear"
    )
    seen = seen.assign(
        building=building,
        state=np.select([present, absent], ["present", "absent"], "unknown"),
        reason=seen["reason"].astype("str").fillna(pd.Series(why)).mask(present | absent),
        score=seen["score"].where(present).fillna(pd.Series(shown(findings), dtype="float32").where(present | absent)),
        geometry=seen["geometry"].where(present, None),
        certainty=histories.certainty[at],
        displaced=absent & (seen["changed"] > seen["absent"]),
    )
    return seen.assign(extended=_extensions(seen[present]).reindex(seen.index, fill_value=False))


def _extensions(sightings: pd.DataFrame) -> pd.Series:
    """Which are larger than the sighting before, where the linker has seen a wing between the two."""
    areas = pd.Series(shapely.area(sightings["geometry"].to_numpy()), sightings.index)
    before = sightings.assign(area=areas).groupby("building")[["area", "resized"]].shift()
    return (areas > _GROWTH * before["area"]) & ((sightings["resized"] > 0.5) | (before["resized"] > 0.5))
