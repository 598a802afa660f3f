"""Sheets of the USGS Historical Topographic Map Collection, chosen from its inventory CSV."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import quote

from pyproj import CRS

from pipeline.errors import BadCatalogue, BadScan, BadSettings
from pipeline.grid import LON_LAT, LonLatBox, reprojected, transformer
from pipeline.scans.placement import read_placement
from pipeline.sources.downloads import DownloadFailed, Downloads, is_url, progress, shown
from pipeline.sources.images import fetch_geotiff
from pipeline.sources.listing import Entry, Listing, check_sheet_count
from pipeline.spreadsheet import parse_number, read_table
from pipeline.years import Years, parse_year

_GEOTIFFS = "https://prd-tnm.s3.amazonaws.com/StagedProducts/Maps/HistoricalTopo/GeoTIFF"
_MAX_UNPLACED = 25  # Sheets that are downloaded just to see whether they touch the box.
_NAD27 = "EPSG:4267"
_DATUMS = {"NAD27": _NAD27, "NAD83": "EPSG:4269", "WGS84": LON_LAT}
_EDGES = ("westbc", "w_long"), ("southbc", "s_lat"), ("eastbc", "e_long"), ("northbc", "n_lat")
_HEADERS = [{"map_name", "date_on_map", "map_scale"}, {"map_name", "date_on_map", "scale"}, {"mapname", "dateonmap"}]
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _Record:
    """A row of any of the inventory's three forms, which name their columns differently."""

    where: str
    cells: dict[str, str]

    def text(self, *columns: str) -> str:
        values = (self.cells.get(name) or self.cells.get(name.replace("_", "")) for name in columns)
        return next((value for value in values if value and value.lower() not in ("na", "n/a")), "")

    def number(self, *columns: str, parse: Callable[[str], float] = parse_number) -> float | None:
        try:
            return parse(text) if (text := self.text(*columns)) else None
        except ValueError as error:
            raise BadCatalogue(f"{self.where}, column {columns[0]}: {error}") from None

    def year(self, column: str) -> int:
        """Zero if there is none."""
        return 0 if self.text(column) == "0" else int(self.number(column, parse=parse_year) or 0)

    @property
    def name(self) -> str:
        return self.text("map_name")

    @property
    def scan_id(self) -> str:
        return _whole(self.text("scan_id", "linkto_metadata"))

    @property
    def scale(self) -> str:
        return _whole(self.text("map_scale", "scale").rpartition(":")[2])

    @property
    def datum(self) -> str | None:
        return _DATUMS.get(self.text("hdatum_printed", "datum").upper().replace(" ", ""))

    @property
    def edges(self) -> tuple[float, ...] | None:
        edges = tuple(edge for columns in _EDGES if (edge := self.number(*columns)) is not None)
        if edges and (len(edges) < 4 or max(map(abs, edges)) > 180 or edges[1] >= edges[3]):
            raise BadCatalogue(f"{self.where}: the bounds are not a box in degrees. Use the inventory as published.")
        return edges or None

    @property
    def _sources(self) -> list[int]:
        return [year for step in ("aerial_photo", "field_check", "survey") if (year := self.year(f"{step}_year"))]

    @property
    def seen(self) -> int:
        """When the ground was last looked at for this sheet. An edit alone is no new look."""
        return max(*(self._sources or [self.year("date_on_map")]), self.year("photo_revision_year"))

    @property
    def years(self) -> Years:
        """A photo inspection changed nothing on the map, and an imprint is only a printing."""
        if not (dated := self.year("date_on_map")):
            raise BadCatalogue(f"{self.where}: {self.name} has no date on map. Fill it in, or remove the row.")
        return Years(min([dated, *self._sources[:1]]), max(self.seen, self.year("edit_year")))

    @property
    def quadrangle(self) -> object:
        return self.edges or (self.name.casefold(), self.text("primary_state")), self.scale

    @property
    def is_photograph(self) -> bool:
        return "quad" in self.text("orthophoto").lower() or "orthophotoquad" in self.text("variations").lower()

    def url(self, mirror: str | None) -> str:
        """Not a URL where the inventory says that the sheet has no GeoTIFF."""
        if (listed := self.text("geotiff_url", "aws_url")) and not (mirror and is_url(listed)):
            return listed
        if known := listed or self.text("download_product_s3"):
            stem = shown(known).rpartition("/")[2].rpartition(".")[0]
        else:
            parts = self.text("primary_state"), self.name, self.scan_id, self.year("date_on_map"), self.scale, "geo"
            stem = quote("_".join(map(str, parts)), safe="")
        base, mark, query = (mirror or _GEOTIFFS).partition("?")
        return f"{base.rstrip('/')}/{stem[:2]}/{stem}.tif{mark}{query}"


def list_usgs(
    inventory: Path,
    downloads: Downloads,
    *,
    box: LonLatBox | None,
    scales: list[int],
    names: list[str],
    years: range,
    mirror: str | None = None,
    link: bool = False,
) -> Listing:
    if not (box or names):
        raise BadSettings(f"{inventory}: no place was given. Add --bbox W S E N, or --name with a quadrangle's name.")
    if mirror and not is_url(mirror):
        raise BadSettings(f"--mirror {shown(mirror)}: not a web address. Give one that starts with https://.")
    records = _chosen(inventory, box, scales, names, years)
    unplaced = sum(not record.edges for record in records)
    if box and not names and unplaced > (0 if link else _MAX_UNPLACED):
        raise BadSettings(
            f"{inventory}: gives no bounds for {unplaced:,} sheets, so --bbox cannot choose among them. "
            "Add --name with a quadrangle's name, or use the present-day inventory."
        )
    listing, edited = Listing(), _only_edited([record for record in records if is_url(record.url(None))])
    with progress(len(records), "sheets") as bar:
        for record in records:
            try:
                entries = _entries(record, record.url(mirror), None if link else downloads, box)
                listing.entries += (replace(entry, presence_only=record in edited) for entry in entries)
            except (DownloadFailed, BadScan) as error:
                listing.failures.append(f"{record.name} {record.years.last}: {error}")
            bar.update()
    return listing


def dates_by_scan_id(inventory: Path, scan_ids: set[str]) -> dict[str, tuple[Years, bool]]:
    """The years of each scan, and whether it proves presence only."""
    records = [record for record in _records(inventory) if record.scan_id in scan_ids]
    edited = _only_edited(records)
    return {record.scan_id: (record.years, record in edited) for record in records}


def _records(inventory: Path) -> Iterator[_Record]:
    if inventory.suffix.lower() == ".zip":
        raise BadCatalogue(f"{inventory}: an archive. Unpack it, and give the CSV inside.")
    for line, cells in read_table(inventory, _HEADERS):
        if separator := cells.get(""):
            raise BadCatalogue(f"{inventory}, line {line}: more cells than the header. Quote those with '{separator}'.")
        yield _Record(f"{inventory}, line {line}", cells)


def _chosen(inventory: Path, box: LonLatBox | None, scales: list[int], names: list[str], years: range) -> list[_Record]:
    """One printing for each quadrangle, scale and year of content."""
    wanted_scales, wanted_names = set(map(str, scales)), {name.strip().casefold() for name in names}
    printings: dict[object, list[_Record]] = {}
    scales_there = set()
    for record in _records(inventory):
        if (names and record.name.casefold() not in wanted_names) or record.is_photograph:
            continue
        if box and (edges := record.edges) and not _touch(edges, _box_in(box, record.datum or _NAD27)):
            continue
        scales_there.add(record.scale)
        if record.scale in wanted_scales and record.years.last in years:
            printings.setdefault((record.quadrangle, record.years.last), []).append(record)
            check_sheet_count(len(printings), "Give a smaller --bbox, or --years.")
    if not printings:
        there = ", ".join(sorted(filter(None, scales_there), key=lambda scale: (len(scale), scale)))
        fix = f"Check --years, and --scale: the sheets there have {there}." if there else "Check --bbox and --name."
        raise BadSettings(f"{inventory}: lists no such sheet. {fix}")
    best = [min(same, key=_preference) for same in printings.values()]
    outdated = {
        record
        for record, seen in _seen_before([record for record in best if is_url(record.url(None))])
        if record.seen < seen
    }
    if others := sum(map(len, printings.values())) - len(best) + len(outdated):
        _log.info("Left out as reprints, or as edits of a sheet that had been mapped anew: %d.", others)
    return [record for record in best if record not in outdated]


def _preference(record: _Record) -> tuple[bool, int, bool, int, str]:
    """Of the printings of one year: the newest look at the ground, a new map before a revised one, the earliest."""
    dated = record.year("date_on_map")
    printed = record.year("imprint_year") or dated
    return not is_url(record.url(None)), -record.seen, dated < record.seen, printed, record.scan_id


def _only_edited(records: list[_Record]) -> set[_Record]:
    """Sheets that are newer than another only by an edit. What they lack may have been built long before their year."""
    return {record for record, seen in _seen_before(records) if record.seen <= seen}


def _seen_before(records: list[_Record]) -> Iterator[tuple[_Record, int]]:
    """Each with the latest look at the ground among its quadrangle's sheets of earlier years, or zero."""
    quadrangles: dict[object, list[tuple[int, int]]] = {}
    for record in records:
        quadrangles.setdefault(record.quadrangle, []).append((record.years.last, record.seen))
    for record in records:
        own = record.years.last
        yield record, max((seen for year, seen in quadrangles[record.quadrangle] if year < own), default=0)


def _entries(record: _Record, url: str, downloads: Downloads | None, box: LonLatBox | None) -> Iterator[Entry]:
    if not is_url(url):
        _log.warning("%s %d is left out: USGS has no GeoTIFF of it.", record.name, record.years.last)
        return
    scan: Path | str = shown(url)
    datum = record.datum
    if downloads:
        placement = read_placement(str(scan := fetch_geotiff(downloads, url)), None)
        # Where the map states no datum, its graticule was placed on that of the GeoTIFF.
        datum = datum or (CRS(placement.crs).geodetic_crs or CRS(_NAD27)).to_string()
        if box and not record.edges and not _touch(reprojected(placement.extent, placement.crs, LON_LAT).bounds, box):
            return
    yield Entry(
        scan=scan,
        years=record.years,
        sheet=record.name,
        scale=float(record.scale),
        neatline=record.edges,
        neatline_crs=(datum or _NAD27) if record.edges else None,
        source=shown(url) if downloads else "",
        credit="U.S. Geological Survey",
    )


@cache
def _box_in(box: LonLatBox, datum: str) -> tuple[float, ...]:
    moved = transformer(LON_LAT, datum).transform
    (west, south), (east, north) = moved(*box[:2]), moved(*box[2:])
    return box[0] if abs(west - box[0]) > 1 else west, south, box[2] if abs(east - box[2]) > 1 else east, north


def _touch(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _whole(text: str) -> str:
    """The digits of a whole number, however a spreadsheet formatted it."""
    return re.sub(r"\D", "", re.sub(r"[.,]0{1,2}$", "", text))
