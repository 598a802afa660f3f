"""A scan behind the IIIF Image API, version 2 or 3, fetched in the pieces that its server allows."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, isqrt
from pathlib import Path
from typing import Any

from pipeline.grid import Region
from pipeline.sources.downloads import DownloadFailed, Downloads
from pipeline.sources.images import Rgba, fetch_tile, read_tile, tile_name

_MAX_PIXELS = 2 * 10**9
_PIECE_PX = 2048


@dataclass(frozen=True, kw_only=True)
class Image:
    service: str
    is_version_3: bool
    full: Region  # The whole image at the server's full size.
    size_xy: tuple[int, int]  # At the largest size that it hands out.
    tile_xy: tuple[int, int]
    factor: int = 1  # Pixels of `full` to one of `size_xy`.
    whole_url: str | None = None  # Where the server cuts no regions.

    def tiles(self, wanted: Region) -> Iterator[tuple[Region, str]]:
        """Each tile that holds any wanted pixel, with its URL in the canonical form, which static servers need."""
        width, height = self.tile_xy
        for top in range(wanted.top // height * height, wanted.bottom, height):
            for left in range(wanted.left // width * width, wanted.right, width):
                tile = Region(left, top, left + width, top + height) & Region(0, 0, *self.size_xy)
                yield tile, self.whole_url or self._url(tile)

    def _url(self, tile: Region) -> str:
        cut = Region(*(edge * self.factor for edge in tile.edges)) & self.full
        region = "full" if cut == self.full else f"{cut.left},{cut.top},{cut.shape[1]},{cut.shape[0]}"
        return _address(self.service, f"{region}/{_size(tile.shape[::-1], self.is_version_3)}/0/default.jpg")


def open_image(service: str, downloads: Downloads) -> Image:
    url = _address(service, "info.json")
    info = read_json(url, downloads)
    try:
        image = _described(service, info, downloads)
    except KeyError, TypeError, AttributeError, ValueError:
        raise DownloadFailed(url, "not the description of a IIIF image") from None
    if not 0 < image.size_xy[0] * image.size_xy[1] <= _MAX_PIXELS or min(*image.tile_xy, image.factor) < 1:
        raise DownloadFailed(url, f"the image is empty or has more than {_MAX_PIXELS:,} pixels")
    return image


def read_json(url: str, downloads: Downloads) -> Any:
    def parsed(path: Path) -> Any:
        try:
            return json.loads(path.read_bytes())
        except ValueError, RecursionError:
            raise ValueError("not JSON") from None

    return parsed(downloads.fetch(url, tile_name(url), parsed))


def read_piece(url: str, tile: Region, downloads: Downloads) -> Rgba:
    """Stretched to the tile's size, since some servers reduce what they send without saying so."""
    return read_tile(fetch_tile(downloads, url), (tile.shape[1], tile.shape[0]))


def _described(service: str, info: dict[str, Any], downloads: Downloads) -> Image:
    width, height = int(info["width"]), int(info["height"])
    is_version_3 = "image/3" in str(info.get("@context")) or info.get("type") == "ImageService3"
    common: dict[str, Any] = {"service": service, "is_version_3": is_version_3, "full": Region(0, 0, width, height)}
    if tilings := info.get("tiles"):
        tiling = min(tilings, key=lambda tiling: (min(tiling["scaleFactors"]), -tiling["width"]))
        factor = max(int(min(tiling["scaleFactors"])), 1)
        tile_xy = int(tiling["width"]), int(tiling.get("height", tiling["width"]))
        return Image(**common, size_xy=(ceil(width / factor), ceil(height / factor)), tile_xy=tile_xy, factor=factor)
    # Version 2 states its limits in the profile, and version 3 beside it.
    profile = info.get("profile")
    stated = [info, *(part for part in (profile if isinstance(profile, list) else []) if isinstance(part, dict))]
    limits = [int(part[key]) for part in stated for key in ("maxWidth", "maxHeight") if part.get(key)]
    limits += [isqrt(int(part["maxArea"])) for part in stated if part.get("maxArea")]
    if "level0" not in str(profile) or "regionByPx" in str([profile, info.get("extraFeatures")]):
        side = min([_PIECE_PX, *limits])
        return Image(**common, size_xy=(width, height), tile_xy=(side, side))
    size = "max" if is_version_3 else "full"
    if limits and info.get("sizes"):
        size = _size(max((int(size["width"]), int(size["height"])) for size in info["sizes"]), is_version_3)
    url = _address(service, f"full/{size}/0/default.jpg")
    rows, columns = read_tile(fetch_tile(downloads, url)).shape[:2]
    return Image(**common, size_xy=(columns, rows), tile_xy=(columns, rows), whole_url=url)


def _size(size_xy: tuple[int, ...], is_version_3: bool) -> str:
    return f"{size_xy[0]},{size_xy[1] if is_version_3 else ''}"


def _address(service: str, request: str) -> str:
    """Some servers have the identifier in the query, as `?IIIF=…`. Any other query is a key, and stays last."""
    base, mark, query = (service, "", "") if "?iiif=" in service.lower() else service.partition("?")
    return f"{base.removesuffix('/info.json').rstrip('/')}/{request}{mark}{query}"
