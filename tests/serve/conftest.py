import os

import pytest

from tests.postgres.support import _database, database, engine, workers
from tests.serve.otlp import receiving
from tests.serve.support import Office

__all__ = ["_database", "database", "engine", "workers"]


@pytest.fixture(autouse=True)
def no_exporter(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def office(tmp_path):
    with Office(tmp_path / "state").open() as opened:
        yield opened
        opened.go.set()


@pytest.fixture
def otlp(no_exporter, monkeypatch):
    with receiving() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield receiver
