"""The align stage's work on one sheet: survey its scan, and place it against the sheets that are placed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import shapely

from pipeline.align.match import Matcher
from pipeline.align.placed import UNMOVED, PlacedSheet
from pipeline.align.shift import MAX_OFFSET_M, Shift
from pipeline.catalogue.sheet import Sheet
from pipeline.scans.survey import survey
from pipeline.storage.location import Location

_TRIES, _MOST_NEIGHBOURS = 3, 120
_SAME_PLACE = 0.3  # Of the smaller of two sheets. Less is a neighbour that is a little misplaced, or has a collar.


def align_sheet(
    record: Location,
    sheet: Sheet,
    neighbours: Sequence[tuple[Sheet, Location]],
    against: str,
    crs: str,
    kept: Location | None,
    by_content: Location | None,
) -> None:
    """`neighbours` lie near it; those whose record exists are placed. `kept` is a shift that must not change.

    `by_content` gets a copy of a shift into the frame, where it is found again if the scan is renamed or moved.
    """
    own = PlacedSheet(sheet, crs, survey(sheet))
    if kept:
        shift = PlacedSheet.read(kept, sheet, crs).shift
    elif sheet.row.is_aligned:
        shift = Shift(outcome="stated", anchor=_as_anchor(own))
    elif neighbours and not own.survey.paper:  # With no ink on it, it must not set the frame for the others.
        shift = Shift(outcome="unmatched", frame=sheet.id)
    else:
        by_time = sorted(neighbours, key=lambda pair: abs(pair[0].year - sheet.year))
        placed = (PlacedSheet.read(path, other, crs) for other, path in by_time if path.exists())
        shift = _measure(own, list(islice(placed, _MOST_NEIGHBOURS)))
    own = replace(own, shift=replace(shift, against=against))
    if by_content and shift.in_frame:
        own.write(by_content)
    own.write(record)


def is_same_place(a: shapely.Geometry, b: shapely.Geometry, share: float = _SAME_PLACE) -> bool:
    return bool((a & b).area > share * min(a.area, b.area))


def _measure(own: PlacedSheet, placed: list[PlacedSheet]) -> Shift:
    """Sheets in the run's frame are tried first. What is near in time looks most alike."""
    placed = [other for other in placed if other.survey.paper]
    rivals = [other for other in placed if _must_match(own, other)]
    if not rivals:
        placed = [other for other in placed if other.shift.in_frame and _may_overlap(own, other)]
    placed.sort(
        key=lambda other: (other.shift.frame != "", abs(other.sheet.year - own.sheet.year), other not in rivals)
    )
    for frame in dict.fromkeys(other.shift.frame for other in placed if other in rivals or not rivals):
        references = [other for other in placed if other.shift.frame == frame]
        # The nearest edition may be the one that is blank, damaged or drawn quite differently.
        for _ in range(_TRIES):
            if shift := Matcher(own, references).measure():
                anchor = next((other for other in references if other in rivals), references[0]).shift.anchor
                return replace(shift, outcome="adrift" if frame else "aligned", frame=frame, anchor=anchor)
            tried = next((other for other in references if other in rivals), references[0]).sheet.year
            references = [other for other in references if other.sheet.year != tried]
            if not any(other in rivals for other in references):
                break
    # Older sheets that are stated to be aligned were placed first, but the newest edition needs nobody's word.
    rivals, placed = ([other for other in some if not _only_went_first(own, other)] for some in (rivals, placed))
    if rivals or (placed and Matcher(own, placed).shares_ink()):
        return Shift(outcome="unmatched", frame=own.sheet.id)
    return replace(UNMOVED, anchor=_as_anchor(own))


def _as_anchor(own: PlacedSheet) -> tuple[str, float, float]:
    return own.sheet.lasting_name, *own.sheet.middle(own.crs)


def _only_went_first(own: PlacedSheet, other: PlacedSheet) -> bool:
    return other.shift.outcome == "stated" and other.sheet.year < own.sheet.year


def _must_match(own: PlacedSheet, other: PlacedSheet) -> bool:
    """Scans that are mostly transparent can lie on the same ground and have none in common."""
    return is_same_place(own.drawn, other.drawn) and own.survey.opaque + other.survey.opaque > 1 + _SAME_PLACE


def _may_overlap(own: PlacedSheet, other: PlacedSheet) -> bool:
    """Whether they share more than a sliver, or are so small that an offset could hide that they do."""
    sliver_m = 24 * own.sheet.pixel_m(own.crs)
    return not (own.ground & other.ground).buffer(-sliver_m).is_empty or is_same_place(
        own.ground, other.ground.buffer(MAX_OFFSET_M)
    )
