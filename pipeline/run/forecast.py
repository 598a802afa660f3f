"""What a run would do and cost, from the catalogue and the scans' headers alone."""

import os
import tempfile
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from model_core.errors import BadInput
from pipeline.catalogue.archive import read_archive
from pipeline.run.folder import RunFolder
from pipeline.run.job import Job, job_for
from pipeline.run.placing import Placing
from pipeline.run.plan import Plan
from pipeline.run.settings import Settings
from pipeline.storage.location import Address

# Seconds on one core, rounded from the benchmarks.
_START_UP, _ALIGN_A_SHEET, _INGEST_A_MEGAPIXEL, _LAYER_A_MEGAPIXEL = 9, 1.5, 0.06, 0.15
_BUILDINGS_A_MEGAPIXEL = {"open_country": 0.2, "villages": 0.4, "town": 1.5}  # Of the model's pixels.
_WITH_HIERA = 4  # Times as slow.
_BYTES_A_PIXEL = 2.2


def forecast(catalogue: Address, settings: Settings) -> dict[str, Any]:
    """`problems` is always there. The rest is for the sheets that have none, if there are any."""
    archive = read_archive(catalogue)
    problems = [*map(str, archive.problems), *map(str, archive.unreadable.values())]
    if not archive.sheets:
        return {"problems": problems}
    with tempfile.TemporaryDirectory() as nowhere:
        try:
            plan = Plan(Placing(job_for(archive, catalogue, RunFolder(nowhere), settings)))
        except BadInput as error:
            return {"problems": [*problems, str(error)]}
    job, sheets = plan.job, plan.used_sheets
    areas: Counter[int] = Counter()
    for sheet in sheets:
        areas[sheet.year] += sheet.footprint(job.grid.crs).area / 1e6
    counts = Counter(sheet.year for sheet in sheets)
    return {
        "sheets": len(sheets),
        "without_scale": sum(sheet.row.scale is None for sheet in sheets),
        "crs": job.grid.crs,
        "resolution_m": job.grid.resolution_m,
        "years": [{"year": year, "sheets": counts[year], "km2": round(areas[year], 2)} for year in sorted(counts)],
        "gaps": _gaps(plan),
        **_costs(plan),
        "problems": problems,
    }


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
            zoom, slowness = model.card.zoom_from(sheet.scale_on(job.grid)), _WITH_HIERA if model.card.needs_base else 1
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


def _asked_m2(job: Job, ground: shapely.Geometry) -> float:
    return float((ground if job.area is None else ground & job.area).area)
