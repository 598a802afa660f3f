"""Temporary folders that go even if their process is killed. Run as a program, this is what waits to remove one."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def private_folder() -> Iterator[str]:
    """It goes, with every other process that still works in it, however this one ends."""
    home = tempfile.mkdtemp(prefix="mapstrata-", dir="/tmp")  # Under /tmp, because Ray's socket paths must be short.
    janitor = [sys.executable, "-P", __file__, home, str(os.getpid())]
    with subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True):
        yield home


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
