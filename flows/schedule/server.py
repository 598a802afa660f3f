"""The Prefect server that holds a schedule: the user's, or else one of our own."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

from flows.embedded_prefect import private_settings, serving
from pipeline.errors import BadSettings

_PRINT_URL = "from prefect.settings import get_current_settings as settings; print(settings().api.url or '')"


def configured_server() -> str:
    """Its API's address, or nothing. Another process reads the profile, since this one may yet need other settings."""
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    asked = subprocess.run([sys.executable, "-P", "-c", _PRINT_URL], capture_output=True, text=True)
    if asked.returncode:
        raise BadSettings("Prefect cannot read its settings. `prefect config view` says why.")
    return asked.stdout.strip()


class OwnServer:
    """Make it before Prefect is imported. It lasts, with its history, until `stack` closes."""

    def __init__(self, stack: ExitStack, port: int | None) -> None:
        try:
            self._listener = stack.enter_context(socket.create_server(("127.0.0.1", port or 0)))
        except OSError as error:
            raise BadSettings(f"--port: {port} is taken or reserved. Choose another, or leave it out.") from error
        self._stack, self._given_login = stack, os.environ.get("PREFECT_API_AUTH_STRING")
        self._login_file = stack.enter_context(private_settings(self._listener, self._given_login)) / "login"
        # This server never comes back, and a run that waited for it after a kill -9 would hold OUT for many minutes.
        os.environ["PREFECT_CLIENT_MAX_RETRIES"] = "2"

    def start(self) -> None:
        if not self._given_login:
            self._login_file.touch(mode=0o600)
            self._login_file.write_text(os.environ["PREFECT_API_AUTH_STRING"] + "\n")
        self._stack.enter_context(serving(self._listener, ephemeral=False))

    def directions(self) -> str:
        login = "PREFECT_API_AUTH_STRING" if self._given_login else self._login_file
        return f"Prefect's page: http://127.0.0.1:{self._listener.getsockname()[1]}\nIts login is in {login}"
