"""Moto's S3 server, which can be told to fail. Run as a program, this is the server."""

import logging
import os
import random
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import requests

BUCKET = "maps"


@dataclass(frozen=True)
class Store:
    url: str

    @property
    def environment(self) -> dict[str, str]:
        keys = {"AWS_ACCESS_KEY_ID": "a-key-for-trials", "AWS_SECRET_ACCESS_KEY": "a-secret-for-trials"}
        return keys | {"AWS_ENDPOINT_URL": self.url, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}

    def fail(self, share: float, status: int = 503) -> None:
        """Answer this share of requests with an error, half of them after carrying them out."""
        requests.post(f"{self.url}/_fail/{share}/{status}", timeout=10).raise_for_status()


@contextmanager
def running_store() -> Iterator[Store]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes) as server:
        store = Store(f"http://127.0.0.1:{int(server.stdout.readline())}")
        requests.put(f"{store.url}/{BUCKET}", timeout=30).raise_for_status()
        yield store


def _serve() -> None:
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    s3, failing, rng, turn = create_backend_app("s3"), [0.0, 503], random.Random(0), threading.Lock()

    def app(request: dict, answer: Callable) -> Iterable[bytes]:
        if request["PATH_INFO"].startswith("/_fail/"):
            failing[:] = map(float, request["PATH_INFO"].split("/")[2:])
            answer("204 No Content", [])
            return []
        draw = rng.random()
        with turn:  # Moto's conditional writes are not atomic by themselves.
            if draw >= failing[0]:
                return s3(request, answer)
            if draw < failing[0] / 2:
                s3(request, lambda *_: None)
        answer(f"{failing[1]:.0f} Failure", [("Content-Type", "application/xml")])
        # As AWS does, it quotes the request.
        return [f"<Error><Code>Injected</Code><Request>{request.get('HTTP_AUTHORIZATION')}</Request></Error>".encode()]

    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()  # Until whoever started it has gone.
    os._exit(0)


if __name__ == "__main__":
    _serve()
