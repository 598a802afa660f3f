"""A file or folder on a disk or in a bucket, with the few things that a run does to one."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Self

from pipeline.catalogue.secrets import public
from pipeline.errors import BadSettings

_REQUESTS_AT_ONCE = 32


class Location(ABC):
    """A write is whole or absent. It holds no credentials, so it may be sent to a worker."""

    is_remote: bool

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def exists(self) -> bool:
        """Whether a file is there. A folder is known by its `names`."""

    @abstractmethod
    def read(self) -> bytes: ...

    @abstractmethod
    def open(self) -> BinaryIO:
        """For reading parts of a large file."""

    @abstractmethod
    def write(self, content: bytes) -> None: ...

    @abstractmethod
    def copy(self, to: Self) -> None: ...

    @abstractmethod
    def move(self, to: Self) -> None: ...

    @abstractmethod
    def remove(self) -> None:
        """The file, if it is there."""

    @abstractmethod
    def remove_tree(self) -> None: ...

    @abstractmethod
    def names(self) -> set[str]:
        """The files and folders directly inside; none if there is no such folder."""

    @abstractmethod
    def stamps(self) -> dict[str, str]:
        """For each file directly inside, something that changes when it does."""

    @abstractmethod
    def sizes(self, names: Iterable[str]) -> dict[str, int]:
        """In bytes, of those of these files that are directly inside."""

    @abstractmethod
    def walk(self) -> Iterator[str]:
        """The relative paths of all files inside."""

    @abstractmethod
    def as_folder(self) -> AbstractContextManager[Path]:
        """The files directly inside, on this machine."""

    @abstractmethod
    def zarr_store(self, writable: bool) -> Any:
        """Use it inside `explained`."""

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turns the store's own failures into `StoreFailed`."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[Callable[[], bool]]:
        """Hold this file as a lock, or raise `LockHeld`.

        Yields a function that says whether it is safe to write just now, and raises once the lock is lost.
        """

    def absolute(self) -> Self:
        return self

    def with_name(self, name: str) -> Self:
        return self.parent / name

    def read_json(self, default: Any = ...) -> Any:
        try:
            return json.loads(self.read())
        except FileNotFoundError:
            if default is ...:
                raise
            return default

    def write_json(self, content: object) -> None:
        self.write(json.dumps(content).encode())

    def each[Item, Result](self, request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Many small requests to this location's store, side by side where each has to wait."""
        if not self.is_remote:
            return list(map(request, items))
        results, items = [], iter(items)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            while batch := list(islice(items, 100 * _REQUESTS_AT_ONCE)):
                results += list(threads.map(request, batch))
        return results


class LockHeld(Exception):
    pass


Address = str | os.PathLike[str] | Location


def locate(address: Address) -> Location:
    if isinstance(address, Location):
        return address
    scheme, is_url, rest = os.fspath(address).partition("://")
    if not is_url or scheme.lower() == "file":
        from pipeline.storage.disk import OnDisk

        return OnDisk(Path(rest or address))
    bucket, *key = rest.split("/")
    if scheme.lower() != "s3" or not bucket or "@" in bucket or "?" in rest or {".", ".."} & set(key):
        raise BadSettings(
            f"{public(os.fspath(address))}: not a path or an address like s3://bucket/folder. "
            "Give one of those, with any credentials in the environment."
        )
    from pipeline.storage.bucket import InBucket

    return InBucket(bucket, "/".join(filter(None, key)))
