"""Writing a block of the cube with its record, checking it by that record, and erasing it when that no longer holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from pipeline.cube.store import Cube, Layer
from pipeline.grid import Region
from pipeline.storage.location import Location
from pipeline.storage.whole import whole_json

_BEGUN = ".begun"


def write_block(record: Location, cube: Cube, year: int, block: Region, layer: Layer) -> None:
    # Noted first, so that a block which is left half written is erased like any stale one.
    begun, note = record.with_name(record.name + _BEGUN), {"year": year, "block": block.edges, "level": cube.level}
    begun.write_json(note)
    cube.write(year, block, layer)
    # A blank chunk takes no file, so only the record can tell it from one that was deleted.
    sizes = _sizes((files := cube.files(year, block)).values())
    record.write_json(note | {"sizes": {name: sizes[file] for name, file in files.items() if file in sizes}})
    begun.remove()


def damaged_blocks(records: Location, path: Location) -> list[tuple[Location, Location]]:
    """The records whose blocks are not as they were written, each with a file that differs."""
    held = [records / name for name in sorted(records.names()) if name.endswith(".json")]
    root, rows = Cube(path), defaultdict(list)
    cubes = {1: root} | {level: Cube(path, level=level) for level in root.levels}
    for record, note in zip(held, records.each(whole_json, held), strict=True):
        if note.get("sizes") and note["year"] in root.years and note["level"] in cubes:
            rows[note["level"], note["year"], note["block"][1]].append((record, note))

    def check(row: list[tuple[Location, dict[str, Any]]]) -> Iterable[tuple[Location, Location]]:
        """The blocks of a row share their folders, so each is listed once."""
        wanted: dict[Location, tuple[Location, int]] = {}
        for record, note in row:
            files = cubes[note["level"]].files(note["year"], Region(*note["block"]))
            wanted |= {file: (record, note["sizes"][name]) for name, file in files.items() if name in note["sizes"]}
        sizes = _sizes(wanted)
        return {record: file for file, (record, size) in wanted.items() if sizes.get(file) != size}.items()

    return [pair for found in path.each(check, rows.values()) for pair in found]


def _sizes(files: Iterable[Location]) -> dict[Location, int]:
    """Of those that exist."""
    folders = defaultdict(list)
    for file in files:
        folders[file.parent].append(file.name)
    return {folder / name: size for folder, names in folders.items() for name, size in folder.sizes(names).items()}


def erase_stale(
    records: Location, held: set[str], current: set[str], path: Location, check: Callable[[], None]
) -> None:
    """`held` names the files in the folder `records`. `check` raises if the run may no longer write."""
    if not (stale := held - current):
        return
    root = Cube(path)
    cubes = {1: root} | {level: Cube(path, level=level) for level in root.levels}

    def erase(name: str) -> None:
        check()
        record, begun = records / name, records / (name + _BEGUN)
        if name in stale:  # The record goes first. If its sheet came back, it would vouch for a hole.
            record.move(begun)
        note = begun.read_json({})
        if note.get("year") in root.years and not (name in held and name in current):
            cubes[note.get("level", 1)].erase(note["year"], Region(*note["block"]))
        begun.remove()

    path.each(erase, sorted({name.removesuffix(_BEGUN) for name in stale}))
