"""The georeferencing of a PDF's first page, in either of its two encodings: ISO 32000's, and OGC's from TerraGo."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from pypdf import PdfReader
from pypdf.errors import PyPdfError
from pyproj import CRS, Transformer
from pyproj.crs import BoundCRS, ProjectedCRS
from pyproj.crs.coordinate_operation import ToWGS84Transformation
from pyproj.exceptions import ProjError

logging.getLogger("pypdf").setLevel(logging.ERROR)  # It remarks on every flaw that it gets past.

_MAIN_MAP = "Map Layers"  # As USGS names it. Its PDFs also place the little diagrams in the collar.
_DATUMS = {"WE": 4326, "WGE": 4326, "NAS": 4267, "NAR": 4269, "OHA": 4135, "GDS": 4283}
_PROJECTIONS = {"PH": "poly", "TC": "tmerc", "LE": "lcc", "AC": "aea", "MC": "merc", "CS": "cass"}
_PARAMETERS = {
    "/OriginLatitude": "lat_0",
    "/CentralMeridian": "lon_0",
    "/StandardParallelOne": "lat_1",
    "/StandardParallelTwo": "lat_2",
    "/ScaleFactor": "k_0",
}
_UNITS_M = {"M": 1, "FT": 0.3048, "USSF": 1200 / 3937}  # Of the false origin. Coordinates are in metres all the same.
_UNIT_SQUARE = [0, 0, 0, 1, 1, 1, 1, 0]


class BadPdf(ValueError):
    pass


@dataclass(frozen=True, eq=False)
class Georeferencing:
    points: NDArray[np.float64]  # Rows of x and y on the page, east and north.
    crs: str | None  # None if it is not understood.
    neatline: shapely.Polygon | None  # On the page.

    @property
    def transform(self) -> Affine:
        """From the page to the ground."""
        on_page = np.c_[self.points[:, :2], np.ones(len(self.points))]
        return Affine(*np.linalg.lstsq(on_page, self.points[:, 2:], rcond=None)[0].T.ravel())


def read_georeferencing(pdf: Path) -> tuple[Georeferencing | None, float]:
    """That of the main map, and the size of the page's unit in points."""
    try:
        with pdf.open("rb") as file:
            page = PdfReader(file).pages[0]
            viewports = [own for own in _listed(page, "/VP") if _entry(_entry(own, "/Measure"), "/Subtype") == "/GEO"]
            found = [
                *(_by_iso(own) for own in _main(viewports, "/Name", "/BBox")),
                *(_by_ogc(own) for own in _main(_listed(page, "/LGIDict"), "/Description", "/Neatline")),
            ]
            return min(found, key=lambda own: not own.crs, default=None), float(page.user_unit)
    except (PyPdfError, LookupError, ValueError, TypeError, AttributeError, ProjError) as error:
        raise BadPdf(f"a damaged PDF: {error}") from error


def _entry(dictionary: Any, key: str, default: Any = None) -> Any:
    """Indexing follows a reference to another object, which `get` does not."""
    return dictionary[key] if dictionary and key in dictionary else default


def _listed(page: Any, key: str) -> list[Any]:
    found = _entry(page, key, [])
    return [own.get_object() for own in (found if isinstance(found, list) else [found])]


def _main(frames: list[Any], name: str, outline: str) -> list[Any]:
    def rank(frame: Any) -> tuple[bool, float]:
        return _entry(frame, name) == _MAIN_MAP, np.ptp(_pairs(_entry(frame, outline, [0, 0])), axis=0).prod()

    return sorted(frames, key=rank)[-1:]


def _number(value: Any) -> float:
    """It may be written as text, also as degrees, minutes and seconds."""
    value = value.get_object() if hasattr(value, "get_object") else value
    if isinstance(value, str) and (angle := re.fullmatch(r"([\d. ]+)([NSEW])", value.strip())):
        degrees = sum(float(part) / 60**n for n, part in enumerate(angle[1].split()))
        return -degrees if angle[2] in "SW" else degrees
    return float(value)


def _pairs(values: Any) -> NDArray[np.float64]:
    return np.array([_number(value) for value in values]).reshape(-1, 2)


def _by_iso(viewport: Any) -> Georeferencing:
    measure, (low, high) = viewport["/Measure"], _pairs(viewport["/BBox"])
    on_page, bounds = (low + _pairs(_entry(measure, key, _UNIT_SQUARE)) * (high - low) for key in ("/LPTS", "/Bounds"))
    ground, crs = _pairs(measure["/GPTS"])[:, ::-1], _named_crs(measure["/GCS"])
    if crs.is_projected and np.abs(ground).max() <= 360:  # Some programs write metres, against the standard.
        ground = np.stack(Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True).transform(*ground.T), axis=-1)
    return Georeferencing(np.c_[on_page, ground], crs.to_wkt(), shapely.Polygon(bounds))


def _named_crs(system: Any) -> CRS:
    with suppress(ProjError):
        return CRS.from_epsg(int(_entry(system, "/EPSG", 0)))
    return CRS(str(system["/WKT"]))


def _by_ogc(frame: Any) -> Georeferencing:
    corners = _pairs(_entry(frame, "/Neatline", []))
    neatline = shapely.box(*corners.ravel()) if len(corners) == 2 else shapely.Polygon(corners)
    if "/CTM" in frame:
        on_page, matrix = _pairs(_UNIT_SQUARE) * 1000, _pairs(frame["/CTM"])
        points = np.c_[on_page, on_page @ matrix[:2] + matrix[2]]
    else:
        points = np.array([_pairs(point.get_object()).ravel() for point in frame["/Registration"]])
    crs = None
    with suppress(KeyError, ProjError):  # The catalogue can still name it.
        crs = _ogc_crs(frame["/Projection"]).to_wkt()
    return Georeferencing(points, crs, neatline)


def _ogc_crs(projection: Any) -> CRS:
    if "/WKT" in projection:
        return CRS(str(projection["/WKT"]))
    kind, datum = projection["/ProjectionType"], projection["/Datum"]
    crs = geodetic = CRS(_DATUMS[datum.partition("-")[0]]) if isinstance(datum, str) else _on_ellipsoid(datum)
    if kind != "GEOGRAPHIC":
        crs = ProjectedCRS(CRS(_parameters(projection)).coordinate_operation, geodetic_crs=geodetic)
    if isinstance(datum, str):
        return crs
    shift = [_number(_entry(datum["/ToWGS84"], f"/{name}", 0)) for name in ("dx", "dy", "dz", "rx", "ry", "rz", "sf")]
    return BoundCRS(crs, "EPSG:4326", ToWGS84Transformation(geodetic, *shift))


def _on_ellipsoid(datum: Any) -> CRS:
    if isinstance(ellipsoid := datum["/Ellipsoid"], str):
        return CRS(proj="longlat", ellps={"WE": "WGS84", "RF": "GRS80", "CC": "clrk66"}[ellipsoid])
    sizes = {"/SemiMajorAxis": "a", "/SemiMinorAxis": "b", "/InvFlattening": "rf"}
    return CRS({"proj": "longlat"} | {name: _number(ellipsoid[key]) for key, name in sizes.items() if key in ellipsoid})


def _parameters(projection: Any) -> dict[str, Any]:
    if (kind := projection["/ProjectionType"]) == "UT":
        south = {"south": True} if projection["/Hemisphere"] == "S" else {}
        return {"proj": "utm", "zone": int(_number(projection["/Zone"]))} | south
    unit_m = _UNITS_M[_entry(projection, "/Units", "M")]
    east, north = (_number(_entry(projection, key, 0)) * unit_m for key in ("/FalseEasting", "/FalseNorthing"))
    angles = {name: _number(projection[key]) for key, name in _PARAMETERS.items() if key in projection}
    return {"proj": _PROJECTIONS[kind], "x_0": east, "y_0": north} | angles
