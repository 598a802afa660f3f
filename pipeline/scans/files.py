"""A scan's file as bytes, on a disk, on S3 or on the web."""

import hashlib
import os
import re
import shutil
import unicodedata
from contextlib import suppress
from pathlib import Path

import requests

from model_core.errors import BadInput
from pipeline.errors import StoreFailed
from pipeline.storage.location import locate

OUT_OF_REACH = OSError, StoreFailed, BadInput  # The errors of `requests` are of the first kind.
_SAMPLE_BYTES = 2**16
_TIMEOUT_S = 60


def is_on_the_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def split_query(location: str) -> tuple[str, str]:
    """The path, and the query of a URL with its question mark."""
    path, mark, query = location.partition("?") if "://" in location else (location, "", "")
    return path, mark + query


def split_zip(location: str) -> tuple[str, str]:
    """The file, and the name inside it if the location is like `maps.zip/north.tif`."""
    path, query = split_query(location)
    for found in re.finditer(r"(?<=\.zip)/", path, re.IGNORECASE):
        if not os.path.isdir(file := path[: found.start()]) and not file.endswith(f"://{os.path.basename(file)}"):
            return file + query, path[found.end() :]
    return location, ""


def as_stored(location: str) -> str:
    """The location as its file is spelt. macOS stores ü as u and two dots, which other systems tell from ü."""
    if location.isascii() or is_on_the_web(location):
        return location
    file, member = split_zip(location)
    with suppress(*OUT_OF_REACH):
        file = _in_bucket(file) if "://" in file else str(_on_disk(Path(file)))
    return f"{file}/{member}" if member else file


def _on_disk(path: Path) -> Path:
    if path.exists() or path == path.parent:
        return path
    folder = _on_disk(path.parent)
    return next((own for own in folder.iterdir() if composed(own.name) == composed(path.name)), path)


def _in_bucket(file: str) -> str:
    spellings = file, composed(file), unicodedata.normalize("NFD", file)
    return next((own for own in dict.fromkeys(spellings) if locate(own).exists()), file)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def download(file: str, to: Path) -> None:
    with to.open("wb") as copy:
        if is_on_the_web(file):
            try:
                with requests.get(file, stream=True, timeout=_TIMEOUT_S) as answer:
                    answer.raise_for_status()
                    copy.writelines(answer.iter_content(2**20))
            except requests.RequestException as error:  # Its own words would quote the query.
                status = None if error.response is None else error.response.status_code
                raise OSError(f"its server answers {status}" if status else "its server is out of reach") from None
        else:
            with locate(file).open() as source:
                shutil.copyfileobj(source, copy, 2**23)


def start_of(file: str) -> bytes | None:
    """All of a small file. None if it cannot be had."""
    with suppress(*OUT_OF_REACH):
        return _sample(file, 0)[0]
    return None


def sampled_digest(file: str) -> str | None:
    """Of its size, start, middle and end. Copies share it, and different scans hardly ever do."""
    with suppress(*OUT_OF_REACH):
        start, size = _sample(file, 0)
        rest = [_sample(file, at)[0] for at in (size // 2, size - _SAMPLE_BYTES) if size > _SAMPLE_BYTES]
        return hashlib.sha256(b"".join([b"%d" % size, start, *rest])).hexdigest()[:20]
    return None


def _sample(file: str, start: int) -> tuple[bytes, int]:
    """With the size of the file."""
    if not is_on_the_web(file):
        with locate(file).open() as opened:
            size = opened.seek(0, os.SEEK_END)
            opened.seek(start)
            return opened.read(_SAMPLE_BYTES), size
    asked = {"Range": f"bytes={start}-{start + _SAMPLE_BYTES - 1}", "Accept-Encoding": "identity"}
    with requests.get(file, headers=asked, stream=True, timeout=_TIMEOUT_S) as answer:
        size_text = answer.headers.get("Content-Range", "").rpartition("/")[2]
        if answer.status_code != 206 or not size_text.isdigit():
            raise OSError("its server gives no part of it")
        return answer.content, int(size_text)
