"""Serve the page on loopback until the command is ended, and then publish the corrections."""

import secrets
import signal
import socket
import sys
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn

from flows.review.app import review_app
from flows.review.desk import Desk
from pipeline.errors import BadSettings, RunAtWork
from pipeline.run.folder import RunFolder

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def serve(folder: RunFolder, port: int, open_browser: bool) -> None:
    with _listening(port) as listener, TemporaryDirectory(prefix="mapstrata-review-") as private:
        desk, secret = Desk(folder), secrets.token_urlsafe(18)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/"
        quiet = {"log_level": "error", "access_log": False, "server_header": False, "proxy_headers": False}
        config = uvicorn.Config(review_app(desk, secret), ws="none", lifespan="off", **quiet)  # type: ignore[arg-type]
        config.timeout_graceful_shutdown = 30
        server = uvicorn.Server(config)
        # Uvicorn raises its signal again when it has stopped, which must not end the process before it publishes.
        before = {ending: signal.signal(ending, server.handle_exit) for ending in _ENDINGS}
        try:
            print(address, flush=True)
            print("Open that address in a browser on this machine. Ctrl-C ends the review.", file=sys.stderr)
            if open_browser:
                Thread(target=webbrowser.open, args=[_forwarder(Path(private), address)], daemon=True).start()
            server.run([listener])
        finally:
            for ending, handler in before.items():
                signal.signal(ending, handler)
    _publish(desk)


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
    if not (desk.shown.edits or desk.shown.book.corrections):
        return
    try:
        if desk.publish():
            print("The tables now have your corrections.", file=sys.stderr)
    except RunAtWork:
        print("Your corrections are stored. A run is at work, and it or the next applies them.", file=sys.stderr)
