"""Sheets from the STAC API of the Swiss federal geoportal."""

import logging
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urljoin

import rasterio
from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO

from pipeline.errors import BadSettings
from pipeline.grid import LonLatBox
from pipeline.sources.downloads import DownloadFailed, Downloads, is_url, progress, shown
from pipeline.sources.images import fetch_geotiff
from pipeline.sources.listing import Entry, Listing, check_sheet_count
from pipeline.years import Years, parse_year

Json = dict[str, Any]
_VARIANTS = "komb", "krel", "kgrs"  # Colour, colour with shaded relief, grey.
_SHA256_MULTIHASH = "1220"
_MALFORMED = KeyError, TypeError, AttributeError, ValueError
_LONG_BEFORE = 10  # Years. A sheet is revised about every six.
_OLDER = "For older editions, use `mapstrata catalogue zeitreihen`."
_log = logging.getLogger(__name__)


class _PacedIO(StacApiIO):
    def __init__(self, downloads: Downloads) -> None:
        super().__init__()
        self._downloads = downloads

    def request(
        self, href: str, method: str | None = None, headers: Json | None = None, parameters: Json | None = None
    ) -> str:
        return self._downloads.read(href, parameters).decode()


def list_swisstopo(
    api: str,
    downloads: Downloads,
    *,
    collection: str,
    box: LonLatBox,
    years: range,
    variant: str | None = None,
    scale: float | None = None,
) -> Listing:
    if not is_url(api):
        raise BadSettings(f"--api {shown(api)}: not a web address. Give one that starts with https://.")
    base, mark, query = api.partition("?")
    url = f"{base.rstrip('/')}/collections/{quote(collection, safe='')}/items{mark}{query}"
    if not scale and (thousands := re.search(r"-pk(\d+)\b", collection)):
        scale = int(thousands[1]) * 1000
    listing, sheets, starts = Listing(), [], []
    for item in _items(url, downloads, box):
        try:
            content = _years(item)
            starts.append(content.first)
            if content.last in years:
                sheets.append((str(item["id"]), content, _asset(item, variant)))
        except _MALFORMED:
            listing.failures.append(f"{item['id']}: the item has no usable date or assets.")
        check_sheet_count(len(sheets), "Give a smaller --bbox, or --years.")
    if not listing.failures and not any(asset for _, _, asset in sheets):
        raise BadSettings(
            f"{collection}: has no such GeoTIFF. Check --bbox, --years, --variant and --collection. {_OLDER}"
        )
    if starts and 0 < years.start < min(starts) - _LONG_BEFORE:
        _log.warning("--years starts in %d, but %s begins here in %d. %s", years.start, collection, min(starts), _OLDER)
    with progress(len(sheets), "sheets") as bar:
        for name, content, asset in sheets:
            bar.update()
            if not asset:
                _log.warning("%s is left out: it has no such GeoTIFF.", name)
                continue
            href = urljoin(url, asset["href"])
            try:
                scan = fetch_geotiff(downloads, href, _sha256(asset))
            except DownloadFailed as error:
                listing.failures.append(f"{name}: {error}")
                continue
            with rasterio.open(scan) as header:  # These sheets have no collar.
                edges = tuple(header.bounds) if header.transform.e < 0 else None
            listing.entries.append(
                Entry(
                    scan=scan,
                    years=content,
                    sheet=re.sub(rf"_{content.last}(?=_)", "", name),
                    scale=scale,
                    neatline=edges,
                    source=shown(href),
                    credit="© swisstopo",
                )
            )
    return listing


def _items(url: str, downloads: Downloads, box: LonLatBox) -> Iterator[Json]:
    """Years are filtered by the caller, so that an item with a span is judged by its end."""
    search = ItemSearch(url, method="GET", stac_io=_PacedIO(downloads), bbox=box, limit=100)
    seen: set[str] = set()
    try:
        for page in search.pages_as_dicts():
            new = {item["id"]: item for item in page["features"] if item["id"] not in seen}
            if not new:
                raise DownloadFailed(url, "its pages repeat without end")
            seen.update(new)
            yield from new.values()
    except _MALFORMED:
        raise BadSettings(f"{shown(url)}: does not answer with STAC items. Check --api.") from None


def _years(item: Json) -> Years:
    dates = [item["properties"].get(key) for key in ("start_datetime", "end_datetime")]
    years = [parse_year(text[:4]) for text in (dates if all(dates) else [item["properties"]["datetime"]])]
    return Years(min(years), max(years))


def _asset(item: Json, variant: str | None) -> Json | None:
    """The finest GeoTIFF of the variant, which by default is the best of `_VARIANTS` that there is."""

    def rank(asset: Json) -> tuple[int, float]:
        kind = asset.get("geoadmin:variant")
        return [*_VARIANTS, kind].index(kind), float(asset.get("gsd") or asset.get("eo:gsd") or 0)

    tiffs = [
        asset
        for asset in item["assets"].values()
        if re.search(r"\.tiff?$", shown(asset["href"]), re.IGNORECASE) or "image/tiff" in str(asset.get("type"))
        if variant in (None, asset.get("geoadmin:variant"))
    ]
    return min(tiffs, key=rank, default=None)


def _sha256(asset: Json) -> str | None:
    multihash = str(asset.get("file:checksum") or asset.get("checksum:multihash"))
    return multihash[4:] if multihash.startswith(_SHA256_MULTIHASH) and len(multihash) == 68 else None
