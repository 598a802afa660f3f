"""Gather the drafts of many places into a table's files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from pipeline.storage.location import Location
from pipeline.storage.parquet import read_rows, write_rows
from pipeline.storage.whole import is_whole
from pipeline.tables.geoparquet import joined
from pipeline.tables.publish import Publication

ROWS_A_PART = 500_000


@dataclass(frozen=True)
class Draft:
    file: Location
    rows: int
    finish: Callable[[pa.Table], pa.Table]  # Gives the rows their lasting numbers.


def part_writers(publication: Publication, table: str, drafts: Sequence[Draft]) -> Iterator[Callable[[], None]]:
    """The drafts keep their order. There must be one, even if it is empty."""
    groups: list[list[Draft]] = [[]]
    rows = 0
    for draft in [draft for draft in drafts if draft.rows] or drafts[:1]:
        if rows and rows + draft.rows > ROWS_A_PART:
            groups.append([])
            rows = 0
        groups[-1].append(draft)
        rows += draft.rows
    for part, group in zip(publication.new_parts(table, len(groups)), groups, strict=True):
        yield partial(_write_part, part, group)


def _write_part(part: Location, drafts: list[Draft]) -> None:
    if not is_whole(part):
        write_rows(part, joined([draft.finish(read_rows(draft.file)) for draft in drafts]))


def with_column(rows: pa.Table, name: str, values: object) -> pa.Table:
    return rows.set_column(rows.column_names.index(name), name, pa.array(values, rows.schema.field(name).type))
