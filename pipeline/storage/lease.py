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


class _Refused(StoreFailed):
    pass


class _Lease:
    def __init__(self, file: InBucket) -> None:
        self._file, self._holder = file, uuid4().hex.encode()
        self._version: str | None = None
        self._renewed, self._loss = 0.0, ""
        self._unquoted = False
        self.ended = threading.Event()

    def _put(self, over: str | None, content: bytes) -> str | None:
        return self._file.write_over(over.strip('"') if over and self._unquoted else over, content)

    def _write(self, over: str | None) -> bool:
        """Whether the lock is ours. It counts as renewed only if this very write went through."""
        for _ in range(2):
            started, own = time.monotonic(), self._holder + uuid4().hex.encode()
            # A request whose answer was lost is sent again, and then finds its own write.
            content, version = (own, written) if (written := self._put(over, own)) else self._read()
            if over and version == over:  # Nobody came in between. Ceph is reported to refuse an ETag in quotes.
                self._unquoted = not self._unquoted
                continue
            if content.startswith(self._holder):
                self._version, self._renewed = version, started if content == own else self._renewed
            return content.startswith(self._holder)
        raise _Refused(self._unfit("refuses conditional writes (If-Match)"))

    def _unfit(self, fault: str) -> str:
        return f"{self._file}: this object store {fault}, so runs could not be kept apart. Upgrade it, or use a disk."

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
        try:
            if not self._write(seen):
                raise LockHeld
            self._check_store()
        except _Refused as error:
            if self._version:
                self._file.remove()
            raise BadRunFolder(str(error)) from None

    def _check_store(self) -> None:
        """Before any work: a right condition must be met, and a wrong one must not."""
        outdated = self._version
        if not self._write(outdated):
            raise LockHeld
        if self._put(None, self._holder) or self._put(outdated, self._holder):
            raise _Refused(self._unfit("ignores conditional writes"))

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
def leased(file: InBucket) -> Iterator[Callable[[], bool]]:
    lease = _Lease(file)
    lease.take()
    (keeper := threading.Thread(target=lease.keep, daemon=True)).start()
    try:
        yield lease.is_safe
    finally:
        lease.ended.set()
        keeper.join(BEAT_S)
        lease.give_up()
