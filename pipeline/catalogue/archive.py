"""A whole catalogue with its scans' headers, and everything that is wrong with it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from pipeline.catalogue.headers import Headers
from pipeline.catalogue.rows import Row, read_rows
from pipeline.catalogue.sheet import Sheet, inspect_sheet
from pipeline.errors import BadScan, Problems, UnreadableScan
from pipeline.grid import LON_LAT, transformer
from pipeline.stitch.graph import components
from pipeline.storage.location import Address

_STRAY_KM = 1000
_CELL_KM = 50
_EARTH_CENTRED = "EPSG:4978"


@dataclass(frozen=True, eq=False)
class Archive:
    sheets: list[Sheet]  # In an order that does not depend on the order of the rows.
    unreadable: dict[Row, UnreadableScan]  # These fail alone.
    problems: Problems  # These stop a run.
    headers: Headers


def read_archive(catalogue: Address, known_headers: dict[str, Any] | None = None) -> Archive:
    problems, sheets, unreadable = Problems(), [], {}
    rows = read_rows(catalogue, problems)
    headers = Headers(rows, known_headers or {})
    # Threads pay where a file keeps them waiting. For headers that are known, they only take turns.
    with ThreadPoolExecutor(32 if any("://" in row.location for row in rows) else 1 if known_headers else 6) as threads:
        for row, found in zip(rows, threads.map(partial(_inspected, headers), rows), strict=True):
            if isinstance(found, Sheet):
                sheets.append(found)
            elif isinstance(found, UnreadableScan):
                unreadable[row] = found
            else:
                problems.append(found)
    sheets.sort(key=lambda sheet: (sheet.year, sheet.row.name, sheet.row.location))
    strays = _strays(sheets) if sheets else {}
    problems += strays.values()
    return Archive([sheet for sheet in sheets if sheet not in strays], unreadable, problems, headers)


def _inspected(headers: Headers, row: Row) -> Sheet | BadScan:
    try:
        return inspect_sheet(row, headers)
    except BadScan as error:
        return error.with_traceback(None)


def _strays(sheets: list[Sheet]) -> dict[Sheet, BadScan]:
    """The sheets that no chain of near ones joins to the largest group."""
    lon, lat = shapely.get_coordinates(shapely.centroid([sheet.footprint(LON_LAT) for sheet in sheets])).T
    km = np.stack(transformer(LON_LAT, _EARTH_CENTRED).transform(lon, lat, np.zeros_like(lon)), axis=-1) / 1000
    cells, cell = np.unique(np.rint(km / _CELL_KM), axis=0, return_inverse=True)
    group = components(KDTree(cells).query_pairs(_STRAY_KM / _CELL_KM, output_type="ndarray").T, len(cells))[cell]
    main = np.flatnonzero(group == np.bincount(group).argmax())
    distances, nearest = KDTree(km[main]).query(km)
    return {
        sheets[n]: BadScan(
            f"{sheets[n].row.source}: it lies at {lon[n]:.2f}° E, {lat[n]:.2f}° N, over "
            f"{max(distances[n] // 100 * 100, _STRAY_KM):,.0f} km from {sheets[main[nearest[n]]].file_name} and all "
            "sheets near that. Correct its CRS or swapped axes, or give it a catalogue of its own."
        )
        for n in np.flatnonzero(group != group[main[0]])
    }
