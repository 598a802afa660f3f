"""The folder of a run: where things are in it, and what is finished. Quick to import, for `status`."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import BadRunFolder
from pipeline.files import write_json

FORMAT = 1
STAGES = ("align", "ingest", "segment", "stitch", "report")
PART = "part-0.parquet"
_FAILED = ".failed"
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class RunFolder:
    """A unit of work is done when its record, named by a hash of its inputs, exists in `state/STAGE`."""

    path: Path

    @property
    def cube(self) -> Path:
        return self.path / "cube.zarr"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def tables(self) -> Path:
        return self.path / "tables"

    @property
    def layers(self) -> Path:
        return self.path / "layers"

    def published_layers(self) -> list[str]:
        """Those that the current tables have, unless the user has deleted their link."""
        return sorted(p.name for p in self.tables.glob("current/layers/*") if (self.layers / p.name / PART).exists())

    def check_layer_is_free(self, name: str) -> None:
        path = self.layers if self.layers.is_file() else self.layers / name
        if path.exists() and not path.is_symlink() and not self._is_copied_link(name):
            raise BadRunFolder(f"{path}: the layer {name} would go here, but Mapstrata did not write this. Move it.")

    def _is_copied_link(self, name: str) -> bool:
        """As a copy of the run leaves it that followed links: a folder with the table and nothing else."""
        return name in self.published_layers() and os.listdir(self.layers / name) == [PART]

    @property
    def state(self) -> Path:
        return self.path / "state"

    def description(self) -> dict[str, Any] | None:
        """What `run.json` says, or None if the folder is still to be made. Anything else is refused."""
        marker = self.path / "run.json"
        try:
            if not self.path.exists() or (self.path.is_dir() and set(os.listdir(self.path)) <= _DESKTOP_LITTER):
                return None
        except OSError as error:
            raise BadRunFolder(f"{self.path}: cannot be opened ({error.strerror}). Give another folder.") from error
        try:
            description = dict(json.loads(marker.read_bytes()))
            version = int(description["mapstrata_format"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BadRunFolder(
                f"{self.path}: holds something that is not a Mapstrata run. Give a run's folder, or a new or empty one."
            ) from error
        if version > FORMAT:
            raise BadRunFolder(f"{self.path}: made by a newer Mapstrata (format {version}). Upgrade Mapstrata.")
        return description

    def existing(self) -> dict[str, Any]:
        if (description := self.description()) is None:
            raise BadRunFolder(f"{self.path}: no run is there. Give the folder that `mapstrata run` had as --out.")
        return description

    def describe(self, **description: object) -> None:
        try:
            write_json(self.path / "run.json", {"mapstrata_format": FORMAT} | description)
        except OSError as error:
            raise BadRunFolder(f"{self.path}: cannot be written ({error.strerror}). Give another folder.") from error

    def owns(self, path: Path) -> bool:
        own = (self.path / "run.json", self.cube, self.tables, self.state)
        return any(path.resolve().is_relative_to(part.resolve()) for part in own)

    def has_lost_product(self, stage: str) -> bool:
        """Whether what the stage made has been deleted, which voids its records."""
        product = {"ingest": self.cube, "stitch": self.path / "buildings" / PART, "report": self.report}.get(stage)
        return product is not None and not product.exists()

    def expect(self, records: dict[str, list[str]]) -> None:
        """Store the work list: for each stage, the names of the records that a complete run has."""
        write_json(self.state / "plan.json", records)

    def records(self, stage: str) -> set[str]:
        folder = self.state / stage
        return {name for name in os.listdir(folder) if not name.startswith(".")} if folder.exists() else set()

    def status(self) -> dict[str, Any]:
        self.existing()
        plan = self.state / "plan.json"
        expected = json.loads(plan.read_bytes()) if plan.exists() else {}
        stages, errors = {}, []
        for stage in STAGES:
            names, held = set(expected.get(stage, ())), self.records(stage)
            failed = sorted(name for name in names - held if name + _FAILED in held)
            done = 0 if self.has_lost_product(stage) else len(names & held)
            stages[stage] = {"done": done, "failed": len(failed), "left": len(names) - done - len(failed)}
            errors += [json.loads((self.state / stage / (name + _FAILED)).read_bytes()) for name in failed]
        complete = bool(expected) and not any(counts["failed"] or counts["left"] for counts in stages.values())
        return {"complete": complete, "stages": stages, "errors": errors}


def record_failure(record: Path, label: str, error: str) -> None:
    write_json(record.with_name(record.name + _FAILED), {"stage": record.parent.name, "unit": label, "error": error})


def has_failed(record: Path) -> bool:
    return record.with_name(record.name + _FAILED).exists()
