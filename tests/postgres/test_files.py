"""File labels and turns among workers that mount one workspace."""

import threading
import time

import pytest

from camel_deep import run_plan
from camel_deep.labels import CLEAN, Part
from camel_deep.state import DATABASE_VARIABLE, supplied_key_paths
from camel_deep.tools.files import DiskBackend, WorkspaceError, handles, leases
from camel_deep.tools.files.leases import lease
from tests.files.driver import PII, TRUST_ALL, Files, facts, fill
from tests.postgres.support import at_once, cut_connections, new_database, query
from tests.sandbox.test_conformance import ALLOW, RW, running, sleepers, until

SHARED = "camel_deep.tools.files.postgres"


@pytest.fixture
def root(tmp_path):
    return fill(tmp_path / "work", {"sub/old": "x"})


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(leases, "_WAIT_SECONDS", 0)


def worker(root, name):
    return Files(DiskBackend(root, root.parent / name), TRUST_ALL)


def must_wait(state, use, path):
    try:
        with lease(state, use, [str(path)]):
            return False
    except OSError as error:
        assert "still using these files" in str(error)
        return True


def test_a_label_reaches_another_worker(database, root):
    other = worker(root, "b")
    worker(root, "a").write_file("/sub/f'; --%s?", Part("x", PII))
    cut_connections(database)
    assert facts(other.label("/sub/f'; --%s?")) == facts(other.backend.stored_label("/sub")) == facts(PII)
    assert other.backend.stricter_than(CLEAN)[0] == {"f'; --%s?"}
    assert other.backend.stricter_than(PII) == (set(), set())


def test_a_workspace_refuses_another_store(database, root, tmp_path, monkeypatch):
    worker(root, "a").write_file("/f", Part("x", PII))
    with new_database() as other:
        monkeypatch.setenv(DATABASE_VARIABLE, other)
        with pytest.raises(WorkspaceError, match="in another PostgreSQL database"):
            worker(root, "a")
    monkeypatch.delenv(DATABASE_VARIABLE)
    with pytest.raises(WorkspaceError, match=f"in a PostgreSQL database. Name it with {DATABASE_VARIABLE}"):
        worker(root, "b")
    local = fill(tmp_path / "local", {"old": "x"})
    worker(local, "c").write_file("/f", Part("x", PII))
    monkeypatch.setenv(DATABASE_VARIABLE, database)
    with pytest.raises(WorkspaceError, match="not in the database"):
        worker(local, "d")


def test_a_damaged_or_newer_store_fails_closed(database, root):
    worker(root, "a").write_file("/f", Part("x", PII))
    query(database, "UPDATE labels SET content = '{}'")
    with pytest.raises(OSError, match="a label in it is damaged"):
        worker(root, "a").read_file("/f")
    query(database, "UPDATE formats SET version = 2")
    with pytest.raises(WorkspaceError, match="format 2"):
        worker(root, "a")


def test_with_no_server_nothing_is_written_and_no_host_is_named(database, root, tmp_path, monkeypatch):
    files = worker(root, "a")
    monkeypatch.setenv(DATABASE_VARIABLE, f"postgresql:///db?host={tmp_path}")
    with pytest.raises(OSError, match="cannot connect") as caught:
        files.write_file("/f", Part("x", PII))
    assert str(tmp_path) not in str(caught.value) and not (root / "f").exists()


def test_commands_and_writes_take_turns_across_workers(database, root, tmp_path, impatient):
    with lease(tmp_path / "a", "reading", [str(root / "sub")]):
        cut_connections(database)
        assert must_wait(tmp_path / "b", "changing", root)
        assert not must_wait(tmp_path / "b", "reading", root)
        worker(root, "b").write_file("/f", "mine")
        with pytest.raises(OSError, match="still using these files"):
            worker(root, "b").write_file("/sub/f", "mine")
    assert not must_wait(tmp_path / "b", "changing", root)


def test_a_folder_under_another_path_is_the_same_folder(database, root, tmp_path, impatient):
    with lease(tmp_path / "a", "changing", [str(root / "sub")]):
        elsewhere = root.rename(tmp_path / "elsewhere")
        assert must_wait(tmp_path / "b", "file", elsewhere / "sub/new/f")
        assert must_wait(tmp_path / "b", "reading", elsewhere)
        assert not must_wait(tmp_path / "b", "file", elsewhere / "f")


def test_no_edit_is_lost_where_folders_cannot_be_locked(database, root, monkeypatch):
    monkeypatch.setattr(handles, "lock", lambda folder: None)

    def edit(n):
        for _ in range(5):
            worker(root, f"w{n}").edit_file("/sub/old", "x", "-x")

    assert at_once(3, edit) == [0] * 3
    assert (root / "sub/old").read_text() == "-" * 15 + "x"


def test_a_lease_is_renewed(database, root, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{SHARED}.RENEW_SECONDS", 0.01)
    with lease(tmp_path, "changing", [str(root)]):
        first, deadline = query(database, "SELECT expires FROM leases"), time.monotonic() + 30
        while query(database, "SELECT expires FROM leases") == first:
            assert time.monotonic() < deadline


def test_a_lease_that_is_not_renewed_passes_on_and_its_holder_stops(
    database, root, tmp_path, monkeypatch, impatient
):
    monkeypatch.setattr(f"{SHARED}.RENEW_SECONDS", 600)
    steps = []
    with pytest.raises(OSError, match="turn at these files was lost"):  # noqa: SIM117
        with lease(tmp_path / "a", "changing", [str(root)]) as check:
            steps.append(check())
            query(database, "UPDATE leases SET expires = now() - interval '1s'")
            steps.append(must_wait(tmp_path / "b", "file", root / "f"))
            monkeypatch.setattr(f"{SHARED}.STOP_SECONDS", 0)
            with pytest.raises(OSError, match="was lost"):
                check()
    assert steps == [None, False]


def test_the_password_file_is_sealed(database, root, monkeypatch):
    (root / "pgpass").write_text("hunter2")
    (root / "pgpass").chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(root / "pgpass"))
    assert root / "pgpass" in supplied_key_paths()
    assert worker(root, "a").ls() == ["/sub"]


def test_a_command_is_stopped_once_its_lease_cannot_be_renewed(database, bubblewrap, monkeypatch):
    marker, command = sleepers()

    def cut_off():
        until((bubblewrap.root / "src/up").exists)
        monkeypatch.setattr(f"{SHARED}.STOP_SECONDS", 0)

    (thread := threading.Thread(target=cut_off)).start()
    result = run_plan(f"execute({command!r})", **bubblewrap.given(ALLOW, RW))
    thread.join()
    assert result.status == "failed" and "turn at these files was lost" in result.error
    until(lambda: not running(marker))
