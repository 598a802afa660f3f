"""Which of a catalogue's sheets to learn from, with their collars found and their editions aligned."""

import logging
import tempfile
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np
import shapely
from numpy.random import Generator

from pipeline.adaptation.vectors import Vectors
from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.archive import Archive
from pipeline.catalogue.sheet import Sheet
from pipeline.grid import LON_LAT, Grid
from pipeline.run.folder import RunFolder
from pipeline.run.job import job_for
from pipeline.run.placing import Placing
from pipeline.run.settings import Settings
from pipeline.run.workers import InProcess
from pipeline.storage.location import Address

log = logging.getLogger(__name__)
_MOST_SHEETS, _MOST_PIXELS = 32, 4e8  # Each is surveyed and aligned, which takes a few seconds.


def chosen_sheets(sheets: list[Sheet], vectors: Vectors, contemporary: int | None, rng: Generator) -> list[Sheet]:
    """The years take turns. Sheets with vectors come first, in an order of places that is the same for every year."""
    phase = rng.uniform(0, 360, 2)

    def rank(sheet: Sheet) -> tuple[bool, float]:
        ground = sheet.footprint(LON_LAT)
        place = np.round(shapely.get_coordinates(ground.centroid)[0] / np.sqrt(ground.area) / 2)
        return not len(vectors.near(ground, LON_LAT)), float(np.sin(place @ phase))

    by_year: dict[int, list[Sheet]] = {}
    for sheet in sorted(sheets, key=rank):
        by_year.setdefault(sheet.year, []).append(sheet)
    years = sorted(by_year)
    # However few years there is room for, they lie evenly over the series.
    spread = [years[int(n * 0.618034 % 1 * len(years))] for n in range(3 * len(years))]
    order = dict.fromkeys([contemporary or years[-1], *spread, *years])
    turns = [sheet for sheet in chain(*zip_longest(*(by_year[year] for year in order))) if sheet]
    affordable = int(np.searchsorted(np.cumsum([sheet.pixel_count for sheet in turns]), _MOST_PIXELS))
    return turns[: min(max(affordable, len(years)), _MOST_SHEETS)]


def placed_sheets(catalogue: Address, archive: Archive, sheets: list[Sheet]) -> tuple[list[PlacedSheet], Grid]:
    """As a run of these sheets would place them. Those that cannot be read are left out, unless all are."""
    with tempfile.TemporaryDirectory(prefix="mapstrata-") as scratch:
        own = replace(archive, sheets=[sheet for sheet in archive.sheets if sheet in sheets], unreadable={})
        job, errors = (
            job_for(own, catalogue, RunFolder(scratch), Settings()),
            list[BaseException](archive.unreadable.values()),
        )
        for wave in Placing(job).waves():
            errors += [error for _, error in InProcess().run(wave) if error]
        placing = Placing(job)
        placed = [own for sheet, own in placing.placed().items() if placing.records[sheet].exists()]
    if not placed:
        raise errors[0]
    for error in errors:
        log.warning("Left out: %s", error)
    return placed, job.grid
