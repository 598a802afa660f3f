"""A Prefect server of our own, on loopback. It runs in a thread, so it cannot outlive the command."""

import logging
import os
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
}


@contextmanager
def embedded_prefect() -> Iterator[None]:
    """Enter this before `prefect` is imported. A server that PREFECT_API_URL names is used instead."""
    os.environ.update(_QUIET)
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.TemporaryDirectory(prefix="mapstrata-prefect-", ignore_cleanup_errors=True) as home,
    ):
        password = f"mapstrata:{secrets.token_hex(16)}"
        os.environ.update(
            PREFECT_HOME=home,
            PREFECT_API_URL=f"http://127.0.0.1:{listener.getsockname()[1]}/api",
            PREFECT_API_AUTH_STRING=password,
            PREFECT_SERVER_API_AUTH_STRING=password,
            PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{home}/prefect.db",
            PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
            PREFECT_SERVER_UI_ENABLED="false",
            no_proxy=",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])),
        )
        import uvicorn
        from prefect.server.api.server import create_app

        config = uvicorn.Config(
            create_app(ephemeral=True), log_config=None, log_level=logging.CRITICAL, timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            while not server.started:
                if not thread.is_alive():
                    raise RuntimeError("the embedded Prefect server did not start")
                time.sleep(0.02)
            yield
        finally:
            server.should_exit = True
            thread.join(timeout=5)
