"""Parquet files at a location."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import DamagedFile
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
        content = file.read()
    except FileNotFoundError as error:
        raise DamagedFile(f"{file}: missing. Repeat the run, which makes it again.") from error
    try:
        return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)
    except (pa.ArrowInvalid, OSError) as error:
        raise DamagedFile(f"{file}: damaged ({error}). Delete it and repeat the run, which makes it again.") from error
