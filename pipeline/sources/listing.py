"""What a source found, and the catalogue CSV that it becomes."""

import csv
import hashlib
import io
import os
from dataclasses import dataclass, field
from pathlib import Path

import shapely

from pipeline.errors import BadCatalogue, BadSettings
from pipeline.files import replacing
from pipeline.years import Years

MAX_SHEETS = 5000
_FORMULA_MARKS = ("=", "+", "-", "@")


@dataclass(frozen=True, kw_only=True)
class Entry:
    scan: Path | str  # A string is a URL.
    years: Years
    presence_only: bool = False
    sheet: str
    scale: float | None = None
    crs: str | None = None
    neatline: tuple[float, ...] | shapely.Geometry | None = None  # West, south, east, north, or an outline.
    neatline_crs: str | None = None
    source: str = ""
    credit: str = ""


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # Each names what is left out, and why.


def check_sheet_count(count: int, fix: str) -> None:
    if count > MAX_SHEETS:
        raise BadSettings(f"More than {MAX_SHEETS:,} sheets were asked for, which is the limit of one command. {fix}")


def check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise BadSettings(f"{nearest}: not a folder that can be written to. Give another --out or --scans.")


def check_replaceable(out: Path) -> None:
    """Only a catalogue that is still as this module wrote it may be replaced."""
    check_writable(out.parent)
    if os.path.lexists(out) and (not out.is_file() or _digest_of(out) not in _digests_written(out)):
        raise BadCatalogue(
            f"{out}: exists, and was edited or not written by this command. Give another --out, or delete it."
        )


def write_catalogue(out: Path, entries: list[Entry]) -> None:
    ordered = sorted(entries, key=lambda entry: (entry.years.last, entry.sheet, str(entry.scan)))
    rows = [_cells(entry, out.parent) for entry in ordered]
    text = io.StringIO()
    writer = csv.DictWriter(text, [name for name in rows[0] if any(row[name] for row in rows)], extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    # Without the mark, Excel reads UTF-8 as the local code page.
    content = text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")
    check_replaceable(out)
    # The record comes first and holds both versions, so that a crash in between locks nobody out.
    digests = [hashlib.sha256(content).hexdigest(), *([_digest_of(out)] if out.exists() else [])]
    for path, written in ((_record(out), "\n".join(digests).encode()), (out, content)):
        with replacing(path) as draft:
            draft.write_bytes(written)


def _record(out: Path) -> Path:
    return out.with_name(f".{out.name}.sha256")


def _digests_written(out: Path) -> list[str]:
    return _record(out).read_text(errors="replace").split() if _record(out).is_file() else []


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cells(entry: Entry, folder: Path) -> dict[str, str]:
    edges = [f"{edge:.12g}" for edge in entry.neatline] if isinstance(entry.neatline, tuple) else [""] * 4
    return {
        "path": entry.scan if isinstance(entry.scan, str) else _relative(entry.scan, folder),
        "year": str(entry.years.last),
        "year_from": str(entry.years.first) if entry.years.first < entry.years.last else "",
        "proves": "presence" if entry.presence_only else "",
        "sheet": _as_text(entry.sheet),
        "scale": f"{entry.scale:.0f}" if entry.scale else "",
        "crs": (entry.crs or "").lstrip("+"),  # PROJ reads "proj=…" as it reads "+proj=…".
        **dict(zip(("west", "south", "east", "north"), edges, strict=True)),
        "neatline": shapely.to_wkt(entry.neatline, 9) if isinstance(entry.neatline, shapely.Geometry) else "",
        "neatline_crs": (entry.neatline_crs or "").lstrip("+"),
        "source": _as_text(entry.source),
        "credit": _as_text(entry.credit),
    }


def _relative(scan: Path, folder: Path) -> str:
    # The system follows ".." from where a linked folder really is.
    path = Path(os.path.relpath(scan.parent.resolve() / scan.name, folder.resolve())).as_posix()
    return f"./{path}" if path.startswith(_FORMULA_MARKS) or path[0].isspace() else path


def _as_text(text: str) -> str:
    """One line that a spreadsheet does not take for a formula."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())[:500]
    return f"'{line}" if line.startswith(_FORMULA_MARKS) else line
