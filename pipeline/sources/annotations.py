"""Georeference Annotations, in their published form and their early draft."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from pyproj.exceptions import ProjError

from pipeline.catalogue.rows import parse_crs
from pipeline.grid import LON_LAT, transformer
from pipeline.sources.downloads import Downloads
from pipeline.sources.iiif import read_json
from pipeline.sources.outlines import largest_part
from pipeline.sources.transformations import POINTS_NEEDED, Points, Transformation, fit
from pipeline.sources.years import spelled_out, years_in
from pipeline.years import Years, parse_year

Json = dict[str, Any]
_WEB_MERCATOR = "EPSG:3857"  # In which Allmaps fits, unless the annotation names the map's own CRS.
_MAX_POINTS = 2000
_DATE = r"dat(e|es|um|ering|ierung)|year|jahr|jaar|année"
_DATE_FIELDS = (  # The names of the fields that date the map, and then of those that date its printing.
    rf"({_DATE})( created| of creation)?|created|creation date",
    rf"(publication|pub) ({_DATE})|({_DATE}) (issued|published|of publication)"
    r"|published|issued|imprint|erscheinungsjahr",
)
_SCANNING_SINCE = 1995
_LONG_BEFORE_SCANNING = 1980  # Between these two, both dates may be of the map.
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False)
class Annotation:
    service: str  # The IIIF image.
    label: str
    size_xy: tuple[float, float] | None  # Of the image or canvas that the pixels refer to.
    mask: shapely.Polygon | None
    control_pixels: Points
    to_ground: Transformation
    crs: str


def annotations_in(document: Any) -> list[Json]:
    """Wherever they are: alone, in a page, or on the canvases of a manifest."""
    found = [node for node in _nodes(document) if "target" in node and "features" in _first(node.get("body"))]
    canvases = {_id(node): node for node in _nodes(document) if _is(node, "Canvas") and "items" in node}
    # A canvas that is only referred to is put in place, with the manifest around it.
    around = {"partOf": [{**document, "items": []}]} if _is(document, "Manifest") else {}
    for annotation in found:
        if canvas := canvases.get(_id(_resource(annotation))):
            selector = _first(annotation["target"]).get("selector")
            annotation["target"] = {"source": {**canvas, **around, "annotations": []}, "selector": selector}
    return found


def parse_annotation(annotation: Json, downloads: Downloads) -> Annotation:
    """Raises ValueError with the reason if it cannot be used."""
    try:
        body, resource = _first(annotation["body"]), _resource(annotation)
        if len(features := body["features"]) > _MAX_POINTS:
            raise ValueError(f"it has more than {_MAX_POINTS} control points")
        properties = [feature["properties"] for feature in features]
        pixels = np.array([p.get("resourceCoords") or p["pixelCoords"] for p in properties], float).reshape(-1, 2)
        lon, lat = np.array([feature["geometry"]["coordinates"][:2] for feature in features], float).reshape(-1, 2).T
        crs = parse_crs(body["resourceCrs"]["definition"]) if body.get("resourceCrs") else _WEB_MERCATOR
        to_ground = fit(_kind(body), pixels, np.column_stack(transformer(LON_LAT, crs).transform(lon, lat)))
        if not _service(resource):
            resource = next(filter(_service, _canvases(resource, downloads)), resource)
        if not (service := _service(resource)):
            raise ValueError("it names no IIIF image service")
        selector = _first(_first(annotation["target"]).get("selector"))
        size = resource if "width" in resource else _attributes(selector.get("value", ""), "svg")
        return Annotation(
            service=service,
            label=next(filter(None, (_text(node.get("label")) for node in _lineage(resource)[::-1])), ""),
            size_xy=(float(size["width"]), float(size["height"])) if float(size.get("width", 0)) else None,
            mask=_mask(selector),
            control_pixels=pixels,
            to_ground=to_ground,
            crs=crs,
        )
    except KeyError, TypeError, AttributeError, IndexError, ProjError, shapely.errors.GEOSException:
        raise ValueError("it is not a whole Georeference Annotation") from None


def annotated_years(annotation: Json, downloads: Downloads) -> Years | None:
    """From a stated date, here or in the manifest, or else from a label. Never from when it was annotated.

    Libraries also give the date of their scan, often under the same name as the map's. So a recent date counts
    only if no other is given. Raises ValueError if it is unclear which is the map's.
    """
    recent = None
    for years, is_stated in _dates(annotation, downloads):
        if years.first >= _SCANNING_SINCE:
            recent = recent or years
        elif recent and not (is_stated and years.last < _LONG_BEFORE_SCANNING):
            raise ValueError(f"it could be {years.last} or {recent.last}")
        else:
            return years
    return recent


def _dates(annotation: Json, downloads: Downloads) -> Iterator[tuple[Years, bool]]:
    """Best first, each with whether it is stated as a date. The manifest is fetched only if it is needed."""
    resource = _resource(annotation)
    own = [annotation, *_lineage(resource)]
    yield from ((years, True) for node in own for years in _stated_years(node))
    fetched = [*_canvases(resource, downloads), *_manifests(resource, downloads)]
    yield from ((years, True) for node in fetched for years in _stated_years(node))
    yield from ((years, False) for node in own + fetched if (years := years_in(_text(node.get("label")))))


def _stated_years(node: Json) -> Iterator[Years]:
    if isinstance(node.get("navDate"), str):
        yield Years(year := parse_year(node["navDate"][:4]), year)
    fields = [(_text(f.get("label")), _text(f.get("value"))) for f in _nodes(node.get("metadata")) if "label" in f]
    for names in _DATE_FIELDS:
        values = (value for label, value in fields if re.fullmatch(names, label.lower().strip(" :")))
        found = sorted({years for value in values if (years := years_in(spelled_out(value)))})
        if (old := [years for years in found if years.first < _SCANNING_SINCE])[1:]:
            raise ValueError(f"it could be {' or '.join(str(years.last) for years in old)}")
        yield from reversed(found)


def _kind(body: Json) -> str:
    named = body.get("transformation") or {}
    named = {"type": named} if isinstance(named, str) else named
    given = str(named.get("type", "polynomial"))
    if given.lower() == "polynomial":
        given += str((named.get("options") or {}).get("order", named.get("order", 1)))
    kind = {kind.lower(): kind for kind in POINTS_NEEDED}.get(re.sub(r"[-_ ]", "", given.lower()))
    if not kind:
        _log.warning("The transformation %r is unknown. A polynomial of order 1 is used instead.", given)
    return kind or "polynomial1"


def _mask(selector: Json) -> shapely.Polygon | None:
    if not selector or selector.get("region") == "full":
        return None
    svg = selector.get("value", "")
    if polygon := _attributes(svg, "polygon"):
        points = np.array(re.findall(_NUMBER, polygon["points"]), float)
        outline = shapely.Polygon(points.reshape(-1, 2) if len(points) >= 6 and len(points) % 2 == 0 else None)
    else:
        rect = _attributes(svg, "rect")
        box = [rect.get(key, "0") for key in ("x", "y", "width", "height")]
        given = re.fullmatch(r"(?:xywh=)?(\d+),(\d+),(\d+),(\d+)", selector.get("region") or svg)
        left, top, width, height = map(float, given.groups() if given else box)
        outline = shapely.box(left, top, left + width, top + height)
    if not (mask := largest_part(outline)).area:
        raise ValueError("its mask is not a polygon or a rectangle")
    return mask


def _attributes(svg: str, element: str) -> dict[str, str]:
    tag = re.search(rf"<{element}\b([^<>]*)>", svg)
    return dict(re.findall(r"""\b(\w+)\s*=\s*["']([^"']*)["']""", tag[1])) if tag else {}


def _resource(annotation: Json) -> Json:
    """The image or canvas. In the early draft `source` is a picture's address, and `service` lies beside it."""
    target = _first(annotation["target"])
    return target if "service" in target or "source" not in target else _first(target["source"])


def _service(resource: Json) -> str | None:
    own = {key: value for key, value in resource.items() if key not in ("partOf", "thumbnail", "annotations")}
    for node in _nodes(own):
        if re.search(r"ImageService|iiif\.io/api/image/", str([node.get(key) for key in ("type", "@type", "profile")])):
            return _id(node)
    return None


def _lineage(resource: Json) -> list[Json]:
    """The resource, and the canvases and manifests that it is part of."""
    return [
        resource,
        *(node for node in _nodes(resource.get("partOf")) if _is(node, "Canvas") or _is(node, "Manifest")),
    ]


def _manifests(resource: Json, downloads: Downloads) -> list[Json]:
    addresses = [_id(node) for node in _lineage(resource) if _is(node, "Manifest") and "items" not in node]
    return [_first(read_json(url, downloads)) for url in addresses[:1]]


def _canvases(resource: Json, downloads: Downloads) -> list[Json]:
    """The resource's canvases as their manifest describes them."""
    ids = {_id(node) for node in _lineage(resource)}
    return [node for node in _nodes(_manifests(resource, downloads)) if _is(node, "Canvas") and _id(node) in ids]


def _nodes(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for child in value if isinstance(value, list) else ():
        yield from _nodes(child)


def _first(value: Any) -> Json:
    """JSON-LD allows a list of one, or just an id, in the place of an object."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {"id": value} if isinstance(value, str) else {}


def _id(node: Json) -> str:
    return str(node.get("id") or node.get("@id") or "")


def _is(node: Any, kind: str) -> bool:
    return isinstance(node, dict) and (node.get("type") or node.get("@type")) in (kind, f"sc:{kind}")


def _text(value: Any) -> str:
    """A label in its first language."""
    if isinstance(value, dict):
        return _text(value.get("@value") or next(iter(value.values()), ""))
    return " ".join(map(_text, value)) if isinstance(value, list) else "" if value is None else str(value)
