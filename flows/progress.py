"""Progress with time left, on stderr."""

import logging
import sys
from typing import Any

from tqdm import tqdm

_FORMAT = "{desc:<10}{bar:24} {n_fmt}/{total_fmt} {unit}, {elapsed} so far, {remaining} left"
_OPEN_ENDED = "{desc:<10}{n_fmt} {unit}, {elapsed} so far"
_UNITS = {
    "align": "sheets",
    "ingest": "blocks",
    "segment": "chunks",
    "stitch": "tasks",
    "overviews": "tiles",
    "report": "page",
}


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def some(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def show_log() -> None:
    """What our own packages log, and not what libraries do."""
    for package in ("model_core", "pipeline"):
        logging.getLogger(package).setLevel(logging.INFO)
        logging.getLogger(package).handlers = [logging.StreamHandler()]
        logging.getLogger(package).propagate = False


def progress_bar(stage: str, done: int, total: int | None) -> Any:
    # A log file gets a line now and then, not ten a second.
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(
        desc=stage,
        unit=_UNITS[stage],
        initial=done,
        total=total,
        bar_format=_FORMAT if total else _OPEN_ENDED,
        mininterval=interval,
        smoothing=0,
    )
