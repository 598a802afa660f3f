"""Outlines from outside, made fit to be neatlines."""

import shapely


def largest_part(shape: shapely.Geometry) -> shapely.Polygon:
    """An outline drawn by hand often crosses itself at a corner."""
    parts = shapely.get_parts(shapely.make_valid(shape, method="structure", keep_collapsed=False))
    return max(parts, key=lambda part: part.area, default=shapely.Polygon())


def polygons_of(shape: shapely.Geometry) -> shapely.Geometry:
    """The valid polygon or multipolygon that is left without the lines and points where two outlines touched."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape)))
    return shapely.union_all([shapely.Polygon(), *parts[shapely.area(parts) > 0]])
