"""A random sample of what the model found, and the verdicts on it. They are kept apart from corrections."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.errors import BadRunFolder, BadSettings
from pipeline.review.accuracy import Verdict, accuracy
from pipeline.review.index import FACTS, BuildingIndex, facts_of
from pipeline.run.folder import RunFolder
from pipeline.storage.location import Location


@dataclass(frozen=True, eq=False)
class Population:
    """The model's own buildings. Corrections change neither these nor their `digest`."""

    ids: np.ndarray
    digest: str

    @classmethod
    def of(cls, index: BuildingIndex, originals: pd.DataFrame) -> Population:
        untouched = ~np.isin(index.facts["building_id"], originals["building_id"].to_numpy(np.int64))
        restored = facts_of(pa.Table.from_pandas(pd.DataFrame(originals[list(FACTS)]))) if len(originals) else {}
        facts = {
            name: np.concatenate([own[untouched], restored.get(name, own[:0])]) for name, own in index.facts.items()
        }
        return cls(facts["building_id"], _digest(list(facts.values())))


def _digest(columns: list[np.ndarray]) -> str:
    """A sum over the rows, so their order does not count."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed ^= column.view(f"u{column.itemsize}")
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return f"{int(mixed.sum()):016x}"


@dataclass
class Audit:
    """`verdicts` go with the start of `sample`. None can be skipped, so those judged are a random sample too."""

    tables: str  # The publication from which it was first drawn.
    model: dict[str, str]
    population: int
    begun: str = field(default_factory=lambda: datetime.now(UTC).date().isoformat())
    sample: list[int] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def left(self) -> list[int]:
        return self.sample[len(self.verdicts) :]

    def draw(self, population: Population, count: int) -> None:
        """Adds to the sample. There is no drawing anew, which would let one pick the audit that one likes."""
        rest = population.ids[~np.isin(population.ids, self.sample)]
        self.sample += np.random.default_rng().choice(rest, min(count, len(rest)), replace=False).tolist()

    def judge(self, building_id: int, verdict: Verdict) -> None:
        if self.left[:1] != [building_id]:
            raise BadSettings(f"Building {building_id} is not the next of the audit. Judge them in their order.")
        self.verdicts.append(verdict)

    def summary(self) -> dict[str, Any]:
        counts = {"size": len(self.sample), "judged": len(self.verdicts), "counts": Counter(self.verdicts)}
        about = {"begun": self.begun, "model": self.model.get("name"), "population": self.population}
        return about | counts | {"accuracy": accuracy(self.verdicts)}


def audit_file(folder: RunFolder, digest: str) -> Location:
    return _audits(folder) / f"{digest}.json"


def stored_audits(folder: RunFolder) -> dict[str, Audit]:
    """By the digest of the population that each judged."""
    digests = [name.removesuffix(".json") for name in _audits(folder).names() if name.endswith(".json")]
    return {digest: _read(audit_file(folder, digest)) for digest in sorted(digests) if not digest.startswith(".")}


def store_audit(file: Location, audit: Audit) -> None:
    file.write_json(asdict(audit) | {"accuracy": accuracy(audit.verdicts)})


def _audits(folder: RunFolder) -> Location:
    return folder.corrections / "audits"


def _read(file: Location) -> Audit:
    try:
        return Audit(**{name: value for name, value in file.read_json().items() if name != "accuracy"})
    except (ValueError, TypeError, AttributeError) as error:
        raise BadRunFolder(f"{file}: not an audit that can be read. Move it away.") from error
