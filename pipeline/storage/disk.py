"""Locations on a local or shared disk."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from pipeline.errors import DiskFull
from pipeline.files import replacing
from pipeline.storage.location import Location, LockHeld


@dataclass(frozen=True, slots=True)
class OnDisk(Location):
    path: Path
    is_remote = False

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> OnDisk:
        return OnDisk(self.path.parent)

    def __truediv__(self, name: str) -> OnDisk:
        return OnDisk(self.path / name)

    def absolute(self) -> OnDisk:
        return OnDisk(self.path.absolute())

    def exists(self) -> bool:
        return self.path.is_file()

    def read(self) -> bytes:
        return self.path.read_bytes()

    def open(self) -> BinaryIO:
        return self.path.open("rb")

    def write(self, content: bytes) -> None:
        with self.explained(), replacing(self.path) as draft, draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Or a machine that loses power could leave it named but empty.

    def copy(self, to: OnDisk) -> None:
        with to.explained(), replacing(to.path) as draft:
            try:
                os.link(self.path, draft)  # No file is ever changed in place, so the two may share their bytes.
            except OSError:
                shutil.copyfile(self.path, draft)

    def move(self, to: OnDisk) -> None:
        with to.explained():
            to.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.replace(to.path)

    def can_link(self) -> bool:
        """Whether links can be made in this folder. On exFAT and on most Windows shares they cannot."""
        trial = self.path / f".{uuid4().hex}"
        try:
            with self.explained():
                trial.symlink_to(".", target_is_directory=True)
        except OSError:
            return False
        trial.unlink()
        return True

    def link(self, target: str) -> None:
        """Make this a link to a folder, in one step if it is a link already."""
        if self.path.is_dir() and not self.path.is_symlink():  # A copy of the run that followed its links.
            shutil.rmtree(self.path)
        with self.explained(), replacing(self.path) as draft:
            draft.symlink_to(target, target_is_directory=True)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_tree(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path) if self.path.is_dir() and not self.path.is_symlink() else self.remove()

    def names(self) -> set[str]:
        try:
            return set(os.listdir(self.path))
        except FileNotFoundError, NotADirectoryError:
            return set()

    def stamps(self) -> dict[str, str]:
        stats = ((entry.name, entry.stat()) for entry in os.scandir(self.path) if entry.is_file())
        return {name: f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}" for name, stat in stats}

    def sizes(self, names: Iterable[str]) -> dict[str, int]:
        found = {}
        for name in names:
            with suppress(FileNotFoundError, NotADirectoryError):
                found[name] = os.path.getsize(self.path / name)
        return found

    def walk(self) -> Iterator[str]:
        for folder, _, names in os.walk(self.path):
            yield from (os.path.relpath(os.path.join(folder, name), self.path) for name in names)

    def as_folder(self) -> AbstractContextManager[Path]:
        return nullcontext(self.path)

    def zarr_store(self, writable: bool) -> Any:
        from asyncio import to_thread

        from zarr.storage import LocalStore

        folder = self

        class DurableStore(LocalStore):
            async def set(self, key: str, value: Any) -> None:
                await to_thread((folder / key).write, value.to_bytes())

        return DurableStore(self.path) if writable else LocalStore(self.path, read_only=True)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise DiskFull(f"{self}: cannot be written ({error.strerror}). Make room on its disk.") from error
            raise

    @contextmanager
    def locked(self) -> Iterator[Callable[[], bool]]:
        """The system frees the lock when the process ends, however it ends."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path, blocking=False)
        try:
            with self.explained():
                lock.acquire()
        except Timeout as error:
            raise LockHeld from error
        try:
            yield lambda: True
        finally:
            lock.release()
