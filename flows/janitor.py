"""Cleans up after an embedded Ray, also when its driver is killed. It runs until its input is closed."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def main() -> None:
    """Ray's agents would linger for a minute. They are known by the private folder in which they were started."""
    home = Path(sys.argv[1]).resolve()
    sys.stdin.read()
    driver = int(sys.argv[2])
    ours = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(home) and p.pid != driver]
    for process in ours:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    main()
