"""A correction, and its file in `OUT/corrections/`."""

from typing import Literal

import shapely
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from pipeline.errors import BadRunFolder
from pipeline.files import fingerprint
from pipeline.run.folder import RunFolder
from pipeline.storage.location import Location

State = Literal["present", "absent"]


class Correction(BaseModel):
    """The first four fields describe the building as it was when it was judged, so that it can be found again."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    building_id: int
    outline: str  # WKT, in the run's CRS.
    first_seen: int
    last_seen: int
    verdict: Literal["accepted", "rejected"] | None = None
    states: dict[int, State] = {}  # By year.

    @field_validator("outline")
    @classmethod
    def _is_a_shape(cls, text: str) -> str:
        if not (shape := shapely.from_wkt(text, on_invalid="ignore")) or not shape.area or not shape.is_valid:
            raise ValueError("not a polygon")
        return text

    @property
    def name(self) -> str:
        return f"{self.building_id}-{fingerprint(self.outline)[:8]}.json"


def read_corrections(folder: RunFolder) -> list[Correction]:
    names = sorted(name for name in folder.corrections.names() if name.endswith(".json") and name[0].isdigit())
    return folder.corrections.each(lambda name: _read(folder.corrections / name), names)


def _read(file: Location) -> Correction:
    try:
        return Correction.model_validate_json(file.read())
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise BadRunFolder(f"{file}: not a correction ({cause}). Restore the file, or move it away.") from None


def digest_of(corrections: list[Correction]) -> str | None:
    return fingerprint([own.model_dump(mode="json") for own in corrections]) if corrections else None
