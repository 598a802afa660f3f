"""Run `mapstrata` as a user does, and measure it."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

MAPSTRATA = str(Path(sys.executable).with_name("mapstrata"))


@dataclass
class Cost:
    seconds: float = 0
    driver_bytes: int = 0
    worker_bytes: int = 0  # The most that any one process under the command held.
    total_bytes: int = 0  # The most that all held at once, with their libraries counted once.
    starts: dict[str, float] = field(default_factory=dict)  # When a line of progress first began with each word.


def run(catalogue: Path, out: Path | str, *flags: str, environment: dict[str, str] | None = None) -> Cost:
    return command("run", catalogue, "--out", out, *flags, environment=environment)


def command(*arguments: object, environment: dict[str, str] | None = None) -> Cost:
    started, cost, variables = time.monotonic(), Cost(), os.environ | (environment or {})
    process = psutil.Popen(
        [MAPSTRATA, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=variables
    )

    def relay() -> None:
        while said := process.stdout.read1().decode(errors="replace"):
            sys.stderr.write(said)
            for line in filter(str.strip, said.splitlines()):
                cost.starts.setdefault(line.split()[0], time.monotonic() - started)

    threading.Thread(target=relay, daemon=True).start()
    while True:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            if code := process.wait(timeout=0.5):
                raise SystemExit(f"mapstrata {arguments[0]} exited with {code}")
            cost.seconds = time.monotonic() - started
            return cost
        with suppress(psutil.Error, OSError, IndexError):
            cost.driver_bytes, children = memory(process, "VmHWM"), process.children(recursive=True)
            cost.worker_bytes = max([cost.worker_bytes, *(memory(child, "VmHWM") for child in children)])
            own = sum(memory(each, "RssAnon") for each in (process, *children))
            shared = max(memory(each, "RssFile") for each in (process, *children))
            cost.total_bytes = max(cost.total_bytes, own + shared)


def memory(process: psutil.Process, field: str) -> int:
    """`VmHWM` is the kernel's high-water mark, so no peak falls between two looks. Linux only."""
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024
