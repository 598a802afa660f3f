"""The colours of construction dates, and a QGIS style that uses them."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pandas as pd

ALREADY_THERE = "#4a5568"


def colours_of(first_seen: Iterable[int]) -> dict[int, str]:
    from matplotlib import colormaps, colors  # Slow to import, and most commands have no use for it.

    years = sorted(set(first_seen))
    return dict(zip(years, map(colors.to_hex, colormaps["turbo"](np.linspace(0.12, 0.8, len(years)))), strict=True))


def qgis_style(dates: pd.DataFrame, has_points: bool) -> str:
    """QML. `dates` holds the columns `built_after` and `first_seen`, in that order and under any names."""
    after, first = dates.columns
    colours = colours_of(dates.loc[dates[after].notna(), first])
    classes = [(-1, "No date", "#cbd5e0")] * bool(dates[first].isna().any())
    classes += [(0, "On its first map", ALREADY_THERE), *((y, f"New by {y}", own) for y, own in colours.items())]
    style = Element("qgis", version="3.28.0", styleCategories="Symbology")
    value = f'CASE WHEN "{first}" IS NULL THEN -1 WHEN "{after}" IS NULL THEN 0 ELSE "{first}" END'
    renderer = SubElement(style, "renderer-v2", type="categorizedSymbol", attr=value)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for number, (year, label, colour) in enumerate(classes):
        SubElement(categories, "category", value=f"{year}", label=label, symbol=f"{number}", render="true")
        symbol = SubElement(symbols, "symbol", name=f"{number}", type="marker" if has_points else "fill", alpha="1")
        layer = SubElement(symbol, "layer", {"class": "SimpleMarker" if has_points else "SimpleFill", "enabled": "1"})
        options, rgba = SubElement(layer, "Option", type="Map"), ",".join(map(str, bytes.fromhex(colour[1:] + "ff")))
        for name in ("color", "outline_color"):
            SubElement(options, "Option", name=name, value=rgba, type="QString")
    return tostring(style, "unicode")
