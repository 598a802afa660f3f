"""How long the review page takes in a real Chromium: to its first map, and for each step.

python -m benchmarks.review OUT

The run is not changed. On a disk, verdicts go to a stand-in folder that links to its cube and tables.
In a bucket, the queue is stepped through by skipping.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from playwright.sync_api import Page

from benchmarks.rig.browser import browser_page, reviewing, settle
from pipeline.run.folder import RunFolder
from pipeline.tables.publish import Publication

# From a key or a click, or from the page's opening, to the frame after the one in which all has come.
_STOPWATCH = """
let began = 0;
const frame = () => new Promise(requestAnimationFrame);
const time = async () => {
  do await frame(); while (document.body?.ariaBusy !== "false");
  await new Promise((painted) => setTimeout(painted));
  return performance.now() - began;
};
window.took = time();
for (const name of ["keydown", "click"]) {
  addEventListener(name, (event) => { began = event.timeStamp; window.took = time(); }, true);
}
"""


def _stand_in(out: Path, folder: Path) -> Path:
    (folder / "tables").mkdir()
    name = Publication.required(RunFolder(out)).path.name
    for own in ("run.json", "cube.zarr", f"tables/{name}"):
        (folder / own).symlink_to(out.absolute() / own)
    if name != "current":
        (folder / "tables/current").symlink_to(name)
    if (out / "corrections").is_dir():
        shutil.copytree(out / "corrections", folder / "corrections", ignore=shutil.ignore_patterns("audits"))
    return folder


def _measure(page: Page, name: str, steps: list[Callable[[], object]], pause_s: float) -> None:
    times = []
    for step in steps:
        time.sleep(pause_s)
        step()
        times.append(page.evaluate("window.took"))
    if page.is_visible("#notice.error"):
        raise SystemExit(page.inner_text("#notice"))
    print(f"{name:<44}{median(times):>8.0f}{max(times):>8.0f}", flush=True)


def _walk(page: Page, count: int, pause_s: float, may_write: bool) -> None:
    def keys(*names: str) -> list[Callable[[], object]]:
        return [partial(page.keyboard.press, name) for name in names]

    years = min(int(page.get_attribute("#slider", "max")), count // 2) or 1
    there_and_back = keys(*["ArrowLeft"] * years, *["ArrowRight"] * years)
    print(f"{'Milliseconds':<44}{'median':>8}{'most':>8}")
    _measure(page, "Slider, whole map", there_and_back, pause_s)
    _measure(page, "Opening the queue", [partial(page.click, "[data-mode=queue]")], pause_s)
    for pause, pace in ((pause_s, f"{pause_s:g} s for each"), (0, "with no pause")):
        _measure(page, f"Queue, {pace}", keys(*("A" if may_write else "S") * count), pause)
    page.click("[data-mode=explore]")
    page.locator("#slider").press("End")
    _measure(page, "Slider, among outlines", there_and_back, pause_s)
    for _ in range(4):
        page.keyboard.press("-")
        time.sleep(0.5)
        settle(page)
    _measure(page, "Slider, among dots", there_and_back, pause_s)
    if may_write:
        page.click("[data-mode=audit]")
        settle(page)
        _measure(page, "Drawing an audit", keys("1"), pause_s)
        _measure(page, f"Audit, {pause_s:g} s for each", keys(*"A" * count), pause_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out")
    parser.add_argument("--steps", type=int, default=12, help="Of each kind.")
    parser.add_argument("--pause", type=float, default=1, help="Seconds that the user looks before each step.")
    options = parser.parse_args()
    is_local = not (path := RunFolder(options.out).path).is_remote
    with TemporaryDirectory() as scratch, browser_page() as page:
        page.add_init_script(_STOPWATCH)
        out, started = _stand_in(Path(str(path)), Path(scratch)) if is_local else options.out, time.monotonic()
        with reviewing(out) as (server, address):
            page.goto(address, wait_until="commit")
            first_map_s, whole_s = page.evaluate("window.took") / 1000, time.monotonic() - started
            print(page.inner_text("#size"))
            print(f"First map: {first_map_s:.2f} s after opening the page, {whole_s:.2f} s after starting the command")
            _walk(page, options.steps, options.pause, may_write=is_local)
            print(f"Server's memory: {psutil.Process(server.pid).memory_info().rss / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
