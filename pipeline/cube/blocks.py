"""Writing a block of the cube together with its record, and erasing the blocks whose records no longer hold."""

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


def erase_stale(records: Location, held: set[str], current: set[str], path: Location) -> None:
    """`held` names the files in the folder `records`."""
    if not (stale := sorted(held - current)):
        return
    root = Cube(path)
    cubes = {1: root} | {level: Cube(path, level=level) for level in root.levels}

    def erase(name: str) -> None:
        note, finished = (records / name).read_json({}), name.removesuffix(_BEGUN)
        if note.get("year") in root.years and not (finished in held and finished in current):
            cubes[note.get("level", 1)].erase(note["year"], Region(*note["block"]))
        (records / name).remove()

    path.each(erase, stale)
