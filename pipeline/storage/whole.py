"""Whether a stored file is whole. Our writes are, but a copy of a run can be cut short. Quick to import."""

import os
from typing import Any

from pipeline.storage.location import Location

_ENDINGS = {".parquet": b"PAR1", ".html": b"</html>"}
_TAIL = 12  # Bytes. No Parquet file is shorter.


def whole_json(file: Location) -> dict[str, Any]:
    """Its object, or an empty one if the file is missing or damaged."""
    try:
        content = file.read_json()
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def is_whole(file: Location) -> bool:
    """Parquet and HTML are known by their ends. Anything else must be JSON."""
    try:
        if not (ending := _ENDINGS.get(os.path.splitext(file.name)[1])):
            return file.read_json() is not None
        with file.open() as opened:
            if (size := opened.seek(0, os.SEEK_END)) < _TAIL:
                return False
            opened.seek(size - _TAIL)
            return opened.read().rstrip().endswith(ending)
    except FileNotFoundError, NotADirectoryError, ValueError:
        return False


def not_whole(store: Location, files: list[Location]) -> list[Location]:
    return [file for file, whole in zip(files, store.each(is_whole, files), strict=True) if not whole]
