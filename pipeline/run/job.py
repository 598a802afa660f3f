"""Check a run's inputs, and claim its folder. Nothing is written until every check has passed."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from model_core.card import CARD_FILE, STARTER, ModelCard, model_digest
from model_core.sam.base_weights import BASE_REPOSITORY, fetch_base_weights
from pipeline.align.shift import REACH_M
from pipeline.catalogue.archive import Archive, read_archive
from pipeline.catalogue.default_grid import default_grid
from pipeline.catalogue.headers import Headers
from pipeline.catalogue.rows import Row
from pipeline.catalogue.sheet import Sheet
from pipeline.corrections.stored import Correction, digest_of, read_corrections
from pipeline.errors import BadRunFolder, BadSettings, Problems, RunAtWork, UnreadableScan
from pipeline.files import fingerprint
from pipeline.grid import LON_LAT, Grid, LonLatBox, box_on_ground
from pipeline.run.folder import PUBLIC_TABLES, STAGES, RunFolder, record_failure
from pipeline.run.lost_sheets import Entry, check_lost, earlier_years, kept_outside, lost_sheets
from pipeline.run.mend import mend
from pipeline.run.settings import Settings
from pipeline.run.units import VERSIONS, record_of
from pipeline.run.workers import wait_until
from pipeline.segment.models import ModelFiles
from pipeline.storage.disk import OnDisk
from pipeline.storage.location import Address, Location, locate
from pipeline.storage.whole import whole_json

log = logging.getLogger(__name__)
MAX_PIXELS = 2e12  # Over all sheets: about eighty editions of Switzerland.
_HEADERS = "headers.json"


@dataclass(frozen=True, eq=False)
class ModelFolder:
    path: Path
    card: ModelCard
    digest: str

    @classmethod
    def read(cls, path: Path, usual_dpi: float | None) -> ModelFolder:
        """Tiles of unknown dpi are taken to have been cut from the archive's usual scans."""
        card = ModelCard.read(path)
        digest = model_digest(path, card)
        if usual_dpi and not (card.dpi or card.pixel_m):
            log.info("%s was trained without --dpi, so its tiles are taken to be of %g dpi", path.name, usual_dpi)
            card, digest = replace(card, dpi=usual_dpi * card.zoom), f"{digest}@{usual_dpi:g}"
        return cls(path, card, digest)


@dataclass(frozen=True, eq=False)
class Job:
    catalogue: Location
    folder: RunFolder
    settings: Settings
    sheets: list[Sheet]
    unreadable: dict[Row, UnreadableScan]  # Scans that did not open.
    headers: Headers
    grid: Grid
    buildings: ModelFolder
    layers: dict[str, ModelFolder]
    kept_sheets: list[Entry] = field(default_factory=list)  # Of earlier runs: unlisted now, but outside the box.
    earlier_years: dict[Sheet, list[int]] = field(default_factory=dict)  # Of sheets whose year was changed.

    @cached_property
    def footprints(self) -> list[BaseGeometry]:
        return [sheet.footprint(self.grid.crs) for sheet in self.sheets]

    @cached_property
    def area(self) -> BaseGeometry | None:
        """The ground that `--bbox` asks for, in the grid's CRS."""
        if self.settings.bbox is None:
            return None
        return box_on_ground(self.settings.bbox, shapely.total_bounds(self.footprints), self.grid.crs)

    @property
    def years(self) -> list[int]:
        """Those of the cube."""
        return sorted({sheet.year for sheet in self.sheets} | {entry["year"] for entry in self.kept_sheets})

    @property
    def models(self) -> list[ModelFolder]:
        return [self.buildings, *self.layers.values()]

    @cached_property
    def unreadable_records(self) -> dict[str, Row]:
        return {record_of(self.folder, "align", Path(r.source).name, r.name, r.year).name: r for r in self.unreadable}

    def note_unreadable(self) -> None:
        for name, row in self.unreadable_records.items():
            record_failure(self.folder.state / "align" / name, Path(row.source).name, str(self.unreadable[row]))

    @cached_property
    def corrections(self) -> list[Correction]:
        """As they are when first asked for. Later ones are for the next run."""
        return read_corrections(self.folder)

    def lacks_tables(self) -> bool:
        """Whether the current ones are without something that this job would give them."""
        has_others = self.folder.applied_corrections().get("digest") != digest_of(self.corrections)
        return has_others or not set(self.layers) <= set(self.folder.published_layers())

    @cached_property
    def presence_only(self) -> list[str]:
        """The ids of the sheets that prove no absence. Only the tables depend on that."""
        return [sheet.id for sheet in self.sheets if sheet.row.presence_only]

    @cached_property
    def inputs(self) -> str:
        """Names everything that the results depend on."""
        return self._inputs_for(self.settings.bbox)

    def _inputs_for(self, bbox: LonLatBox | None) -> str:
        unreadable = sorted(self.unreadable_records)
        sheets, digests = [(s.id, s.row.zoom) for s in self.sheets], [model.digest for model in self.models]
        digests += filter(None, [digest_of(self.corrections)])
        digests += self.presence_only
        return fingerprint(VERSIONS, sheets, unreadable, digests, self.settings.chunk, bbox)

    def is_up_to_date(self) -> bool:
        """Whether a run of the same inputs has done all that can be done, on this box or on all the ground."""
        folder = self.folder
        if folder.expected().get("inputs") not in (self.inputs, self._inputs_for(None)) or self.lacks_tables():
            return False
        stages = folder.status()["stages"]
        return bool(
            sum(stages[name]["left"] + stages[name]["failed"] for name in STAGES) <= len(self.unreadable_records)
        )

    def files_of(self, model: ModelFolder) -> ModelFiles:
        """Other nodes may see neither the model's folder nor a model hub, so they get both through the run's folder."""
        if not self.settings.ray_address:
            return ModelFiles(locate(model.path), model.digest)
        shared = self.folder.state / "models"
        base = shared / Path(BASE_REPOSITORY).name if model.card.needs_base else None
        return ModelFiles(shared / model.digest.partition("@")[0], model.digest, base)

    def share_models(self) -> None:
        for model in self.models if self.settings.ray_address else ():
            files = self.files_of(model)
            copies = {files.folder / name: model.path / name for name in (CARD_FILE, *model.card.weight_files)}
            if files.base:
                base = fetch_base_weights()
                copies[files.base / base.name] = base
            for copy, source in copies.items():
                if copy.parent.sizes([copy.name]).get(copy.name) != source.stat().st_size:
                    copy.write(source.read_bytes())


def check_job(catalogue: Address, out: Address, settings: Settings) -> Job:
    folder = RunFolder(locate(out).absolute())
    archive = read_archive(catalogue, folder.description() and whole_json(folder.state / _HEADERS))
    archive.problems.refuse()
    return job_for(archive, catalogue, folder, settings)


def job_for(archive: Archive, catalogue: Address, folder: RunFolder, settings: Settings) -> Job:
    stored, sheets = folder.description(), archive.sheets
    if not sheets:
        Problems(archive.unreadable.values()).refuse()
    grid = _frozen_grid(folder, stored, settings) if stored else default_grid(sheets, settings.crs, settings.resolution)
    models = _models(settings, _usual_dpi(sheets, grid))
    job = Job(locate(catalogue), folder, settings, sheets, archive.unreadable, archive.headers, grid, *models)
    for table in (*PUBLIC_TABLES, *(f"layers/{name}" for name in job.layers)) if stored else ():
        folder.check_is_free(table)
    if stored and stored["sheets"] and not _shares_a_sheet(job, stored):
        raise BadRunFolder(
            f"{folder.path}: holds the run of another archive, with none of these sheets. Choose another --out."
        )
    pixels = shapely.area(shapely.envelope(job.footprints)).sum() / grid.resolution_m**2
    if pixels > MAX_PIXELS or not np.isfinite(pixels):
        raise BadSettings(
            f"{catalogue}: at {grid.resolution_m:g} m its sheets make {pixels:.1e} pixels, and the limit is "
            f"{MAX_PIXELS:.0e}. Check their CRS, or give a coarser --resolution."
        )
    if job.area is not None and not shapely.area(shapely.intersection(job.footprints, job.area)).any():
        covered = " ".join(f"{e:.4f}" for e in shapely.total_bounds([sheet.footprint(LON_LAT) for sheet in sheets]))
        raise BadSettings(f"--bbox: the box lies outside every sheet of {catalogue}. Give a box within {covered}.")
    if entries := stored and stored["sheets"]:
        check_lost(catalogue, lost_sheets(entries, archive, grid.crs, job.area), entries, settings.drop_sheets)
        job.kept_sheets.extend(kept_outside(entries, archive, grid.crs, job.area))
        job.earlier_years.update(earlier_years(entries, archive, grid.crs))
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
    """Whether some scan has the place of one of the folder's, and its name, its content, or its year and pixel."""
    before: dict[object, list[BaseGeometry]] = {}
    for entry in stored["sheets"]:
        keys = entry["file"], entry.get("digest"), (entry["year"], round(entry.get("pixel_m", 0), 4))
        for key in filter(None, keys):
            before.setdefault(key, []).append(shapely.box(*entry["bounds"]))
    return any(
        shapely.dwithin(footprint, before.get(key, [None]), REACH_M).any()
        for sheet, footprint in zip(job.sheets, job.footprints, strict=True)
        for key in (sheet.file_name, sheet.digest, (sheet.year, round(sheet.pixel_m(job.grid.crs), 4)))
    )


def listed_sheets(job: Job, grounds: Mapping[Sheet, BaseGeometry]) -> list[dict[str, Any]]:
    """The catalogue as a run records it: file names only, since a URL may hold a secret."""
    return [
        {
            "id": sheet.id,
            "file": sheet.file_name,
            "digest": sheet.digest,
            "sheet": sheet.row.name,
            "year": sheet.year,
            "year_from": sheet.row.year_from,
            "earlier_years": job.earlier_years.get(sheet, []),
            "presence_only": sheet.row.presence_only,
            "bounds": grounds.get(sheet, footprint).bounds,
            "scale": sheet.row.scale,
            "pixel_m": sheet.pixel_m(job.grid.crs),
        }
        for sheet, footprint in zip(job.sheets, job.footprints, strict=True)
    ] + job.kept_sheets


def describe(job: Job, grounds: Mapping[Sheet, BaseGeometry]) -> None:
    job.folder.describe(crs=job.grid.crs, resolution_m=job.grid.resolution_m, sheets=listed_sheets(job, grounds))
    if job.headers.is_changed:
        remember_headers(job)


@contextmanager
def claimed(job: Job) -> Iterator[Callable[[], bool]]:
    """Lock the folder, as `RunFolder.locked` does, for this job, and mend it."""
    folder = job.folder
    had_folder = isinstance(folder.path, OnDisk) and folder.path.path.exists()
    with folder.locked() as is_safe:
        stored = folder.description()
        if stored and Grid(stored["crs"], stored["resolution_m"]) != job.grid:
            raise RunAtWork(f"{folder.path}: another run has just made it. Repeat the command.")
        if stored:
            mend(folder, job.grid, job.settings.bbox, job.layers, partial(wait_until, is_safe))
        if stored and job.headers.is_changed:
            remember_headers(job)
        try:
            yield is_safe
        finally:
            if not stored and isinstance(folder.path, OnDisk) and not (folder.path / "run.json").exists():
                folder.state.remove_tree()  # It was refused before it began, so it leaves nothing.
                if not had_folder:
                    with suppress(OSError):
                        folder.path.path.rmdir()


def remember_headers(job: Job) -> None:
    (job.folder.state / _HEADERS).write_json(job.headers.entries)
    job.headers.is_changed = False
