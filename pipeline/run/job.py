"""Check a run's inputs, and claim its folder. Nothing is written until every check has passed."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import shapely
from filelock import FileLock, Timeout
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from model_core.card import STARTER, ModelCard, model_digest
from pipeline.align.shift import REACH_M
from pipeline.catalogue.archive import Archive, read_archive
from pipeline.catalogue.default_grid import default_grid
from pipeline.catalogue.rows import Row
from pipeline.catalogue.sheet import Sheet
from pipeline.errors import BadRunFolder, BadSettings, Problems, UnreadableScan
from pipeline.grid import LON_LAT, Grid, box_on_ground
from pipeline.run.folder import RunFolder
from pipeline.run.settings import Settings

log = logging.getLogger(__name__)
MAX_PIXELS = 2e12  # Over all sheets: about eighty editions of Switzerland.


@dataclass(frozen=True, eq=False)
class ModelFolder:
    path: Path
    card: ModelCard
    digest: str

    @classmethod
    def read(cls, path: Path, usual_dpi: float | None) -> "ModelFolder":
        """Tiles of unknown dpi are taken to have been cut from the archive's usual scans."""
        card = ModelCard.read(path)
        digest = model_digest(path, card)
        if usual_dpi and not (card.dpi or card.pixel_m):
            log.info("%s was trained without --dpi, so its tiles are taken to be of %g dpi", path.name, usual_dpi)
            card, digest = replace(card, dpi=usual_dpi * card.zoom), f"{digest}@{usual_dpi:g}"
        return cls(path, card, digest)


@dataclass(frozen=True, eq=False)
class Job:
    catalogue: Path
    folder: RunFolder
    settings: Settings
    sheets: list[Sheet]
    unreadable: dict[Row, UnreadableScan]  # Scans that did not open.
    grid: Grid
    buildings: ModelFolder
    layers: dict[str, ModelFolder]

    @cached_property
    def footprints(self) -> list[BaseGeometry]:
        return [sheet.footprint(self.grid.crs) for sheet in self.sheets]

    @cached_property
    def area(self) -> BaseGeometry | None:
        """The ground that `--bbox` asks for, in the grid's CRS."""
        if self.settings.bbox is None:
            return None
        return box_on_ground(self.settings.bbox, shapely.total_bounds(self.footprints), self.grid.crs)


def check_job(catalogue: Path, out: Path, settings: Settings) -> Job:
    RunFolder(out.absolute()).description()
    archive = read_archive(catalogue)
    archive.problems.refuse()
    return job_for(archive, catalogue, out, settings)


def job_for(archive: Archive, catalogue: Path, out: Path, settings: Settings) -> Job:
    folder = RunFolder(out.absolute())
    stored, sheets = folder.description(), archive.sheets
    if not sheets:
        Problems(archive.unreadable.values()).refuse()
    grid = _frozen_grid(folder, stored, settings) if stored else default_grid(sheets, settings.crs, settings.resolution)
    job = Job(
        catalogue, folder, settings, sheets, archive.unreadable, grid, *_models(settings, _usual_dpi(sheets, grid))
    )
    for name in job.layers:
        folder.check_layer_is_free(name)
    if stored and stored["sheets"] and not _shares_a_sheet(job, stored):
        raise BadRunFolder(f"{out}: holds the run of another archive, with none of these sheets. Choose another --out.")
    pixels = shapely.area(shapely.envelope(job.footprints)).sum() / grid.resolution_m**2
    if pixels > MAX_PIXELS or not np.isfinite(pixels):
        raise BadSettings(
            f"{catalogue}: at {grid.resolution_m:g} m its sheets make {pixels:.1e} pixels, and the limit is "
            f"{MAX_PIXELS:.0e}. Check their CRS, or give a coarser --resolution."
        )
    if job.area is not None and not shapely.area(shapely.intersection(job.footprints, job.area)).any():
        covered = " ".join(f"{e:.4f}" for e in shapely.total_bounds([sheet.footprint(LON_LAT) for sheet in sheets]))
        raise BadSettings(f"--bbox: the box lies outside every sheet of {catalogue}. Give a box within {covered}.")
    return job


def _usual_dpi(sheets: list[Sheet], grid: Grid) -> float | None:
    scales = (sheet.scale_on(grid) for sheet in sheets)
    dpis = [scale.dpi / scale.zoom for scale in scales if scale.dpi]
    return float(f"{median_low(dpis):.2g}") if dpis else None


def _models(settings: Settings, usual_dpi: float | None) -> tuple[ModelFolder, dict[str, ModelFolder]]:
    """The model for buildings, which every run finds, and those for layers by name."""
    found: dict[str | None, ModelFolder] = {}
    for path in dict.fromkeys(path.absolute() for path in settings.model):
        model = ModelFolder.read(path, usual_dpi)
        # Some file systems take Forest and forest for one folder.
        if (other := found.setdefault(model.card.layer and model.card.layer.casefold(), model)) is not model:
            what = f"the layer {model.card.layer}" if model.card.layer else "buildings"
            raise BadSettings(f"--model: {other.path} and {path} are both models for {what}. Give one of them.")
    buildings = found.pop(None, None) or ModelFolder.read(STARTER, usual_dpi)
    return buildings, {str(model.card.layer): model for _, model in sorted(found.items())}


def _frozen_grid(folder: RunFolder, stored: dict[str, Any], settings: Settings) -> Grid:
    grid = Grid(stored["crs"], stored["resolution_m"])
    if CRS(settings.crs or grid.crs) != CRS(grid.crs) or settings.resolution not in (None, grid.resolution_m):
        raise BadRunFolder(
            f"{folder.path}: its grid is fixed at {CRS(grid.crs).name}, {grid.resolution_m:g} m. "
            "Leave out --crs and --resolution, or choose another --out."
        )
    return grid


def _shares_a_sheet(job: Job, stored: dict[str, Any]) -> bool:
    """Whether some file has the name and the place of one that the folder was made from."""
    before: dict[str, list[BaseGeometry]] = {}
    for entry in stored["sheets"]:
        before.setdefault(entry["file"], []).append(shapely.box(*entry["bounds"]))
    return any(
        shapely.dwithin(footprint, before.get(sheet.file_name, [None]), REACH_M).any()
        for sheet, footprint in zip(job.sheets, job.footprints, strict=True)
    )


def listed_sheets(job: Job, grounds: Mapping[Sheet, BaseGeometry]) -> list[dict[str, Any]]:
    """The catalogue as a run records it: file names only, since a URL may hold a secret."""
    return [
        {
            "id": sheet.id,
            "file": sheet.file_name,
            "sheet": sheet.row.name,
            "year": sheet.year,
            "bounds": grounds.get(sheet, footprint).bounds,
            "scale": sheet.row.scale,
            "pixel_m": sheet.pixel_m(job.grid.crs),
        }
        for sheet, footprint in zip(job.sheets, job.footprints, strict=True)
    ]


def describe(job: Job, grounds: Mapping[Sheet, BaseGeometry]) -> None:
    job.folder.describe(crs=job.grid.crs, resolution_m=job.grid.resolution_m, sheets=listed_sheets(job, grounds))


@contextmanager
def claimed(job: Job) -> Iterator[None]:
    """Hold the folder for this process. The system frees the lock when the process ends, however it ends."""
    folder = job.folder
    lock = FileLock(folder.state / "lock", blocking=False)
    try:
        if folder.description() is None:
            describe(job, {})
        folder.state.mkdir(exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise BadRunFolder(
            f"{folder.path}: another run is at work there. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise BadRunFolder(f"{folder.path}: cannot be written ({error.strerror}). Choose another --out.") from error
    try:
        yield
    finally:
        lock.release()
