"""What the page may ask, checked at the edge."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from pipeline.grid import Region
from pipeline.review.accuracy import Verdict
from pipeline.review.tiles import tile_region

_Place = Annotated[int, Field(gt=-(2**30), lt=2**30)]


class Ask(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Tile(Ask):
    version: str  # So that the browser may keep the tile for good.
    zoom: Annotated[int, Field(ge=-20, le=0)]  # At 0 a pixel is one of the grid.
    x: _Place
    y: _Place
    year: int = 0

    @property
    def shrink(self) -> int:
        return 1 << -self.zoom

    @property
    def region(self) -> Region:
        return tile_region(self.shrink, self.x, self.y)


class Count(Ask):
    count: Annotated[int, Field(ge=1, le=100_000)]


class Building(Ask):
    building_id: Annotated[int, Field(ge=0, lt=2**63)]


class Look(Building):
    corrected: bool = True


class Mark(Building):
    year: int
    state: Literal["present", "absent"]


class Judgement(Building):
    verdict: Verdict
