import time
from pathlib import Path

import pytest

from tests.audit.conftest import cli
from tests.postgres.support import _database, database, engine

__all__ = ["_database", "cli", "database", "engine"]


@pytest.fixture
def state(tmp_path: Path) -> Path:
    return tmp_path / "state"


@pytest.fixture(autouse=True)
def _one_day():
    """Budgets start afresh at midnight in UTC, which must not fall inside a test."""
    if (left := -time.time() % 86_400) < 30:
        time.sleep(left + 1)


@pytest.fixture
def later(monkeypatch):
    """Moves the clock on by some seconds."""
    real, ahead = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(ahead))
    return ahead.append
