"""`mapstrata review` as a user starts it, and a real Chromium to look at it."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def reviewing(out: Path | str) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """The command and its page's address. Unless it has ended by then, it is killed, and so publishes nothing."""
    command = [sys.executable, "-c", "from flows.cli import main; main()", "review", str(out), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            if not (address := server.stdout.readline().strip()):
                raise SystemExit(server.stderr.read())
            yield server, address
        finally:
            server.kill()


@contextmanager
def browser_page() -> Iterator[Page]:
    if not CHROMIUM:
        raise SystemExit("No Chromium is on PATH. Install one, such as Debian's chromium.")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE) as browser:
        yield browser.new_page(viewport={"width": 1440, "height": 900})


def settle(page: Page) -> None:
    page.wait_for_selector("body[aria-busy=false]", state="attached")
