import pytest

from tests.flows.conftest import mapstrata
from tests.pipeline.sources.services import server

__all__ = ["mapstrata", "server"]


@pytest.fixture
def make(mapstrata, tmp_path, monkeypatch):
    """Run `mapstrata catalogue`, unpaced, and give its status and what it said."""
    monkeypatch.chdir(tmp_path)

    def call(source, *arguments):
        status, _, said = mapstrata("catalogue", source, *arguments, *([] if source == "folder" else ["--rate", 1e6]))
        return status, said

    return call
