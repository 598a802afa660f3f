"""A sheet index: the outline of each sheet of a series, and often its name and years, in a GIS file."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from pipeline.errors import BadCatalogue
from pipeline.grid import reprojected
from pipeline.scans.files import composed
from pipeline.sources.outlines import largest_part
from pipeline.sources.years import spelled_out, years_in
from pipeline.years import Years

_INSIDE = 0.8  # Of the smaller of a scan and a sheet, the share that must lie in the other.
_FILLED = 0.35  # Of a scan, the share that its sheet must fill, unless the names agree.
_SAME_FIT = 0.03
_NAME_COLUMNS = r"sheet|blatt|feuille|quad|name|label|file|image|scan|^(number|num|no|nr)$"
_WORD = r"\d+|[^\W\d_]+"
# Columns that can hold the year of a sheet's content, best first, with the word that gives a year in them its role.
_YEAR_COLUMNS = [
    {r"year|jahr|jaar|ann[ée]e": "revised", r"year_?from": "surveyed"},
    {r".*revis.*": "revised", r".*survey.*": "surveyed"},
    {r".*title": ""},
    {r"dat(e|um)|date_?pub.*|pub.*(year|date)|published|edition": ""},
]


@dataclass(frozen=True, eq=False)
class IndexSheet:
    number: int
    outline: shapely.Polygon
    fields: dict[str, str]

    @property
    def name(self) -> str | None:
        return next((self.fields[key] for key in ("sheet", "name", "label") if key in self.fields), None)

    @cached_property
    def names(self) -> list[str]:
        """All that it is known by, as words."""
        values = (value for key, value in self.fields.items() if re.search(_NAME_COLUMNS, key))
        return [own for own in map(_value_words, values) if own.strip()]

    def years(self) -> Years | None:
        for columns in _YEAR_COLUMNS:
            cells = [
                f"{role} {spelled_out(value)}"
                for pattern, role in columns.items()
                for key, value in self.fields.items()
                if re.fullmatch(pattern, key)
            ]
            if years := years_in("; ".join(cells)):
                return years
        return None


class SheetIndex:
    def __init__(self, path: Path) -> None:
        try:
            table = gpd.read_parquet(path) if path.suffix.lower().endswith("parquet") else gpd.read_file(path)
        except DataSourceError, DataLayerError, ValueError, OSError, shapely.errors.GEOSException:
            table = None
        if not isinstance(table, gpd.GeoDataFrame) or not shapely.area(table.geometry.dropna().values).any():
            raise BadCatalogue(f"{path}: not a readable file of polygons. Give a GeoPackage, GeoJSON or Shapefile.")
        if table.crs is None or not (table.crs.is_projected or table.crs.is_geographic):
            raise BadCatalogue(f"{path}: has no CRS. Assign the one that it was drawn in, and save it again.")
        self.crs: str = table.crs.to_string()
        records = table.drop(columns=table.geometry.name).astype("string").to_dict("index").values()
        self._sheets = [
            IndexSheet(number, largest_part(shapely.force_2d(shape or shapely.Polygon())), _fields(record))
            for number, (shape, record) in enumerate(zip(table.geometry, records or [{}] * len(table), strict=True))
        ]
        self._tree = shapely.STRtree([sheet.outline for sheet in self._sheets])

    def sheets_of(self, name: str, extent: shapely.Polygon, crs: str) -> list[IndexSheet]:
        """Those that fit a scan equally well, as editions of one sheet do. A name counts only at the right place."""
        scan = reprojected(extent, crs, self.crs)
        if not scan.is_valid:
            return []
        words, fits = _words(name), []
        for sheet in (self._sheets[number] for number in sorted(self._tree.query(scan))):
            shared = (sheet.outline & scan).area
            named = sum(
                len(value)
                for value in set(map(_value_words, sheet.fields.values()))
                if value.strip() and value in words
            )
            if shared >= _INSIDE * min(scan.area, sheet.outline.area) and (named or shared >= _FILLED * scan.area):
                fits.append((named, shared / (sheet.outline | scan).area, sheet))
        most, best = max((fit[:2] for fit in fits), default=(0, 0))
        return [sheet for named, overlap, sheet in fits if named == most and overlap >= best * (1 - _SAME_FIT)]

    def sheets_named_in(self, name: str) -> list[IndexSheet]:
        """For a scan with no place: those whose name or number is in its own, if they are editions of one sheet."""
        words = _words(name)
        lengths = [max((len(own) for own in sheet.names if own in words), default=0) for sheet in self._sheets]
        most = max(lengths)
        named = [sheet for sheet, length in zip(self._sheets, lengths, strict=True) if length == most > 0]
        outlines = [sheet.outline for sheet in named]
        is_one = shapely.intersection_all(outlines).area > (1 - _SAME_FIT) * shapely.union_all(outlines).area
        return named if is_one else []


def _value_words(value: str) -> str:
    return _words(Path(value.replace("\\", "/")).stem if "." in value else value)


def _fields(record: dict[str, str]) -> dict[str, str]:
    return {str(key).strip().lower(): value.removesuffix(".0") for key, value in record.items() if pd.notna(value)}


def _words(text: str) -> str:
    """Words and numbers between spaces, so that sheet 12 is found in `TA012` and not in `112`."""
    words = re.findall(_WORD, composed(text).casefold())
    return f" {' '.join(word.lstrip('0') or '0' for word in words)} "
