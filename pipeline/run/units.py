"""A unit of work, and its record, which is named by everything the unit depends on."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.files import fingerprint
from pipeline.run.folder import RunFolder
from pipeline.storage.location import Location

# Raise a stage's number when its results change. That redoes it and the stages after it.
VERSIONS = {"align": 4, "ingest": 2, "segment": 6, "stitch": 6, "overviews": 1, "report": 4}
DEADLINE_S = 900.0


@dataclass(frozen=True, slots=True)
class Unit:
    label: str
    record: Location
    work: Callable[[Location], object]  # Writes the record as its last step.
    needs_model: bool = False
    deadline_s: float = DEADLINE_S  # Far beyond what it takes on one slow core.


def record_of(
    folder: RunFolder, stage: str, *inputs: object, suffix: str = ".json", versions: dict[str, int] = VERSIONS
) -> Location:
    numbers = list(versions.values())[: list(versions).index(stage) + 1]
    return folder.state / f"{stage}/{fingerprint(numbers, inputs)}{suffix}"
