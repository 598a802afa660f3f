"""Start `mapstrata run` again and again, and count the starts that fail. Keep the machine busy meanwhile.

    python -m benchmarks.starts [--count N]

A start has succeeded once Ray and Prefect are up and the sheets are aligned. The run is then interrupted.
"""

import argparse
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.command import MAPSTRATA
from pipeline.synthetic_archive import write_scan


def failure(catalogue: Path, out: Path) -> str | None:
    command = [MAPSTRATA, "run", catalogue, "--out", out, "--workers", "1"]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        said = []
        for line in process.stderr:
            if line.startswith("ingest"):
                os.killpg(process.pid, signal.SIGINT)
                process.communicate()
                return None
            said.append(line)
    return "".join(said)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=100)
    count, failed = parser.parse_args().count, 0
    with tempfile.TemporaryDirectory() as scratch:
        write_scan(Path(scratch, "a.tif"), np.full((64, 64, 3), 240, np.uint8))
        (catalogue := Path(scratch, "c.csv")).write_text("path,year\na.tif,1900\n")
        for number in range(1, count + 1):
            if (said := failure(catalogue, Path(scratch, str(number)))) is not None:
                failed += 1
                print(said)
            print(f"{number} starts, {failed} failed", flush=True)


if __name__ == "__main__":
    main()
