from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from camel_deep.cli import main
from tests.cli.support import POLICY
from tests.models.loopback import Loopback


@pytest.fixture(autouse=True)
def workspace(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A scratch folder with a policy and a note, which is also the current folder."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    (folder / "policy.toml").write_text(POLICY)
    (folder / "note.txt").write_text("Total: 42.50\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return folder


@pytest.fixture
def cli(capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch) -> Callable:
    """Runs the command in this process, for tests that need no real streams or signals."""
    monkeypatch.setattr("sys.stdin", None)

    def call(*arguments: str) -> CompletedProcess:
        code = main(arguments)
        return CompletedProcess(arguments, code, *capsys.readouterr())

    return call


@pytest.fixture
def server() -> Iterator[Loopback]:
    with Loopback() as running:
        yield running
