"""A register of any format, as its own rows with a shape for each."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from pipeline.catalogue.rows import parse_crs
from pipeline.errors import BadRegister
from pipeline.gis_files import distinct, read_layer, reading, with_index
from pipeline.grid import LON_LAT, transformer
from pipeline.register.columns import coordinate_columns
from pipeline.register.sheets import read_csv, read_workbook
from pipeline.spreadsheet import parse_number

log = logging.getLogger(__name__)
MAX_BYTES = 4 * 10**9
_AROUND_M = 20_000
_TEXT = (".csv", ".tsv", ".txt")


@dataclass(frozen=True, kw_only=True, eq=False)
class Register:
    """`xy` names the columns of east and north, and `layer` a workbook's sheet or a GIS file's layer."""

    source: Path | pd.DataFrame
    crs: str | None = None
    xy: tuple[str, str] | None = None
    layer: str | None = None

    def __str__(self) -> str:
        return "the register" if isinstance(self.source, pd.DataFrame) else str(self.source)

    def read(self, run_crs: str, mapped_bounds: NDArray[Any]) -> tuple[gpd.GeoDataFrame, NDArray[Any]]:
        """Its rows in its own CRS, and their shapes in the run's, with None for a row that has none."""
        table = self._table()
        if isinstance(table, gpd.GeoDataFrame) and self.xy:
            raise BadRegister(f"--xy: {self} has shapes of its own. Leave --xy out, or save it as a CSV.")
        if not isinstance(table, gpd.GeoDataFrame):
            name = distinct(["geometry"], map(str, table.columns))[0]
            table = gpd.GeoDataFrame(
                table.assign(**{name: gpd.GeoSeries(self._shapes(table), table.index)}), geometry=name
            )
        try:
            stated = parse_crs(self.crs) if self.crs else table.crs and table.crs.to_wkt()
        except ValueError as error:
            raise BadRegister(f"--crs: {error}") from None
        xy = shapely.get_coordinates(table.geometry.to_numpy()[:: len(table) // 10_000 + 1])
        self._check_place(xy[xy.any(axis=1)], stated, run_crs, mapped_bounds)
        table = table.set_crs(stated or LON_LAT, allow_override=True)
        shapes = table.to_crs(run_crs).geometry.to_numpy().copy()
        shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
        areas = np.flatnonzero(shapely.get_dimensions(shapes) == 2)
        shapes[areas] = shapely.make_valid(shapes[areas])
        return table, shapes

    def _table(self) -> pd.DataFrame:
        path = self.source
        if self.layer and (isinstance(path, pd.DataFrame) or path.suffix.lower() in (*_TEXT, ".parquet")):
            raise BadRegister(f"--layer: {self} has no sheets or layers. Leave it out.")
        if isinstance(path, pd.DataFrame):
            return path
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise BadRegister(f"{path}: is over {MAX_BYTES / 1e9:.0f} GB, which is the limit. Split it by region.")
        if (suffix := path.suffix.lower()) in _TEXT:
            return read_csv(path, self.xy)
        if suffix in (".xlsx", ".xlsm"):
            return read_workbook(path, self.xy, self.layer)
        with reading(path):
            if suffix == ".parquet" and path.is_file() and b"geo" not in (pq.read_schema(path).metadata or {}):
                return with_index(pd.read_parquet(path, dtype_backend="numpy_nullable"))
        return read_layer(path, self.layer)

    def _shapes(self, table: pd.DataFrame) -> NDArray[Any]:
        found = coordinate_columns(names := list(map(str, table.columns)), self.xy)
        if len(found) != 1:
            which = " or ".join(", ".join(names[n] for n in own) for own in found[:4])
            cause = f"its coordinates could be {which}" if found else "has no columns of coordinates"
            raise BadRegister(f"{self}: {cause}. Name them with --xy EAST NORTH.")
        log.info("Coordinates: %s. --xy names others", " and ".join(names[n] for n in found[0]))
        columns = [table.iloc[:, number] for number in found[0]]
        if len(columns) == 1:
            shapes = shapely.from_wkt(columns[0].astype("str").fillna("").to_numpy(object), on_invalid="ignore")
        else:
            xy = np.stack([numbers(column) for column in columns], axis=1)
            shapes = np.where(np.isfinite(xy).all(axis=1), shapely.points(xy), np.array(None))
        if (
            shapely.is_missing(shapes).all()
            and (written := columns[0].astype("str").str.strip().fillna("") != "").any()
        ):
            example = columns[0][written].iloc[0]
            raise BadRegister(f"{self}: {columns[0].name} holds {example!r:.40}, and no coordinates. Write decimals.")
        return np.asarray(shapes)

    def _check_place(self, xy: NDArray[Any], stated: str | None, run_crs: str, mapped: NDArray[Any]) -> None:
        """A register may cover far more than the maps. It is refused only if it makes more sense read otherwise."""

        def on_the_maps(points: NDArray[Any], crs: str) -> int:
            placed = np.stack(transformer(crs, run_crs).transform(*points.T), axis=-1)
            return int(((placed > mapped[:2] - _AROUND_M) & (placed < mapped[2:] + _AROUND_M)).all(axis=1).sum())

        if not len(xy):
            return
        if CRS(crs := stated or LON_LAT).is_geographic and (np.abs(xy) > 360).any(axis=1).mean() > 0.5:
            fits = on_the_maps(xy, run_crs) or on_the_maps(xy[:, ::-1], run_crs)
            like = f"The run's own would fit: --crs {run_crs[:40]}" if fits else "Name it, like --crs EPSG:2056"
            cause = "its CRS is in degrees" if stated else "it has no CRS"
            raise BadRegister(f"{self}: its coordinates are projected, such as {xy[0, 0]:.0f}, but {cause}. {like}.")
        if on_the_maps(xy[:, ::-1], crs) > 2 * (count := on_the_maps(xy, crs)):
            raise BadRegister(
                f"{self}: east and north are swapped, as only the other way round is it on the maps. "
                "Name the columns with --xy EAST NORTH, or swap them in the file."
            )
        if not count and not CRS(crs).is_geographic and on_the_maps(xy, LON_LAT):
            raise BadRegister(
                f"{self}: its coordinates are degrees, but its CRS is projected. Leave out --crs, or give --xy."
            )
        if not count and not CRS(crs).is_geographic and on_the_maps(1000 * xy, crs):
            raise BadRegister(
                f"{self}: its coordinates are a thousand times too small. Take out their thousands marks."
            )


def numbers(cells: pd.Series) -> NDArray[np.float64]:
    """As `parse_number` reads each, with NaN for what is no number. The usual spellings are read all at once."""
    text = cells.astype("str").fillna("").str.strip().str.removesuffix("°")
    is_usual = text.str.fullmatch(r"-?\d+([.,]\d*)?").to_numpy(bool)
    values = np.full(len(text), np.nan)
    values[is_usual] = text[is_usual].str.replace(",", ".").astype("float64[pyarrow]")
    for row, cell in zip(np.flatnonzero(~is_usual).tolist(), text[~is_usual], strict=True):
        with suppress(ValueError):
            values[row] = parse_number(cell)
    return values
