"""A sheet with what the align stage found out about it. That is the stage's record."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from pipeline.align.shift import Shift
from pipeline.catalogue.sheet import Sheet
from pipeline.grid import reprojected
from pipeline.scans.survey import Survey
from pipeline.storage.location import Location

UNMOVED = Shift(outcome="anchor")


@dataclass(frozen=True, eq=False)
class PlacedSheet:
    """With the defaults, a sheet where its header puts it."""

    sheet: Sheet
    crs: str  # The grid's.
    survey: Survey = Survey()
    shift: Shift = UNMOVED

    @cached_property
    def drawn(self) -> BaseGeometry:
        """The map without its collar and fill, before it is moved."""
        if (outline := self.survey.outline) is None:
            return self.sheet.footprint(self.crs)
        inside = self.sheet.placement.on_ground(outline).buffer(0) & self.sheet.mapped
        return reprojected(inside.buffer(0), self.sheet.crs, self.crs).buffer(0)

    @cached_property
    def ground(self) -> BaseGeometry:
        ground = self.drawn
        if self.shift.metres is not None:
            ground = shapely.transform(
                shapely.segmentize(ground, ground.envelope.length / 160), self.shift.undone
            ).buffer(0)
        shapely.prepare(ground)
        return ground

    @classmethod
    def read(cls, record: Location, sheet: Sheet, crs: str) -> PlacedSheet:
        stored = record.read_json()
        survey = stored.pop("survey", {})
        metres = np.array(stored["metres"], float) if stored.get("metres") else None
        paper = survey.get("paper") and tuple(survey["paper"])
        return cls(sheet, crs, Survey(**survey | {"paper": paper}), Shift(**stored | {"metres": metres}))

    def write(self, record: Location) -> None:
        metres = None if self.shift.metres is None else self.shift.metres.tolist()
        record.write_json(asdict(self.shift) | {"metres": metres, "survey": asdict(self.survey)})
