"""What a run would do and cost, from the catalogue, the scans' headers and samples of a few scans."""

import os
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import shapely

from model_core.card import ModelCard
from model_core.errors import BadInput
from pipeline.align.placed import PlacedSheet
from pipeline.catalogue.archive import read_archive
from pipeline.catalogue.sheet import Sheet
from pipeline.errors import UnreadableScan
from pipeline.run.folder import RunFolder
from pipeline.run.job import Job, job_for
from pipeline.run.placing import Placing
from pipeline.run.plan import Plan
from pipeline.run.remarks import remarks
from pipeline.run.settings import Settings
from pipeline.run.zooms import cube_zoom, scan_zoom
from pipeline.scans.survey import Survey, survey
from pipeline.storage.location import Address

# Seconds on one core, rounded from the benchmarks.
_START_UP, _ALIGN_A_SHEET, _INGEST_A_MEGAPIXEL, _LAYER_A_MEGAPIXEL = 9, 1.5, 0.06, 0.15
_BUILDINGS_A_MEGAPIXEL = {"open_country": 0.3, "villages": 0.4, "town": 1.5}  # Of the model's pixels.
_WITH_A_TRACKER, _WITH_HIERA = 1.5, 4  # Times as slow.
_SAMPLED_SHEETS = 24
_BYTES_A_PIXEL = 2.2


def forecast(catalogue: Address, settings: Settings) -> dict[str, Any]:
    """`problems` is always there. The rest is for the sheets that have none, if there are any."""
    archive = read_archive(catalogue)
    problems = [*map(str, archive.problems), *map(str, archive.unreadable.values())]
    if not archive.sheets:
        return {"problems": problems}
    with tempfile.TemporaryDirectory() as nowhere:
        try:
            placing = Placing(job_for(archive, catalogue, RunFolder(nowhere), settings))
        except BadInput as error:
            return {"problems": [*problems, str(error)]}
        surveys = _sampled(placing.sheets, placing.job.buildings.card, problems)
        plan = Plan(placing, _surveyed(placing.placed(), surveys))
    job, sheets = plan.job, plan.used_sheets
    areas: Counter[int] = Counter()
    for sheet in sheets:
        areas[sheet.year] += plan.placed[sheet].ground.area / 1e6
    counts = Counter(sheet.year for sheet in sheets)
    return {
        "sheets": len(sheets),
        "without_scale": sum(sheet.row.scale is None for sheet in sheets),
        "zooms": [_zoom_of(plan, sheet, sheet in surveys and bool(surveys[sheet].zoom)) for sheet in sheets],
        "crs": job.grid.crs,
        "resolution_m": job.grid.resolution_m,
        "years": [{"year": year, "sheets": counts[year], "km2": round(areas[year], 2)} for year in sorted(counts)],
        "gaps": _gaps(plan),
        **_costs(plan),
        "warnings": remarks([plan.placed[sheet] for sheet in sheets]),
        "problems": problems,
    }


def _sampled(sheets: list[Sheet], card: ModelCard, problems: list[str]) -> dict[Sheet, Survey]:
    """All sheets, or some that lie evenly over the years."""
    surveys = {}
    for sheet in sheets[:: ceil(len(sheets) / _SAMPLED_SHEETS) or 1]:
        try:
            surveys[sheet] = survey(sheet, with_zoom=bool(card.reader) and not sheet.row.zoom)
        except UnreadableScan as error:
            problems.append(str(error))
    return surveys


def _surveyed(placed: dict[Sheet, PlacedSheet], surveys: dict[Sheet, Survey]) -> dict[Sheet, PlacedSheet]:
    """A sheet that was not sampled is taken to be all map, at the zoom of the sampled one that is nearest in time."""
    zooms = {sheet.year: own.zoom for sheet, own in surveys.items() if own.zoom}

    @cache
    def likely(year: int) -> Survey:
        return Survey(zoom=zooms[min(zooms, key=lambda other: abs(other - year))] if zooms else None)

    return {sheet: replace(own, survey=surveys.get(sheet) or likely(sheet.year)) for sheet, own in placed.items()}


def _zoom_of(plan: Plan, sheet: Sheet, is_measured: bool) -> dict[str, Any]:
    card = plan.job.buildings.card
    basis = "stated" if sheet.row.zoom else "measured" if is_measured else "estimated" if card.reader else "by scale"
    zoom = float(f"{scan_zoom(plan.placed[sheet], card, plan.job.grid):.2g}")
    return {"sheet": sheet.row.name, "year": sheet.year, "zoom": zoom, "basis": basis}


def _gaps(plan: Plan) -> dict[str, Any]:
    """Each sheet's middle stands for its place."""
    sheets = plan.used_sheets
    grounds = [plan.placed[sheet].ground for sheet in sheets]
    years = defaultdict(set)
    for place, sheet in shapely.STRtree(grounds).query(shapely.point_on_surface(grounds), "intersects").T.tolist():
        years[place].add(sheets[sheet].year)
    # One name for each place: that of its newest sheet.
    middles = shapely.STRtree(shapely.point_on_surface(grounds)).query(grounds, "intersects")
    areas = shapely.area(grounds)
    twins = middles[:, (middles[0] > middles[1]) & (areas[middles[0]] < 2 * areas[middles[1]])][1]
    places = sorted(set(years) - set(twins.tolist()))
    mapped = Counter(year for place in places for year in years[place])
    editions = sorted(year for year, count in mapped.items() if count >= len(places) / 2)
    missing = [{"year": y, "sheet": sheets[p].row.name} for y in editions for p in places if y not in years[p]]
    waits = [(b - a, a, b, sheets[place].row.name) for place in places for a, b in pairwise(sorted(years[place]))]
    return {
        "missing": missing,
        "one_edition": [sheets[place].row.name for place in places if len(years[place]) == 1],
        "longest_wait": dict(zip(("years", "from", "to", "sheet"), max(waits), strict=True)) if waits else None,
    }


def _costs(plan: Plan) -> dict[str, Any]:
    job = plan.job
    workers = job.settings.workers or os.cpu_count() or 1
    cube_megapixels, model_megapixels = 0.0, {False: 0.0, True: 0.0}  # By whether the model is for a layer.
    for sheet in plan.used_sheets:
        megapixels = _asked_m2(job, plan.placed[sheet].ground) / job.grid.resolution_m**2 / 1e6
        cube_megapixels += megapixels
        for model in (job.buildings, *job.layers.values()):
            zoom, slowness = cube_zoom(plan.placed[sheet], model.card, job.grid), _slowness(model.card)
            model_megapixels[bool(model.card.layer)] += megapixels * zoom**2 * slowness
    if job.area is not None:  # The cube is filled in whole blocks.
        cube_megapixels = plan.ingested_megapixels
    aligning = sum(np.ceil(len(wave) / workers) for wave in plan.placing.waves()) * _ALIGN_A_SHEET
    shared = cube_megapixels * _INGEST_A_MEGAPIXEL + model_megapixels[True] * _LAYER_A_MEGAPIXEL
    return {
        "chunks": sum(map(len, plan.chunks.values())),
        "disk_bytes": round(cube_megapixels * 1e6 * _BYTES_A_PIXEL),
        "workers": workers,
        "seconds": {
            kind: round(_START_UP + aligning + (shared + model_megapixels[False] * rate) / workers)
            for kind, rate in _BUILDINGS_A_MEGAPIXEL.items()
        },
    }


def _slowness(card: ModelCard) -> float:
    return (_WITH_HIERA if card.needs_base else 1) * (1 if card.layer or card.reader else _WITH_A_TRACKER)


def _asked_m2(job: Job, ground: shapely.Geometry) -> float:
    return float((ground if job.area is None else ground & job.area).area)
