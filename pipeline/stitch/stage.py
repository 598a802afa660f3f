"""The stitch stage: from the chunk results to the published tables, with Dask."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import geopandas as gpd
import pandas as pd

from pipeline.corrections.apply import apply_corrections
from pipeline.run.job import Job, ModelFolder, listed_sheets
from pipeline.run.plan import Plan
from pipeline.run.workers import Workers
from pipeline.stitch.buildings import building_writers, date_places
from pipeline.stitch.doubt import doubtful_sheets
from pipeline.stitch.layers import layer_drafts
from pipeline.stitch.tasks import Drafts, task
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.tables.geoparquet import as_rows
from pipeline.tables.keep import Rest, runs_outside
from pipeline.tables.parts import part_writers
from pipeline.tables.processed import processed_table, read_processed
from pipeline.tables.publish import PROCESSED, Publication, publish


def stitch(plan: Plan, workers: Workers, on_task: Callable[[], object] = lambda: None) -> None:
    job, folder, record = plan.job, plan.job.folder, plan.tables_record
    compute, drafts, previous = partial(workers.compute, on_task=on_task), Drafts(folder), Publication.current(folder)
    new = Publication.following(folder, previous, record)
    places = date_places(plan, drafts, compute)
    writers = list(building_writers(places, new, previous, compute))
    for name in job.layers:
        own = layer_drafts(folder.state / "segment", plan.finished_chunks(name), job.grid, job.area, drafts, compute)
        writers += part_writers(new, f"layers/{name}", list(own))
    compute([task(writer) for writer in writers])
    write_rows(new.new_parts("missing", 1)[0], as_rows(_missing_ground(plan)))
    write_rows(new.new_parts(PROCESSED, 1)[0], as_rows(_processed_ground(plan)))
    earlier, kept = runs_outside(folder.provenance(), job.settings.bbox), (0, 0)
    if previous and earlier:
        kept = _keep(Rest(new, previous, job.area, job.grid), job, compute)
    missing = sum(len(read_rows(part)) for part in new.parts("missing"))
    provenance: dict[str, Any] = _provenance(plan) | {"missing_chunks": missing, "earlier_runs": earlier}
    years = {sheet.year for sheet in plan.used_sheets} | set(read_processed(new, job.grid.crs)["year"].tolist())
    correct = partial(apply_corrections, new, job.corrections, provenance["catalogue"]["sheets"])
    provenance["corrections"] = corrected = compute([task(correct)])[0] if job.corrections else correct()
    workers.check()
    # There is one set of tables and one report, so only the latest record of each holds.
    for stage in ("report", "stitch"):
        (folder.state / stage).remove_tree()
    publish(folder, new, previous, provenance)
    drafts.clear_stale()
    record.write_json(
        {
            "buildings": sum(place.buildings for place in places) + kept[0] + corrected["buildings"],
            "demolished": sum(place.demolished for place in places) + kept[1] + corrected["demolished"],
            "kept": kept[0],
            "missing_chunks": missing,
            "years": sorted(years),
            "doubtful": doubtful_sheets(plan.used_sheets, [place.scores for place in places]),
            "unaligned": [sheet.file_name for sheet in plan.used_sheets if not plan.placed[sheet].shift.in_frame],
        }
    )


def _keep(rest: Rest, job: Job, compute: Callable[[list[Any]], list[Any]]) -> tuple[int, int]:
    layers = [name for name in job.folder.published_layers() if name in job.layers]
    replaced, fresh = compute([task(rest.ids)])[0]
    compute([task(writer) for writer in rest.writers(replaced, fresh, layers)])
    return rest.counts()


def _processed_ground(plan: Plan) -> gpd.GeoDataFrame:
    sheets, job = plan.used_sheets, plan.job
    grounds = [plan.placed[sheet].ground.simplify(job.grid.resolution_m / 2) for sheet in sheets]
    return processed_table([sheet.year for sheet in sheets], grounds, job.area, job.grid.crs)


def _missing_ground(plan: Plan) -> gpd.GeoDataFrame:
    rows = [
        (layer, chunk.years[0] if layer else None, plan.failed[name], plan.job.grid.outline_of(chunk.core))
        for layer, chunks in plan.chunks.items()
        for name, chunk in chunks.items()
        if name in plan.failed
    ]
    types = {"layer": "str", "year": "Int32", "error": "str", "geometry": "geometry"}
    missing = gpd.GeoDataFrame(pd.DataFrame(rows, columns=list(types)).astype(types), crs=plan.job.grid.crs)
    return missing if plan.job.area is None else missing.assign(geometry=missing.intersection(plan.job.area))


def _provenance(plan: Plan) -> dict[str, Any]:
    job, grounds = plan.job, {sheet: placed.ground for sheet, placed in plan.placed.items()}
    return {
        "mapstrata": version("mapstrata"),
        "model": _named(job.buildings),
        "layers": {name: _named(model) for name, model in job.layers.items()},
        "settings": job.settings.on_results(),
        "catalogue": {"name": job.catalogue.name, "sheets": listed_sheets(job, grounds)},
    }


def _named(model: ModelFolder) -> dict[str, str]:
    return {"name": model.path.name, "digest": model.digest}
