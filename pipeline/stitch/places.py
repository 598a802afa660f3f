"""Cut the chunk results into places, each of which one worker can stitch in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import geopandas as gpd
import numpy as np
import shapely

from pipeline.grid import Region
from pipeline.segment.frames import Chunk

_WIDEST_PX = 2**15
MOST_LOAD = 700  # Megapixels, over all editions. In the densest town that is about as many thousand rows.


@dataclass(frozen=True, eq=False)
class Place:
    """Chunks go by the names of their records."""

    own: list[str]
    around: list[str]  # Those of other places that see some of the same ground.
    region: Region  # All that its own chunks see.


def places_of(chunks: dict[str, Chunk]) -> list[Place]:
    """Squares of the global grid, in Hilbert order, so a change in one region leaves the others' places alone."""
    if not chunks:
        return []
    names = list(chunks)
    seen = shapely.box(*np.array([chunks[name].region.edges for name in names]).T)
    index, numbers = shapely.STRtree(seen), {name: number for number, name in enumerate(names)}
    places = []
    for own in _groups(chunks, names, _WIDEST_PX):
        near = {names[n] for n in np.unique(index.query(seen[[numbers[name] for name in own]])[1]).tolist()}
        places.append(Place(sorted(own), sorted(near - set(own)), reduce(or_, (chunks[name].region for name in own))))
    boxes = gpd.GeoSeries([shapely.box(*place.region.edges) for place in places])
    return [places[n] for n in boxes.hilbert_distance().argsort(kind="stable")]


def _groups(chunks: dict[str, Chunk], names: Sequence[str], size: int) -> Iterator[list[str]]:
    cells = defaultdict(list)
    for name in names:
        core = chunks[name].core
        cells[(core.left + core.right) // 2 // size, (core.top + core.bottom) // 2 // size].append(name)
    for _, own in sorted(cells.items()):
        if len(own) == 1 or size == 1 or sum(_load(chunks[name]) for name in own) <= MOST_LOAD:
            yield own
        else:
            yield from _groups(chunks, own, size // 2)


def _load(chunk: Chunk) -> float:
    height, width = chunk.core.shape
    return len(chunk.years) * max(height * width / 2**20, 0.25)  # A small chunk is still a file to read.
