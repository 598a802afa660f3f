"""What is probably a slip in the catalogue, though the run can go on: a scan under two years, or one that is hidden."""

import filecmp
from collections import defaultdict
from collections.abc import Iterator, Sequence

import shapely

from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.sheet import Sheet
from pipeline.cube.ingest import rank

_SHOWN = 20
_SLIVER = 0.02  # Of a sheet's ground. Two scans of one sheet never lie exactly alike.


def remarks(placed: Sequence[PlacedSheet]) -> list[str]:
    return [*_copies([own.sheet for own in placed]), *_hidden(placed)]


def shortened(lines: list[str]) -> list[str]:
    more = len(lines) - _SHOWN
    return [*lines[:_SHOWN], f"And {more:,} more, which `mapstrata plan --json` lists."] if more > 0 else lines


def _copies(sheets: list[Sheet]) -> Iterator[str]:
    by_digest = defaultdict(list)
    for sheet in sheets:
        by_digest[sheet.digest or sheet].append(sheet)
    for first, *others in by_digest.values():
        if copies := [other for other in others if other.year != first.year and _is_copy(first, other)]:
            names = " and ".join(f"{sheet.file_name} ({sheet.year})" for sheet in (first, *copies))
            yield (
                f"{names} are the same scan, so they show no change between their years. "
                "Correct the path or the year of one, or leave it out."
            )


def _is_copy(a: Sheet, b: Sheet) -> bool:
    """Their samples agree. Remote files are not fetched to compare the rest."""
    return not (a.stamp and b.stamp) or filecmp.cmp(a.row.file, b.row.file, shallow=False)


def _hidden(placed: Sequence[PlacedSheet]) -> Iterator[str]:
    by_year = defaultdict(list)
    for own in placed:
        by_year[own.sheet.year].append(own)
    for year, edition in by_year.items():
        grounds = [own.ground for own in edition]
        index = shapely.STRtree(grounds)
        middles, holders = index.query(shapely.point_on_surface(grounds), "intersects")
        for under in sorted(set(middles[middles != holders].tolist())):
            ground = grounds[under]
            over = [n for n in sorted(index.query(ground, "intersects").tolist()) if _hides(edition, n, under)]
            if (ground - shapely.union_all([grounds[n] for n in over])).area < _SLIVER * ground.area:
                names = [edition[n].sheet.file_name for n in over if (ground & grounds[n]).area > _SLIVER * ground.area]
                yield (
                    f"{edition[under].sheet.file_name} lies wholly on the ground of {', '.join(names)}, also of "
                    f"{year}, and only one sheet of a year is read there. Correct a year, or leave one out."
                )


def _hides(edition: list[PlacedSheet], over: int, under: int) -> bool:
    """Of equals in rank, the one in which a place lies deeper is read. So it must hold the other whole."""
    upper, lower = edition[over], edition[under]
    if over == under or upper.survey.opaque < 1 - _SLIVER:
        return False
    if rank(upper) != rank(lower):
        return rank(upper) < rank(lower)
    holds, is_held = ((a.ground - b.ground).area < _SLIVER * a.ground.area for a, b in ((lower, upper), (upper, lower)))
    return holds and (not is_held or over < under)
