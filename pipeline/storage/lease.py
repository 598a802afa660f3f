"""A lock on an object store: its holder rewrites it every few seconds, and one that stays unchanged is dead.

Every write is conditional, and no two machines' clocks are ever compared.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from uuid import uuid4

from pipeline.errors import BadRunFolder, StoreFailed
from pipeline.storage.location import LockHeld

if TYPE_CHECKING:
    from pipeline.storage.bucket import InBucket

log = logging.getLogger(__name__)
BEAT_S, DEAD_S = 2.0, 20.0
PATIENCE_S = 120.0  # How long a run waits for a store that has stopped answering.


class _Lease:
    def __init__(self, file: "InBucket") -> None:
        self._file, self._holder = file, uuid4().hex.encode()
        self._version: str | None = None
        self._renewed, self._loss = 0.0, ""
        self.ended = threading.Event()

    def _write(self, over: str | None) -> bool:
        started = time.monotonic()
        if not (version := self._file.write_over(over, self._holder + uuid4().hex.encode())):
            # A request whose answer was lost is sent again, and then finds its own write.
            content, version = self._read()
            if not content.startswith(self._holder):
                return False
        self._version, self._renewed = version, started
        return True

    def _read(self) -> tuple[bytes, str | None]:
        with suppress(FileNotFoundError):
            return self._file.read_versioned()
        return b"", None

    def take(self) -> None:
        seen, started, has_said = self._read()[1], time.monotonic(), False
        while seen and (waited := time.monotonic() - started) < DEAD_S:
            if waited > 2 * BEAT_S and not has_said:
                log.info("An earlier run left its lock. Taking it over, if it stays unchanged for %.0f s", DEAD_S)
                has_said = True
            time.sleep(BEAT_S / 4)
            if (now := self._read()[1]) not in (seen, None):
                raise LockHeld
            seen = now
        if not self._write(seen):
            raise LockHeld
        if self._file.write_over(None, self._holder):
            self._file.remove()
            raise BadRunFolder(
                f"{self._file}: this object store ignores conditional writes, so runs could not be kept apart. "
                "Upgrade it, or use a shared disk."
            )

    def keep(self) -> None:
        while not self._loss and not self.ended.wait(BEAT_S):
            try:
                if not self._write(self._version):
                    self._loss = f"{self._file}: another run took this lock while this one was stalled. Let it finish."
            except StoreFailed as error:
                if time.monotonic() - self._renewed > PATIENCE_S:
                    self._loss = str(error)

    def is_safe(self) -> bool:
        if self._loss:
            raise StoreFailed(self._loss)
        return time.monotonic() - self._renewed < DEAD_S / 2

    def give_up(self) -> None:
        if not self._loss and time.monotonic() - self._renewed < DEAD_S / 2:
            with suppress(StoreFailed):
                self._file.remove()


@contextmanager
def leased(file: "InBucket") -> Iterator[Callable[[], bool]]:
    lease = _Lease(file)
    lease.take()
    (keeper := threading.Thread(target=lease.keep, daemon=True)).start()
    try:
        yield lease.is_safe
    finally:
        lease.ended.set()
        keeper.join(BEAT_S)
        lease.give_up()
