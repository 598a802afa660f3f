"""Writing a block of the cube together with its record, and erasing the blocks whose records no longer hold."""

from collections.abc import Callable

from pipeline.cube.store import Cube, Layer
from pipeline.grid import Region
from pipeline.storage.location import Location

_BEGUN = ".begun"


def write_block(record: Location, cube: Cube, year: int, block: Region, layer: Layer) -> None:
    # Noted first, so that a block which is left half written is erased like any stale one.
    begun, note = record.with_name(record.name + _BEGUN), {"year": year, "block": block.edges, "level": cube.level}
    begun.write_json(note)
    cube.write(year, block, layer)
    record.write_json(note)
    begun.remove()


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
