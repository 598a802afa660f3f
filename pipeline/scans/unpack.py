"""Scans that GDAL cannot read as they are delivered: in a zip, as a PDF, or both."""

import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile

from pipeline.catalogue.secrets import public, redacted
from pipeline.errors import BadScan, UnreadableScan
from pipeline.scans.files import OUT_OF_REACH, composed, download, split_query, split_zip

# Where a scan comes in several of these under one name, the first is read.
SCAN_SUFFIXES = ".tif .tiff .jp2 .j2k .png .jpg .jpeg .gif .bmp .webp .img .vrt .mbtiles .ecw .sid .pdf .zip".split()
_NOT_IN_A_ZIP = ".vrt", ".zip"
_MOST_BYTES = 2**34


def is_packed(location: str) -> bool:
    return split_query(split_zip(location)[0])[0].lower().endswith((".zip", ".pdf"))


@contextmanager
def unpacked(location: str, with_pixels: bool = True) -> Iterator[str]:
    """What GDAL is to open. For a packed scan that is a temporary file, with the files that belong beside it."""
    if not is_packed(location):
        yield location
        return
    with tempfile.TemporaryDirectory(prefix="mapstrata-") as scratch:
        try:
            path = _unpack(location, Path(scratch), with_pixels)
        except BadScan:
            raise
        except (*OUT_OF_REACH, ValueError, BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            said = f"{public(location)}: cannot be read ({redacted(str(error)).rstrip('.')})"
            raise UnreadableScan(f"{said}. Replace it, or leave it out.") from None
        yield str(path)


def one_of_each(names: list[str]) -> list[str]:
    """The scans among these files. Those that differ only in their suffix are one scan in several formats."""
    paths = [path for path in map(PurePosixPath, names) if path.suffix.lower() in SCAN_SUFFIXES]
    paths.sort(key=lambda path: -SCAN_SUFFIXES.index(path.suffix.lower()))
    return sorted(map(str, {path.with_suffix(""): path for path in paths}.values()))


def scans_in(archive: ZipFile) -> list[str]:
    shown = (name for name in archive.namelist() if not re.search(r"(^|/)(\.[^./]|__MACOSX/)", name))
    return one_of_each([name for name in shown if not name.lower().endswith(_NOT_IN_A_ZIP)])


def _unpack(location: str, scratch: Path, with_pixels: bool) -> Path:
    file, member = split_zip(location)
    path = Path(split_query(file)[0])
    if "://" in file:
        download(file, path := scratch / f"download{path.suffix}")
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            path = _extracted(archive, _chosen(archive, member, public(location)), scratch / "zip")
    if path.suffix.lower() == ".pdf":
        from pipeline.scans.pdf import render_pdf  # Its libraries are slow to import.

        render_pdf(path, path := scratch / "page.tif", with_pixels)
    return path


def _chosen(archive: ZipFile, member: str, shown: str) -> str:
    scans = scans_in(archive)
    found = [name for name in archive.namelist() if composed(name) == composed(member)] if member else scans
    if len(found) == 1:
        return found[0]
    if not scans:
        raise BadScan(f"{shown}: the zip holds no scan. Give one with a file such as .tif, .jpg or .pdf in it.")
    listed = ", ".join(scans[:5]) + ", …" * (len(scans) > 5)
    raise BadScan(f"{shown}: the zip holds {listed}. Name the one that is meant, like maps.zip/{scans[0]}.")


def _extracted(archive: ZipFile, name: str, folder: Path) -> Path:
    """With its world file and the like. Only the last part of a name is used, so nothing lands outside `folder`."""
    stem = str(PurePosixPath(name).with_suffix("")).casefold() + "."
    family = [own for own in archive.infolist() if own.filename.casefold().startswith(stem) and not own.is_dir()]
    if sum(own.file_size for own in family) > _MOST_BYTES:
        raise BadZipFile(f"the scan in it has over {_MOST_BYTES >> 30} GB, and must be unpacked first")
    folder.mkdir()
    for own in family:
        with archive.open(own) as packed, (folder / PurePosixPath(own.filename).name).open("wb") as copy:
            shutil.copyfileobj(packed, copy)
    return folder / PurePosixPath(name).name
