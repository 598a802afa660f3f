"""Where labels come from: a folder of images and masks, or a run and files from a GIS."""

from dataclasses import dataclass
from math import inf
from pathlib import Path

from model_core.errors import BadLabels
from pipeline.catalogue.sheet import DPI_RANGE
from pipeline.labels.corrections import read_corrected
from pipeline.labels.dataset import Dataset
from pipeline.labels.folders import read_folder
from pipeline.labels.gis import read_gis
from pipeline.run.folder import RunFolder


@dataclass(frozen=True)
class Source:
    """The fields are the command line's flags."""

    dataset: str | Path
    value: str | int | None = None
    dpi: float | None = None
    labels: str | Path | None = None
    areas: str | Path | None = None
    buffer: float | None = None

    def read(self, layer: str | None) -> Dataset:
        dataset, value = Path(self.dataset), None if self.value is None else str(self.value)
        least, most = DPI_RANGE
        if self.dpi is not None and not least <= self.dpi <= most:
            raise BadLabels(f"--dpi: no scan has {self.dpi:g} dpi. Give {least} to {most:,}, or leave it out.")
        if self.buffer is not None and not 0 < self.buffer < inf:
            raise BadLabels(f"--buffer: {self.buffer:g} is no distance. Give half the feature's width in metres.")
        is_run = ((folder := RunFolder(self.dataset)).path / "run.json").exists()
        if self.dpi and (is_run or self.labels):
            raise BadLabels("--dpi: a run's sheets have theirs from the catalogue's scale column. Leave --dpi out.")
        if self.labels is None:
            if (is_run and layer) or self.areas or self.buffer:
                raise BadLabels(f"{dataset}: a run's layer, --areas and --buffer need labels. Give them as --labels.")
            if is_run and value is not None:
                raise BadLabels("--value: a run's corrections have no classes. Leave it out, or give --labels.")
            if is_run:
                return read_corrected(folder)
            return read_folder(dataset, buildings=not layer, value=value, dpi=self.dpi)
        areas = Path(self.areas) if self.areas else None
        return read_gis(self.dataset, Path(self.labels), areas, layer=layer, value=value, buffer_m=self.buffer)

    def described(self) -> dict[str, str | None]:
        """For a model's card, which may be passed on: names, and no paths."""
        return {
            "dataset": Path(self.dataset).resolve().name,
            "labels": Path(self.labels).name if self.labels else None,
            "value": None if self.value is None else str(self.value),
        }
