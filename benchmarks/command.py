"""Run `mapstrata run` as a user does, and measure it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MAPSTRATA = str(Path(sys.executable).with_name("mapstrata"))


@dataclass
class Cost:
    seconds: float = 0
    driver_bytes: int = 0
    worker_bytes: int = 0  # The most that any one process under the command held.
    total_bytes: int = 0  # The most that all held at once, with their libraries counted once.


def run(catalogue: Path, out: Path | str, *flags: str, environment: dict[str, str] | None = None) -> Cost:
    started, cost = time.monotonic(), Cost()
    arguments = [MAPSTRATA, "run", catalogue, "--out", out, *flags]
    command = psutil.Popen(arguments, stdout=sys.stderr, env=os.environ | (environment or {}))
    while True:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            if code := command.wait(timeout=0.5):
                raise SystemExit(f"mapstrata run exited with {code}")
            cost.seconds = time.monotonic() - started
            return cost
        with suppress(psutil.Error, OSError, IndexError):
            cost.driver_bytes, children = memory(command, "VmHWM"), command.children(recursive=True)
            cost.worker_bytes = max([cost.worker_bytes, *(memory(child, "VmHWM") for child in children)])
            own = sum(memory(process, "RssAnon") for process in (command, *children))
            shared = max(memory(process, "RssFile") for process in (command, *children))
            cost.total_bytes = max(cost.total_bytes, own + shared)


def memory(process: psutil.Process, field: str) -> int:
    """`VmHWM` is the kernel's high-water mark, so no peak falls between two looks. Linux only."""
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024
