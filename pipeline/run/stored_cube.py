"""The cube of an existing run, with what the run recorded of its sheets."""

import shapely
from shapely.geometry.base import BaseGeometry

from model_core.scale import Scale
from pipeline.catalogue.sheet import scale_on_grid
from pipeline.cube.store import Cube
from pipeline.errors import BadRunFolder
from pipeline.grid import Grid
from pipeline.run.damage import in_cube
from pipeline.run.folder import RunFolder


class StoredCube:
    def __init__(self, folder: RunFolder) -> None:
        stored, ingest = folder.existing(), folder.status()["stages"]["ingest"]
        if ingest["left"] or ingest["failed"] or not ingest["done"]:
            raise BadRunFolder(f"{folder.path}: its cube is not complete. Repeat its `mapstrata run` first.")
        for damage in in_cube(folder):
            raise BadRunFolder(f"{damage.file}: damaged or missing. Repeat the run's `mapstrata run` first.")
        self.grid, self.cube = Grid(stored["crs"], stored["resolution_m"]), Cube(folder.cube)
        self._sheets = {entry["id"]: entry for entry in stored["sheets"]}

    def mapped(self, year: int | None = None) -> BaseGeometry:
        """The boxes of the sheets, as far as the cube goes."""
        boxes = [shapely.box(*entry["bounds"]) for entry in self._sheets.values() if year in (None, entry["year"])]
        return shapely.union_all(boxes) & self.grid.outline_of(self.cube.extent)

    def scale(self, sheet_number: int) -> Scale:
        """A run from before these two were recorded is taken to be at its sheets' resolution."""
        entry = self._sheets.get(self.cube.sheets[sheet_number - 1]["id"], {})
        return scale_on_grid(self.grid, entry.get("scale"), entry.get("pixel_m", self.grid.resolution_m))
