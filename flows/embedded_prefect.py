"""A Prefect server of our own, on loopback. It runs in a thread, so it cannot outlive the command."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from flows.janitor import private_folder
from pipeline.catalogue.secrets import public
from pipeline.errors import BadSettings

_ANSWER_S = 15
_DATABASE = "prefect.db"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",  # The web page obeys this too.
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
QUIET = NO_TELEMETRY | {
    "PREFECT_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_ENABLED": "false",
}


def check_named_server() -> None:
    """The one that PREFECT_API_URL names, if any."""
    if os.environ.get("PREFECT_API_URL"):
        os.environ.update(QUIET)
        check_server()


@contextmanager
def embedded_prefect() -> Iterator[Callable[[], None]]:
    """Enter this before `prefect` is imported. What it yields starts the server.

    A server that PREFECT_API_URL names is used instead.
    """
    os.environ.update(QUIET)
    with ExitStack() as stack:
        if os.environ.get("PREFECT_API_URL"):
            yield lambda: None
            return
        stack.callback(_restore_settings, dict(os.environ))
        os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        home = stack.enter_context(private_settings(listener))

        def start() -> None:
            _create_tables(home / _DATABASE)
            stack.enter_context(serving(listener, ephemeral=True))

        yield start


def _restore_settings(before: dict[str, str]) -> None:
    """Or whatever this process starts next would look for a server that has gone."""
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ.update({name: value for name, value in before.items() if name.startswith("PREFECT_")})


@contextmanager
def private_settings(listener: socket.socket, login: str | None = None) -> Iterator[Path]:
    """Point Prefect, before it is imported, at a temporary database behind a login. Yields its private folder."""
    with private_folder() as home:
        login = login or f"mapstrata:{secrets.token_hex(16)}"
        for name in ("PREFECT_PROFILE", "PREFECT_API_KEY"):  # These belong to another server.
            os.environ.pop(name, None)
        os.environ.update(
            PREFECT_HOME=home,
            PREFECT_API_URL=f"http://127.0.0.1:{listener.getsockname()[1]}/api",
            PREFECT_API_AUTH_STRING=login,
            PREFECT_SERVER_API_AUTH_STRING=login,
            PREFECT_SERVER_DATABASE_CONNECTION_URL=f"sqlite+aiosqlite:///{home}/{_DATABASE}",
            PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
            PREFECT_SERVER_UI_API_URL="/api",  # So that the page works through a tunnel to any port.
            PREFECT_SERVER_UI_STATIC_DIRECTORY=f"{home}/ui",  # The default is inside the installed package.
            PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
            no_proxy=",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])),
        )
        yield Path(home)


@contextmanager
def serving(listener: socket.socket, *, ephemeral: bool) -> Iterator[None]:
    """An ephemeral server starts sooner, but has no web page and fires no schedule."""
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(
        create_app(ephemeral=ephemeral), log_config=None, log_level=logging.CRITICAL, timeout_graceful_shutdown=1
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


def _create_tables(database: Path) -> None:
    """As they are today. Prefect would replay every migration, which takes seconds."""
    from prefect.server.database import provide_database_interface
    from sqlalchemy import URL, create_engine
    from sqlalchemy.schema import CreateIndex, CreateTable

    with (engine := create_engine(URL.create("sqlite", database=str(database)))).begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        for table in provide_database_interface().Base.metadata.tables.values():
            connection.execute(CreateTable(table))
            for index in table.indexes:  # Some are declared twice.
                connection.execute(CreateIndex(index, if_not_exists=True))
    engine.dispose()


def check_server() -> None:
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings, temporary_settings

    where = f"the Prefect server at {public(str(get_current_settings().api.url))}"
    try:
        with (
            temporary_settings({"client.max_retries": 0, "api.request_timeout": _ANSWER_S}),
            get_client(sync_client=True) as client,
        ):
            client.read_deployments(limit=1)
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError, ValueError) as error:
        cause = error if isinstance(error, httpx.HTTPError) else error.__cause__ or error
        if isinstance(cause, httpx.HTTPStatusError) and cause.response.status_code in (401, 403):
            raise BadSettings(
                f"{where} refused the login. Set PREFECT_API_AUTH_STRING to its USER:PASSWORD, or PREFECT_API_KEY "
                "for Prefect Cloud."
            ) from error
        if isinstance(cause, httpx.TransportError):
            raise BadSettings(
                f"{where} cannot be reached ({type(cause).__name__}). Start it, or unset PREFECT_API_URL to have "
                "this command start one of its own."
            ) from error
        raise BadSettings(
            f"{where} does not answer as Prefect 3 does. Check PREFECT_API_URL, which usually ends in /api."
        ) from error
