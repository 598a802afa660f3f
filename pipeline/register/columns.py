"""Which of a register's columns hold its coordinates."""

import re
import unicodedata
from collections.abc import Sequence

# East and north, as registers name them. The first pair that a header has wins.
_PAIRS = [
    (
        "lon lng long longitude laengengrad langengrad longitud longitudine",
        "lat latitude breitengrad latitud latitudine",
    ),
    ("gkode", "gkodn"),
    ("easting eastings east ost est rechtswert rechts e", "northing northings north nord hochwert hoch n"),
    ("x", "y"),
    ("laenge lange", "breite"),  # Last, since a building has these too.
]
_NOISE = set(
    "coord coords coordinate coordinates coordonnee koord koordinate point pos position gps geo centroid decimal "
    "deg degrees dd m wgs wgs84 lv95 lv03 utm epsg".split()
)
_SHAPES = ("wkt", "geometry", "geom", "the geom")


def _plain(name: str) -> str:
    """`X_Coord`, `xcoord` and `x (m)` are all `x`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode())
    words = re.findall(r"[a-z0-9]+", re.sub(r"^([xyen])(coord|koord)", r"\1 \2", spaced.lower()))
    return " ".join(word for word in words if word not in _NOISE and not (word.isdigit() and len(word) in (2, 4)))


def coordinate_columns(header: Sequence[str], named: tuple[str, str] | None) -> list[list[int]]:
    """Each set of columns that could place a row: the positions of east and north, or of one column of WKT."""
    if named:
        folded = [name.strip().casefold() for name in header]
        wanted = [name.strip().casefold() for name in named]
        return [[folded.index(name) for name in wanted]] if set(wanted) <= set(folded) else []
    plain = [_plain(name) for name in header]
    for pair in _PAIRS:
        easts, norths = ([n for n, name in enumerate(plain) if name in names.split()] for names in pair)
        if easts and norths:
            return [[east, north] for east in easts for north in norths]
    return [[n] for n, name in enumerate(plain) if name in _SHAPES]
