"""Find the files of a run that are missing or cut short, and the records that wrongly vouch for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pipeline.cube.blocks import damaged_blocks
from pipeline.cube.layout import damaged_layout
from pipeline.run.folder import CUBE_JOURNAL, SHIFTS, STAGES, RunFolder
from pipeline.storage.location import Location
from pipeline.storage.whole import is_whole, not_whole
from pipeline.tables.publish import Publication


@dataclass(frozen=True)
class Damage:
    file: Location
    voids: tuple[Location, ...]  # Files and folders. With these gone, a run makes it again.


def find_damage(folder: RunFolder) -> list[Damage]:
    return [*_in_state(folder), *in_cube(folder), *_in_results(folder)]


def checked_status(folder: RunFolder) -> dict[str, Any]:
    """`RunFolder.status`, with the `damaged` files. They are not looked for while a run may be at work on them."""
    status, expected = folder.status(), folder.expected()
    found = find_damage(folder) if status["complete"] or not expected else []
    voided = {own for damage in found for own in damage.voids}
    for stage, counts in status["stages"].items():
        records = folder.state / stage
        lost = sum(records in voided or records / name in voided for name in expected.get(stage, ()))
        counts |= {"done": counts["done"] - lost, "left": counts["left"] + lost}
    return status | {"complete": status["complete"] and not found, "damaged": [str(own.file) for own in found]}


def _in_state(folder: RunFolder) -> Iterator[Damage]:
    if not is_whole(description := folder.path / "run.json"):
        yield Damage(description, ())
    files = [folder.state / name for name in sorted(folder.state.names()) if name.endswith(".json")]
    files += [
        folder.state / kind / name for kind in (*STAGES, SHIFTS, "places") for name in sorted(folder.records(kind))
    ]
    for file in not_whole(folder.state, [file for file in files if not file.name.startswith(".")]):
        yield Damage(file, (file,))


def in_cube(folder: RunFolder) -> Iterator[Damage]:
    cube, records = folder.cube, (folder.state / "ingest", folder.state / "overviews")
    if folder.has_lost_product("ingest") or is_whole(cube / CUBE_JOURNAL):
        return
    if file := cube / CUBE_JOURNAL if (cube / CUBE_JOURNAL).exists() else damaged_layout(cube):
        yield Damage(file, (*records, cube))
        return
    for stage in records:
        yield from (Damage(file, (record,)) for record, file in damaged_blocks(stage, cube))


def _in_results(folder: RunFolder) -> Iterator[Damage]:
    stitch, report = folder.state / "stitch", folder.state / "report"
    if folder.report.exists() and not is_whole(folder.report):
        yield Damage(folder.report, (report,))
    if tables := Publication.current(folder):
        files = tables.damaged(folder) or _damaged_public_files(folder)
    else:
        files = [folder.tables] if any(name.endswith(".json") for name in folder.records("stitch")) else []
    yield from (Damage(file, (stitch, report)) for file in files)


def _damaged_public_files(folder: RunFolder) -> list[Location]:
    """Links or copies, under the names that users read."""
    layers = {f"layers/{name}" for name in folder.published_layers()}
    files = [
        folder.path / table / file.rpartition("/")[2]
        for table, own in folder.provenance().get("tables", {}).items()
        for file in own
        if table in layers or not table.startswith("layers/")
    ]
    return not_whole(folder.path, [folder.tables / "current/manifest.json", *files])
