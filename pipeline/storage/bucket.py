"""Locations in an S3 bucket. Each process takes its credentials from its own environment."""

import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, cast

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from pipeline.catalogue.secrets import without_secrets
from pipeline.errors import StoreFailed
from pipeline.storage.lease import leased
from pipeline.storage.location import Location
from pipeline.storage.s3_settings import BadS3Settings, S3Settings, s3_settings

_RETRIES: Any = {
    "max_retries": 8,
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=5), "base": 3},
    "retry_timeout": timedelta(seconds=90),
}
_ADVICE = "Check the bucket's name, AWS_ENDPOINT_URL, AWS_REGION, AWS_CA_BUNDLE and the credentials."


@dataclass(frozen=True, slots=True)
class InBucket(Location):
    bucket: str
    key: str
    is_remote = True

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".rstrip("/")

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2] or self.bucket

    @property
    def parent(self) -> InBucket:
        return InBucket(self.bucket, self.key.rpartition("/")[0])

    def __truediv__(self, name: str) -> InBucket:
        return InBucket(self.bucket, f"{self.key}/{name}".lstrip("/"))

    def _client(self, prefix: str | None = None) -> S3Store:
        try:
            return _client(self.bucket, prefix, s3_settings())
        except BadS3Settings as error:
            raise StoreFailed(f"s3://{self.bucket}: {error}") from None

    @contextmanager
    def _request(self) -> Iterator[S3Store]:
        with self.explained():
            yield self._client()

    @contextmanager
    def explained(self) -> Iterator[None]:
        # A server's own message can repeat the request's key and token, so only its code is kept.
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            if isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error):
                raise FileNotFoundError(2, "No such file", str(self)) from None
            found = re.search(r"<Code>(\w+)", str(error)) or re.search(r"status code: (\d+[\w ]*)", str(error))
            cause = found[1] if found else without_secrets(str(error).splitlines()[0])[-120:]
            raise StoreFailed(f"{self}: the object store failed ({cause.strip()}). {_ADVICE}") from None

    def exists(self) -> bool:
        with suppress(FileNotFoundError), self._request() as client:
            return bool(self.key and client.head(self.key))
        return False

    def read(self) -> bytes:
        return self.read_versioned()[0]

    def read_versioned(self) -> tuple[bytes, str]:
        with self._request() as client:
            answer = client.get(self.key)
            version = str(answer.meta["e_tag"])
            return bytes(answer.bytes()), version

    def open(self) -> BinaryIO:
        with self._request() as client:
            return cast(BinaryIO, io.BufferedReader(_Ranges(self, client.head(self.key)["size"]), 2**18))

    def read_range(self, start: int, end: int) -> bytes:
        with self._request() as client:
            return bytes(client.get_range(self.key, start=start, end=end))

    def write(self, content: bytes) -> None:
        with self._request() as client:
            client.put(self.key, content, use_multipart=len(content) > 2**25)

    def write_over(self, version: str | None, content: bytes) -> str | None:
        """Write only over this version, or with None only over nothing. Returns the new version, if it did."""
        with self._request() as client, suppress(AlreadyExistsError, PreconditionError, FileNotFoundError):
            return str(client.put(self.key, content, mode={"e_tag": version} if version else "create")["e_tag"])
        return None

    def copy(self, to: InBucket) -> None:
        with self._request() as client:
            client.copy(self.key, to.key)

    def move(self, to: InBucket) -> None:
        self.copy(to)
        self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError), self._request() as client:
            client.delete(self.key)

    def remove_tree(self) -> None:
        self.each(lambda name: (self / name).remove(), list(self.walk()))

    def _listing(self) -> Any:
        with self._request() as client:
            return client.list_with_delimiter(self.key)

    def names(self) -> set[str]:
        listing = self._listing()
        keys = [*listing["common_prefixes"], *(found["path"] for found in listing["objects"])]
        return {key.rpartition("/")[2] for key in keys if key != self.key}  # Consoles store a folder as an object.

    def stamps(self) -> dict[str, str]:
        return {o["path"].rpartition("/")[2]: f"{o['size']} {o['e_tag']}" for o in self._listing()["objects"]}

    def sizes(self, names: Iterable[str]) -> dict[str, int]:
        found = {own["path"].rpartition("/")[2]: own["size"] for own in self._listing()["objects"]}
        return {name: found[name] for name in names if name in found}

    def walk(self) -> Iterator[str]:
        with self._request() as client:
            for page in client.list(self.key, chunk_size=1000):
                yield from (name for found in page if (name := found["path"].removeprefix(self.key).lstrip("/")))

    @contextmanager
    def as_folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="mapstrata-") as folder:
            self.each(lambda name: Path(folder, name).write_bytes((self / name).read()), self.stamps())
            yield Path(folder)

    def zarr_store(self, writable: bool) -> Any:
        from zarr.storage import ObjectStore

        return ObjectStore(self._client(self.key), read_only=not writable)

    def locked(self) -> AbstractContextManager[Callable[[], bool]]:
        return leased(self)


class _Ranges(io.RawIOBase):
    def __init__(self, file: InBucket, size: int) -> None:
        self._file, self._size, self._at = file, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = (0, self._at, self._size)[whence] + offset
        return self._at

    def readall(self) -> bytes:
        return self.read(self._size - self._at) or b""

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._size - self._at)) <= 0:
            return 0
        buffer[:count] = self._file.read_range(self._at, self._at + count)
        self._at += count
        return count


@lru_cache(32)
def _client(bucket: str, prefix: str | None, settings: S3Settings) -> S3Store:
    def provide() -> Any:
        keys, soon = settings.keys(), datetime.now(UTC) + timedelta(minutes=9)
        return {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key} | {
            "token": keys.token,
            "expires_at": soon,
        }

    if not settings.is_public:
        settings.keys()  # Or their lack would come out as a failed request.
    config: Any = {"region": settings.region, "skip_signature": settings.is_public}
    config |= {"endpoint": settings.endpoint} if settings.endpoint else {}
    options: Any = {"allow_http": True, "timeout": timedelta(minutes=2), "connect_timeout": timedelta(seconds=5)}
    options |= {"root_certificate": settings.ca_bundle.read_bytes()} if settings.ca_bundle else {}
    return S3Store(
        bucket,
        prefix=prefix,
        config=config,
        client_options=options,
        retry_config=_RETRIES,
        credential_provider=None if settings.is_public else provide,
    )
