from pathlib import Path

import pytest

from tests.resume.support import Host
from tests.runtime.support import Office


@pytest.fixture
def state(tmp_path: Path) -> Path:
    return tmp_path / "state"


@pytest.fixture
def office() -> Office:
    return Office()


@pytest.fixture
def host(state: Path, office: Office) -> Host:
    return Host(state, office.tools)
