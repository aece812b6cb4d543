import os
import shutil
from collections.abc import Callable
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from camel_deep.cli import main
from camel_deep.state import DATABASE_VARIABLE, SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE
from tests.audit.support import fill
from tests.postgres.support import _database, database, engine

__all__ = ["_database", "database", "engine"]


@pytest.fixture(scope="session")
def filled(tmp_path_factory: pytest.TempPathFactory) -> Path:
    state = tmp_path_factory.mktemp("filled") / "state"
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(DATABASE_VARIABLE, raising=False)
        patch.delenv(SIGNING_KEY_VARIABLE, raising=False)
        patch.delenv(STORAGE_KEY_VARIABLE, raising=False)
        fill(state)
    return state


@pytest.fixture
def state(filled: Path, tmp_path: Path) -> Path:
    """A state directory with the journal of `fill`, for one test to alter."""
    if DATABASE_VARIABLE in os.environ:
        fill(tmp_path / "state")
        return tmp_path / "state"
    return shutil.copytree(filled, tmp_path / "state")


@pytest.fixture
def cli(capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Callable:
    """Runs the command in this process, in an empty scratch folder, on the directory of `state`."""
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
    monkeypatch.setenv("CAMEL_DEEP_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setattr("sys.stdin", None)

    def call(*arguments: object) -> CompletedProcess:
        code = main(list(map(str, arguments)))
        done = CompletedProcess(arguments, code, *capsys.readouterr())
        assert "this is a bug" not in done.stderr
        return done

    return call
