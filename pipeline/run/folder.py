"""The folder of a run: where things are in it, and what is finished. Quick to import, for `status`."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import BadRunFolder, RunAtWork, StoreFailed
from pipeline.storage.disk import OnDisk
from pipeline.storage.location import Address, Location, LockHeld, locate
from pipeline.storage.whole import is_whole, whole_json

FORMAT = 2
STAGES = ("align", "ingest", "segment", "stitch", "overviews", "report")
PUBLIC_TABLES = ("buildings", "observations", "missing", "lineage")
CUBE_JOURNAL = ".layout.json"
BEACON = "beacon-"  # In `state/`: a file by which a node proves that it sees this very folder.
PART = re.compile(r"part-[\w-]+\.parquet")
FAILED = ".failed"
SHIFTS = "shifts"  # In `state/`: the shifts again, named by the content of their scans.
MANIFEST = "manifest.json"
_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\.[0-9a-f]{32}\.json")  # The last: a draft of run.json.


class RunFolder:
    """A unit of work is done when its record, named by a hash of its inputs, exists in `state/STAGE`."""

    def __init__(self, address: Address) -> None:
        self.path = path = locate(address)
        self.cube, self.report, self.state = path / "cube.zarr", path / "report.html", path / "state"
        self.tables, self.layers = path / "tables", path / "layers"
        self.corrections = path / "corrections"
        self.spare = self.state / "spare"  # Second copies of what no run can make again.

    def current_tables(self) -> str | None:
        """The name of their folder in `tables/`, even if that is damaged, or the run is a copy that lost its links."""
        link = self.tables / "current"
        if isinstance(link, OnDisk) and link.path.is_symlink():
            return link.path.readlink().name
        if manifest := whole_json(link / MANIFEST):
            return str(manifest.get("folder", link.name))
        if len(spares := [name for name in self.spare.names() if (self.spare / name / MANIFEST).exists()]) == 1:
            return spares[0]
        published = [name for name in sorted(self.tables.names()) if (self.tables / name / MANIFEST).exists()]
        return max(published, key=lambda name: _recency(self.tables / name), default=None)

    @property
    def manifest(self) -> Location:
        """Of the current tables: the first of its copies that is whole."""
        if is_whole(named := self.tables / "current" / MANIFEST) or not (name := self.current_tables()):
            return named
        return next(filter(is_whole, (own / name / MANIFEST for own in (self.tables, self.spare))), named)

    def provenance(self) -> dict[str, Any]:
        """What the manifest says, or nothing."""
        return whole_json(self.tables / "current" / MANIFEST) or whole_json(self.manifest)

    def has_table(self, name: str) -> bool:
        """Under its public name, such as `buildings` or `layers/forest`."""
        return any(map(PART.fullmatch, (self.path / name).names()))

    def published_layers(self) -> list[str]:
        """Those that the current tables have, unless the user has deleted them from `layers/`."""
        manifest, current = self.provenance(), self.current_tables()
        names = (
            set(manifest.get("layers", ())) if manifest or not current else (self.tables / current / "layers").names()
        )
        has_lost_links = not self.path.names() & set(PUBLIC_TABLES)
        return sorted(names if has_lost_links else names & self.layers.names())

    def check_is_free(self, table: str) -> None:
        """Its public name may hold only a link, or a copy of the table that a run published."""
        place, manifest = self.path / table, self.provenance()
        published = manifest.get("tables") or [*PUBLIC_TABLES[:2], *(f"layers/{n}" for n in manifest.get("layers", ()))]
        is_taken = place.exists() or place.parent.exists() or bool(place.names())
        if isinstance(place, OnDisk):
            is_taken = (is_taken or place.path.is_dir()) and not place.path.is_symlink()
        is_copy = (table in published or (not manifest and self.has_table(table))) and not place.exists()
        if is_taken and not (is_copy and (self.has_table(table) or all(map(_LITTER.fullmatch, place.names())))):
            raise BadRunFolder(f"{place}: a table would go here, but Mapstrata did not write this. Move it.")

    def description(self) -> dict[str, Any] | None:
        """What `run.json` says, or None if the folder is still to be made. Anything else is refused."""
        try:
            names = {name for name in self.path.names() if not _LITTER.fullmatch(name)}
            is_early = names == {"state"} and not self.state.exists()
            only_locked = is_early and all(own == "lock" or own.startswith(BEACON) for own in self.state.names())
            if (only_locked or not names) and not self.path.exists():
                return None
        except OSError as error:
            raise BadRunFolder(f"{self.path}: cannot be opened ({error.strerror}). Give another folder.") from error
        except StoreFailed as error:
            raise BadRunFolder(str(error)) from None
        try:
            description = whole_json(self.path / "run.json") or whole_json(self.spare / "run.json")
            version = int(description["mapstrata_format"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            if {"cube.zarr", "state"} <= names:
                raise BadRunFolder(
                    f"{self.path / 'run.json'}: damaged or missing. Restore it from a backup, or choose a new --out."
                ) from error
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
            for folder in (self.path, self.spare):
                (folder / "run.json").write_json({"mapstrata_format": FORMAT} | description)
        except OSError as error:
            raise BadRunFolder(f"{self.path}: cannot be written ({error.strerror}). Give another folder.") from error

    @contextmanager
    def locked(self) -> Iterator[Callable[[], bool]]:
        """Hold the folder for this process. Yields the lock's answer to whether it is safe to write."""
        with ExitStack() as held:
            try:
                is_safe = held.enter_context((self.state / "lock").locked())
            except LockHeld as error:
                raise RunAtWork(
                    f"{self.path}: another run is at work there. Wait for it, or choose another --out."
                ) from error
            except OSError as error:
                raise BadRunFolder(
                    f"{self.path}: cannot be written ({error.strerror}). Choose another --out."
                ) from error
            except StoreFailed as error:
                if self.description():
                    raise
                raise BadRunFolder(str(error)) from None
            yield is_safe

    def owns(self, path: Path) -> bool:
        own = (self.path / "run.json", self.cube, self.tables, self.state, self.corrections)
        return any(isinstance(part, OnDisk) and path.resolve().is_relative_to(part.path.resolve()) for part in own)

    def has_lost_product(self, stage: str) -> bool:
        """Whether what the stage made has been deleted, which voids its records."""
        if stage in ("ingest", "overviews"):
            return not (self.cube / "zarr.json").exists() and not (self.cube / CUBE_JOURNAL).exists()
        return not self.has_table("buildings") if stage == "stitch" else stage == "report" and not self.report.exists()

    def expect(self, records: dict[str, list[str]], inputs: str) -> None:
        """Store the work list: for each stage, the names of the records that a complete run of these inputs has."""
        (self.state / "plan.json").write_json(records | {"inputs": inputs})

    def expected(self) -> dict[str, Any]:
        return whole_json(self.state / "plan.json")

    def records(self, stage: str) -> set[str]:
        return {name for name in (self.state / stage).names() if not name.startswith(".")}

    def applied_corrections(self) -> dict[str, Any]:
        return dict(self.provenance().get("corrections", {}))

    def is_finished(self, stage: str) -> bool:
        return not self.has_lost_product(stage) and set(self.expected().get(stage, [None])) <= self.records(stage)

    def status(self) -> dict[str, Any]:
        self.existing()
        expected, stages, failures = self.expected(), {}, []
        for stage in STAGES:
            names, held = set(expected.get(stage, ())), self.records(stage)
            failed = sorted(names & failed_among(held))
            done = 0 if self.has_lost_product(stage) else len(names & held)
            stages[stage] = {"done": done, "failed": len(failed), "left": len(names) - done - len(failed)}
            failures += [failure_of(self.state / stage / name) for name in failed]
        complete = bool(expected) and not any(counts["failed"] or counts["left"] for counts in stages.values())
        errors = self.state.each(whole_json, failures)
        return {"complete": complete, "stages": stages, "errors": list(filter(None, errors))}


def _recency(tables: Location) -> tuple[int, int]:
    """Release 0.5.0 did not number its publications, but a ledger only ever grows."""
    import pyarrow.parquet as pq

    ledger, ids = tables / "ledger", 0
    for file in filter(is_whole, (ledger / name for name in filter(PART.fullmatch, ledger.names()))):
        with file.open() as part:
            ids += pq.read_metadata(part).num_rows
    return whole_json(tables / MANIFEST).get("number", 0), ids


def failure_of(record: Location) -> Location:
    return record.with_name(record.name + FAILED)


def record_failure(record: Location, label: str, error: str) -> None:
    failure_of(record).write_json({"stage": record.parent.name, "unit": label, "error": error})


def failed_among(held: set[str]) -> set[str]:
    """Given the files of a stage, the records whose units have failed and not succeeded since."""
    return {name.removesuffix(FAILED) for name in held if name.endswith(FAILED)} - held
