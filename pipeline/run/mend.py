"""Before a run goes on, have it make again whatever is damaged, and name what it cannot."""

import logging
from collections.abc import Callable, Container
from typing import Any

import shapely

from pipeline.cube.layout import finish_layout
from pipeline.errors import BadRunFolder
from pipeline.grid import Grid, LonLatBox
from pipeline.run.damage import find_damage
from pipeline.run.folder import CUBE_JOURNAL, PUBLIC_TABLES, RunFolder
from pipeline.stitch.ledger import restore_ledger
from pipeline.storage.whole import is_whole
from pipeline.tables.keep import runs_outside
from pipeline.tables.publish import PROCESSED, Publication

log = logging.getLogger(__name__)
_NAMED = 5


def mend(
    folder: RunFolder, grid: Grid, box: LonLatBox | None, layers: Container[str], check: Callable[[], None]
) -> None:
    """`box` and `layers` are what the run will work on. `check` raises if it may no longer write."""
    if is_whole(folder.cube / CUBE_JOURNAL):
        finish_layout(folder.cube, grid, check)
    if not (found := find_damage(folder)):
        return
    if tables := Publication.current(folder):
        _check_layers(folder, tables, layers)
        if box:
            _check_the_rest(folder, tables, box)
        check()
        if tables.damaged(folder, "ledger"):
            restore_ledger(folder, tables)
    elif any(damage.file == folder.tables for damage in found):
        log.warning("%s is gone with its ledger, so the buildings are numbered afresh.", folder.tables)
    more = f" and {len(found) - _NAMED:,} more" if len(found) > _NAMED else ""
    log.warning("Damaged or missing, and made again: %s%s", ", ".join(str(own.file) for own in found[:_NAMED]), more)
    folder.describe(**folder.existing())
    for voided in dict.fromkeys(own for damage in found for own in damage.voids):
        check()
        voided.remove() if voided.exists() else voided.remove_tree()


def _check_layers(folder: RunFolder, tables: Publication, in_this_run: Container[str]) -> None:
    for name in folder.published_layers():
        if name not in in_this_run and (files := tables.damaged(folder, f"layers/{name}")):
            raise BadRunFolder(
                f"{files[0]}: damaged or missing, and only the model of {name} can make it again. "
                f"Give that --model, or delete {folder.layers / name} to do without the layer."
            )


def _check_the_rest(folder: RunFolder, tables: Publication, box: LonLatBox) -> None:
    """What lies outside the box can only be carried over."""
    manifest = folder.provenance()
    outside = runs_outside(manifest, box)
    carried = (*PUBLIC_TABLES, PROCESSED, *(f"layers/{name}" for name in folder.published_layers()))
    if files := (tables.damaged(folder, *carried) if outside else []) if manifest else [folder.manifest]:
        raise BadRunFolder(
            f"{files[0]}: damaged or missing, and a run on this box cannot make again what lies outside it. "
            f"Repeat the run {_over(outside, box)}."
        )


def _over(runs: list[dict[str, Any]], box: LonLatBox) -> str:
    boxes = [run["settings"].get("bbox") for run in runs]
    if not boxes or not all(boxes):
        return "without --bbox"
    return "with --bbox " + " ".join(map(str, shapely.total_bounds([shapely.box(*own) for own in (box, *boxes)])))
