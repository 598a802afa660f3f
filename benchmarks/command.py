"""Run `mapstrata run` as a user does, and measure it."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MAPSTRATA = str(Path(sys.executable).with_name("mapstrata"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    worker_bytes: int  # The most that any one process under the command held.


def run(catalogue: Path, out: Path, *flags: str) -> Cost:
    started, peak = time.monotonic(), 0
    command = psutil.Popen([MAPSTRATA, "run", catalogue, "--out", out, *flags], stdout=sys.stderr)
    while True:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            if code := command.wait(timeout=0.5):
                raise SystemExit(f"mapstrata run exited with {code}")
            return Cost(time.monotonic() - started, peak)
        with suppress(psutil.Error, OSError, IndexError):
            peak = max([peak, *map(_peak_bytes, command.children(recursive=True))])


def _peak_bytes(process: psutil.Process) -> int:
    """The kernel's high-water mark, so that no peak falls between two looks. Linux only."""
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
