"""The layers of a WMTS service or of XYZ templates, one for each year."""

import re
from collections.abc import Callable, Iterator
from math import pi
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urljoin

import numpy as np
from affine import Affine
from owslib.wmts import ServiceException, WebMapTileService
from pyproj import CRS
from pyproj.exceptions import CRSError

from pipeline.errors import BadSettings
from pipeline.grid import LON_LAT, LonLatBox, Region, transformer
from pipeline.sources.downloads import Downloads, is_url, shown
from pipeline.sources.mosaics import Matrix, TileLayer
from pipeline.sources.years import checked_year, split_year, years_in
from pipeline.years import Years

ZEITREIHEN = "ch.swisstopo.zeitreihen"
_WEB_MERCATOR = "EPSG:3857"
_EQUATOR_M = 2 * pi * 6378137
_PIXEL_M = 0.00028  # What WMTS assumes of a screen.
_MAX_ZOOM = 24
_PLACEHOLDER = re.compile(r"\{(-?\w+)\}")


def find_layers(
    sources: list[str],
    downloads: Downloads,
    *,
    box: LonLatBox,
    zoom: str,
    names: list[str],
    years: list[int],
    matrix_set: str | None = None,
) -> list[TileLayer]:
    """`years` pick from a time dimension, or fill a template's `{year}`."""
    layers: list[TileLayer] = []
    for year, url in map(split_year, sources):
        if not is_url(url):
            raise BadSettings(f"{shown(url)}: not a web address. Give WMTS capabilities or an XYZ template.")
        if _PLACEHOLDER.search(url):
            layers += _xyz_layers(url, [year] if year else years, box, zoom)
            continue
        service = _capabilities(url, downloads)
        for own_year, name in map(split_year, names or list(service.contents) * (len(service.contents) == 1) or [""]):
            if name not in service.contents:
                _refuse(url, f"has no layer {name}" if name else "needs --layer", service.contents, near=name)
            layers += _wmts_layers(url, service, name, own_year or year, years, box, zoom, matrix_set)
    if not layers:
        raise BadSettings("The service has no layer of these years. Check --year and --years.")
    return layers


def _xyz_layers(template: str, years: list[int], box: LonLatBox, zoom: str) -> Iterator[TileLayer]:
    keys = set(_PLACEHOLDER.findall(template.lower()))
    if not ({"z", "x"} <= keys <= {"z", "x", "y", "-y", "s", "year"} and keys & {"y", "-y"}):
        raise BadSettings(f"{shown(template)}: not an XYZ template. Give one with {{z}}, {{x}} and {{y}} or {{-y}}.")
    if not years or (len(years) > 1 and "year" not in keys):
        raise BadSettings(f"{shown(template)}: its year is unknown. Write it as YEAR=URL, or use {{year}} and --year.")
    if not zoom.isdecimal() or int(zoom) > _MAX_ZOOM:
        raise BadSettings(f"--zoom {zoom}: not a zoom level. Give one from 0 to {_MAX_ZOOM}.")
    side = 2 ** int(zoom)
    matrix = Matrix(_WEB_MERCATOR, Affine(_EQUATOR_M / side, 0, -_EQUATOR_M / 2, 0, -_EQUATOR_M / side, _EQUATOR_M / 2))
    tiles = _tiles_under(box, matrix) & Region(0, 0, side, side)

    def urls(year: int) -> Callable[[int, int], str]:
        fixed = {"z": int(zoom), "s": "a", "year": year}
        return lambda x, y: _filled(template, fixed | {"x": x, "y": y, "-y": side - 1 - y})

    host = shown(template).split("/")[2]  # The path of a template can hold a key too.
    for year in map(checked_year, years):
        yield TileLayer(name=host, years=Years(year, year), matrix=matrix, tiles=tiles, url=urls(year))


def _capabilities(url: str, downloads: Downloads) -> WebMapTileService:
    base, _, query = url.partition("?")
    given = {key.lower() for key, _ in parse_qsl(query)}
    asked = {"SERVICE": "WMTS", "REQUEST": "GetCapabilities", "VERSION": "1.0.0"}
    xml = downloads.read(
        url, None if base.endswith(".xml") else {k: v for k, v in asked.items() if k.lower() not in given}
    )
    try:
        return WebMapTileService(shown(url), xml=xml)
    except ServiceException, SyntaxError, ValueError, AttributeError, KeyError, TypeError:
        raise BadSettings(f"{shown(url)}: not WMTS capabilities. Give their address, or an XYZ template.") from None


def _wmts_layers(
    url: str,
    service: WebMapTileService,
    name: str,
    year: int | None,
    picked: list[int],
    box: LonLatBox,
    zoom: str,
    matrix_set: str | None,
) -> Iterator[TileLayer]:
    layer = service[name]
    sets = [key for key in layer.tilematrixsetlinks if key in service.tilematrixsets]
    if (matrix_set := matrix_set or next(iter(sets), "")) not in sets:
        _refuse(url, f"{name} has no matrix set {matrix_set}", sets)
    levels = service.tilematrixsets[matrix_set].tilematrix
    # Levels are also named like "EPSG:3857:15" or "05".
    named = [key for key in levels if key == zoom or re.search(rf"(^|\D)0*{re.escape(zoom)}$", key)]
    if not named:
        _refuse(url, f"{matrix_set} has no zoom level {zoom}", levels)
    level = levels[zoom if zoom in levels else named[0]]
    matrix = _matrix(url, service.tilematrixsets[matrix_set].crs, level)
    tiles = _tiles_under(box, matrix) & Region(0, 0, level.matrixwidth, level.matrixheight)
    if extent := getattr(layer, "boundingBoxWGS84", None):
        shared = max(box[0], extent[0]), max(box[1], extent[1]), min(box[2], extent[2]), min(box[3], extent[3])
        tiles &= (
            _tiles_under(shared, matrix) if shared[0] <= shared[2] and shared[1] <= shared[3] else Region(0, 0, 0, 0)
        )
    if limits := layer.tilematrixsetlinks[matrix_set].tilematrixlimits.get(level.identifier):
        tiles &= Region(limits.mintilecol, limits.mintilerow, limits.maxtilecol + 1, limits.maxtilerow + 1)
    style = max(layer.styles, key=lambda key: layer.styles[key]["isDefault"], default="default")
    fixed = {"layer": name, "style": style, "tilematrixset": matrix_set, "tilematrix": level.identifier}
    fixed |= {key.lower(): dimension["default"] for key, dimension in layer.dimensions.items()}
    template = _template(url, service, layer, fixed)

    def urls(time: dict[str, str]) -> Callable[[int, int], str]:
        return lambda column, row: _filled(template, fixed | time | {"tilecol": column, "tilerow": row})

    for years, time in _editions(url, layer, year, picked):
        yield TileLayer(name=name, years=years, matrix=matrix, tiles=tiles, url=urls(time))


def _editions(url: str, layer: Any, year: int | None, picked: list[int]) -> Iterator[tuple[Years, dict[str, str]]]:
    """A time dimension shows the newest sheets of each date. So what is new may be of any date that was skipped."""
    key = next((key for key in layer.dimensions if key.lower() in ("time", "year")), "")
    times = _times(layer.dimensions[key]["values"]) if key else {}
    if len(times) > 1:
        wanted = [year] if year else picked or list(times)
        if not times.keys() & wanted:
            _refuse(url, f"{layer.id} has no such year", list(map(str, times)))
        first = None
        for dated, value in times.items():
            first = first or dated
            if dated in wanted:
                yield Years(first, dated), {key.lower(): value}
                first = None
        return
    try:  # A single time is often the day on which the tiles were made, so it is not used.
        years = Years(year, year) if year else years_in(layer.id) or years_in(layer.title or "")
    except ValueError:
        years = None
    if not years:
        raise BadSettings(f"{shown(url)}: the year of {layer.id} is unclear. Give it as --layer YEAR={layer.id}.")
    if not picked or years.last in picked:
        yield years, {}


def _times(values: list[str]) -> dict[int, str]:
    """The last value of each year, in order. Intervals with a period of whole years are spelled out."""
    single = []
    for value in (part.strip() for listed in values for part in (listed or "").split(",")):
        if interval := re.fullmatch(r"(\d{4})([^/]*)/(\d{4})[^/]*/P([1-9]\d*)Y", value):
            first, rest, last, step = interval.groups()
            single += [f"{year}{rest}" for year in range(int(first), int(last) + 1, int(step))]
        elif re.fullmatch(r"(1\d|20)\d\d[^/]*", value):
            single.append(value)
    return {int(value[:4]): value for value in sorted(single)}


def _matrix(url: str, crs_name: str, level: Any) -> Matrix:
    code = re.search(r"EPSG.*?(\d+)$", crs_name, re.IGNORECASE)  # Servers misspell the URN in many ways.
    try:
        crs = CRS(f"EPSG:{code[1]}".replace("900913", "3857") if code else crs_name)
    except CRSError:
        raise BadSettings(f"{shown(url)}: its CRS {crs_name} is unknown. Give another --matrix-set.") from None
    x, y = level.topleftcorner
    # The corner is in the CRS's own order of axes, except from servers that put longitude first anyway.
    if crs.axis_info[0].direction == "north" and not (crs.is_geographic and abs(x) > 90):
        x, y = y, x
    unit_m = _EQUATOR_M / 360 if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    pixel = level.scaledenominator * _PIXEL_M / unit_m
    name = LON_LAT if crs.equals(LON_LAT, ignore_axis_order=True) else crs.to_string()
    return Matrix(name, Affine(pixel * level.tilewidth, 0, x, 0, -pixel * level.tileheight, y))


def _template(url: str, service: WebMapTileService, layer: Any, fixed: dict[str, str]) -> str:
    """PNG is preferred, for its transparency. A key in the query of `url` is passed on to the same host."""
    rest = [resource for resource in layer.resourceURLs if resource["resourceType"] == "tile"]
    if rest:
        template = max(rest, key=lambda resource: "png" in resource["format"])["template"]
    else:
        methods = [
            method for operation in service.operations if operation.name == "GetTile" for method in operation.methods
        ]
        base = next((method["url"] for method in methods if method["type"].lower() == "get"), url.partition("?")[0])
        image = max(layer.formats, key=lambda name: "png" in name, default="image/png")
        request = urlencode({"SERVICE": "WMTS", "REQUEST": "GetTile", "VERSION": "1.0.0", "FORMAT": image})
        template = _with_query(base, request, *(f"{key.upper()}={{{key}}}" for key in (*fixed, "tilerow", "tilecol")))
    template = urljoin(url, template)
    if unknown := set(_PLACEHOLDER.findall(template.lower())) - {*fixed, "tilerow", "tilecol"}:
        raise BadSettings(
            f"{shown(url)}: gives no value for {min(unknown)} in {layer.id}. Give an XYZ template instead."
        )
    if shown(template).split("/")[:3] != shown(url).split("/")[:3]:
        return template
    taken = {"service", "request", "version", *(key.lower() for key, _ in parse_qsl(template.partition("?")[2]))}
    extra = urlencode([pair for pair in parse_qsl(url.partition("?")[2]) if pair[0].lower() not in taken])
    return _with_query("/".join([*url.partition("?")[0].split("/")[:3], *template.split("/")[3:]]), extra)


def _with_query(url: str, *parts: str) -> str:
    base, _, query = url.partition("?")
    return f"{base}?{'&'.join(filter(None, (query.strip('&'), *parts)))}".rstrip("?")


def _filled(template: str, values: dict[str, Any]) -> str:
    return _PLACEHOLDER.sub(lambda key: quote(str(values[key[1].lower()]), safe=":"), template)


def _tiles_under(box: LonLatBox, matrix: Matrix) -> Region:
    bounds = transformer(LON_LAT, matrix.crs).transform_bounds(*box)
    return matrix.tiles_under(np.clip(bounds, -_EQUATOR_M * 4, _EQUATOR_M * 4))


def _refuse(url: str, problem: str, choices: Any, near: str = "") -> None:
    listed = [choice for choice in choices if near.lower() in choice.lower()] or list(choices)
    more = f" and {len(listed) - 30} more" if listed[30:] else ""
    raise BadSettings(f"{shown(url)}: {problem}. Choose from {', '.join(listed[:30]) or 'none'}{more}.")
