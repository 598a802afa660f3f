"""Parquet files at a location."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import WorkFailed
from pipeline.storage.location import Location

ROWS_A_GROUP = 50_000


def encoded(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", row_group_size=ROWS_A_GROUP)
    return bytes(sink.getvalue())


def write_rows(file: Location, rows: pa.Table) -> None:
    file.write(encoded(rows))


def read_rows(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(file.read())).read(columns, use_threads=False)
    except pa.ArrowInvalid as error:
        raise WorkFailed(f"{file}: damaged ({error}). Delete it, and it will be made again.") from error
