"""Serve the page on loopback until the command is ended, and then publish the corrections."""

import secrets
import signal
import socket
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import uvicorn

from flows.review.app import review_app
from flows.review.desk import Desk
from pipeline.errors import BadSettings, RunAtWork
from pipeline.run.folder import RunFolder

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SETTINGS: dict[str, Any] = {
    "log_level": "error",
    "access_log": False,
    "proxy_headers": False,
    "ws": "none",
    "lifespan": "off",
    "timeout_graceful_shutdown": 30,
}


def serve(folder: RunFolder, port: int, open_browser: bool) -> None:
    with _listening(port) as listener:
        desk, secret = Desk(folder), secrets.token_urlsafe(18)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/"
        server = uvicorn.Server(uvicorn.Config(review_app(desk, secret), **_SETTINGS))
        with _ended_by_signals(server), TemporaryDirectory(prefix="mapstrata-review-") as private:
            print(address, flush=True)
            print("Open that address in a browser on this machine. Ctrl-C ends the review.", file=sys.stderr)
            if not desk.shown.book.can_publish:
                print("These tables are of an earlier release. Only its next run applies corrections.", file=sys.stderr)
            if open_browser:
                Thread(target=webbrowser.open, args=[_forwarder(Path(private), address)], daemon=True).start()
            server.run([listener])
    _publish(desk)


@contextmanager
def _ended_by_signals(server: uvicorn.Server) -> Iterator[None]:
    """Uvicorn raises its signal again when it has stopped, which would end the process before it publishes."""
    heeded = [ending for ending in _ENDINGS if signal.getsignal(ending) != signal.SIG_IGN]  # As under `nohup`.
    before = {ending: signal.signal(ending, server.handle_exit) for ending in heeded}
    try:
        yield
    finally:
        for ending, handler in before.items():
            signal.signal(ending, handler)


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise BadSettings(f"Port {port}: cannot be used ({cause}). Give another --port, or none.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each small answer waits 40 ms for an ACK.
    return listener


def _forwarder(private: Path, address: str) -> str:
    """Other users can read a browser's command line, so the secret goes to it in a file."""
    (page := private / "open.html").write_text(f'<meta http-equiv="refresh" content="0;url={address}">')
    return page.as_uri()


def _publish(desk: Desk) -> None:
    if not desk.shown.book.can_publish or not (desk.shown.edits or desk.shown.book.corrections):
        return
    if desk.shown.edits:
        print("Updating the tables...", file=sys.stderr)
    try:
        if desk.publish():
            print("The tables now have your corrections.", file=sys.stderr)
    except RunAtWork:
        print("Your corrections are stored. A run is at work, and it or the next applies them.", file=sys.stderr)
