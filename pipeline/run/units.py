"""A unit of work, and its record, which is named by everything the unit depends on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pipeline.files import fingerprint
from pipeline.run.folder import RunFolder

# Raise a stage's number when its results change. That redoes it and the stages after it.
VERSIONS = {"align": 2, "ingest": 2, "segment": 2, "stitch": 2, "report": 2}


@dataclass(frozen=True)
class Unit:
    label: str
    record: Path
    work: Callable[[Path], None]  # Writes the record as its last step.


def record_of(
    folder: RunFolder, stage: str, *inputs: object, suffix: str = ".json", versions: dict[str, int] = VERSIONS
) -> Path:
    numbers = list(versions.values())[: list(versions).index(stage) + 1]
    return folder.state / stage / (fingerprint(numbers, inputs) + suffix)
