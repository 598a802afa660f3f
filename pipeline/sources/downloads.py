"""HTTP for every source: paced, retried, cached and resumable. No message holds a URL's secrets."""

import json
import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import InvalidHeader

from pipeline.catalogue.secrets import without_secrets
from pipeline.errors import BadSettings
from pipeline.sources.listing import check_writable

RETRIES = 4
FIRST_PAUSE_S = 0.5
TIMEOUTS_S = 10, 60  # To connect, and of silence.
_LONGEST_PAUSE_S = 300
_FAILURES_IN_A_ROW = 8  # After these a host counts as down.
_MAX_FILE_BYTES = 8 * 2**30
_MAX_DOCUMENT_BYTES = 128 * 2**20
_PASSING_STATUSES = 408, 429, 500, 502, 503, 504, *range(520, 525)
_log = logging.getLogger(__name__)


class DownloadFailed(Exception):
    def __init__(self, url: str, cause: str, status: int | None = None) -> None:
        super().__init__(f"{shown(url)}: {cause}.")
        self.status = status

    @property
    def refused(self) -> bool:
        """The request itself is wrong, so repeating it will not help."""
        return self.status is not None and 400 <= self.status < 500 and self.status not in _PASSING_STATUSES


class _Cut(Exception):
    pass


class _AskedToStayAway(Exception):
    pass


class _Patience(Retry):
    def get_backoff_time(self) -> float:
        return float(FIRST_PAUSE_S * 2 ** (len(self.history) - 1))

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        try:
            pause = super().get_retry_after(response)
        except InvalidHeader:
            return None
        if pause and pause > _LONGEST_PAUSE_S:
            raise _AskedToStayAway(f"the server asks for a pause of {pause / 60:.0f} minutes")
        if pause and pause >= 5:
            _log.info("Waiting %.0f s, as the server asks.", pause)
        return pause


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def shown(url: str) -> str:
    """Quoted first, because a space would end the URL early. The query goes even if the scheme is missing."""
    return without_secrets(quote(url, safe="%/:?@&=+,;~!*()[]{}$", errors="replace")).partition("?")[0]


def safe_name(text: str) -> str:
    """Part of a file's name, whatever a server sent."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:80].strip("-_") or "scan"


def progress(total: int, unit: str) -> tqdm:
    return tqdm(total=total, unit=f" {unit}", desc="download", delay=1, mininterval=2)


class Downloads:
    def __init__(self, folder: Path, rate: float) -> None:
        if not rate >= 0.01:
            raise BadSettings(f"--rate {rate:g}: too low. Give at least 0.01 requests a second.")
        check_writable(folder)
        self.folder = folder
        self._interval_s, self._next_at = 1 / rate, 0.0
        self._failures: Counter[str] = Counter()
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"mapstrata/{version('mapstrata')}"
        retry = _Patience(total=RETRIES, status_forcelist=_PASSING_STATUSES, raise_on_status=False)
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def read(self, url: str, parameters: dict[str, Any] | None = None) -> bytes:
        """A document that may change, and so is not cached."""
        with self._watching(url):
            for _ in range(RETRIES + 1):
                try:
                    with self._get(url, parameters=parameters) as response:
                        return b"".join(_body(url, response, _MAX_DOCUMENT_BYTES))
                except _Cut:
                    time.sleep(FIRST_PAUSE_S)
            raise _Cut

    def fetch(self, url: str, name: str, check: Callable[[Path], object]) -> Path:
        """The file `name` in the folder. It appears only once it is whole and `check` raises no ValueError."""
        path = self.folder / name
        if path.exists():
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        part, stamp = (path.with_name(f".{path.name}.{ending}") for ending in ("part", "stamp"))
        with FileLock(self.folder / ".lock"), self._watching(url):
            if not path.exists():
                self._complete(url, part, stamp)
                stamp.unlink(missing_ok=True)
                try:
                    check(part)
                except ValueError as error:
                    part.unlink()
                    raise DownloadFailed(url, str(error)) from None
                part.replace(path)
        return path

    def _complete(self, url: str, part: Path, stamp: Path) -> None:
        """Go on for as long as cut connections still bring the file further."""
        furthest = stalls = 0
        while stalls <= RETRIES:
            try:
                return self._extend(url, part, stamp)
            except _Cut:
                size = part.stat().st_size if part.exists() else 0
                stalls, furthest = (0, size) if size > furthest else (stalls + 1, furthest)
                time.sleep(FIRST_PAUSE_S * stalls)
        raise _Cut

    def _extend(self, url: str, part: Path, stamp: Path) -> None:
        """`stamp` holds the size and the version of the file that `part` is the start of."""
        try:
            (total, known), start = json.loads(stamp.read_text()), part.stat().st_size
        except FileNotFoundError, ValueError:
            total, known, start = 0, None, 0
        headers = {"Accept-Encoding": "identity"}
        if 0 < start < total:
            headers |= {"Range": f"bytes={start}-"} | ({"If-Range": known} if known else {})
        with self._get(url, headers=headers, also=(206, 416) if "Range" in headers else ()) as response:
            tag = response.headers.get("ETag", "W/")  # A weak tag is not allowed in If-Range.
            current = response.headers.get("Last-Modified") if tag.startswith("W/") else tag
            if response.status_code in (206, 416):
                fits = re.fullmatch(rf"bytes {start}-\d+/{total}", response.headers.get("Content-Range", ""))
                if not fits or current not in (None, known):
                    part.unlink()
                    raise _Cut
            else:
                length = response.headers.get("Content-Length", "")
                start, total = (
                    0,
                    int(length) if length.isdecimal() and "Content-Encoding" not in response.headers else 0,
                )
                part.write_bytes(b"")
                stamp.write_text(json.dumps([total, current]))
            with part.open("ab") as file:
                file.writelines(_body(url, response, _MAX_FILE_BYTES - start))
        if part.stat().st_size < total:
            raise _Cut

    def _get(
        self,
        url: str,
        *,
        parameters: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        also: tuple[int, ...] = (),
    ) -> requests.Response:
        time.sleep(max(self._next_at - time.monotonic(), 0))
        self._next_at = time.monotonic() + self._interval_s
        try:
            response = self._session.get(url, params=parameters, headers=headers, stream=True, timeout=TIMEOUTS_S)
        except ValueError:
            raise DownloadFailed(url, "not a usable HTTP address", 400) from None
        if (status := response.status_code) not in (200, *also):
            response.close()
            raise DownloadFailed(url, f"the server answered with status {status}", status)
        return response

    @contextmanager
    def _watching(self, url: str) -> Iterator[None]:
        """Count a host's failures, and word them anew: the libraries' messages quote the whole URL."""
        host = "/".join(shown(url).split("/")[:3])
        if self._failures[host] >= _FAILURES_IN_A_ROW:
            raise DownloadFailed(host, "not asked again, because it keeps failing")
        before = self._failures.pop(host, 0)
        try:
            yield
        except DownloadFailed as error:
            self._failures[host] = before + 1 if error.status in _PASSING_STATUSES else 0
            raise
        except _AskedToStayAway as error:
            self._failures[host] = _FAILURES_IN_A_ROW
            raise DownloadFailed(url, str(error)) from None
        except (_Cut, requests.RequestException) as error:
            self._failures[host] = before + 1
            causes = {
                _Cut: "the connection was cut again and again",
                requests.exceptions.SSLError: "no secure connection could be made",
                requests.TooManyRedirects: "it redirects without end",
            }
            raise DownloadFailed(url, causes.get(type(error), "the server does not answer")) from None


def _body(url: str, response: requests.Response, limit: int) -> Iterator[bytes]:
    size = 0
    try:
        for piece in response.iter_content(2**14):
            if (size := size + len(piece)) > limit:
                raise DownloadFailed(url, f"larger than the limit of {limit / 2**20:,.0f} MB")
            yield piece
    except requests.RequestException:
        raise _Cut from None
