"""Workers that share nothing but a database and keys. Each state directory stands for a machine."""

import json
import multiprocessing
import os
import signal
import sys
import threading
import time

import pytest

from camel_deep import Policy, resume_run, run_plan
from camel_deep.audit import keys
from camel_deep.audit.errors import Busy, JournalError, Tampered
from camel_deep.audit.journal import Journal
from camel_deep.audit.verify import verify
from camel_deep.state import DATABASE_VARIABLE, SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE
from tests.audit.support import SECRET, fill
from tests.ledger.support import BASE, DEFER, ROUTINE
from tests.postgres.support import at_once, cut_connections, query

RULES = Policy.parse(BASE + ROUTINE + DEFER)
fork = multiprocessing.get_context("fork")


def paying(state, effect):
    def pay(invoice: int, amount: int) -> None:
        effect(invoice, amount)

    return {"policy": RULES, "tools": [pay], "state_dir": state}


def is_held(journal, run):
    try:
        with journal.hold(run):
            return False
    except Busy:
        return True


def test_workers_that_start_at_once_share_one_chain_and_one_budget(workers, tmp_path):
    def effect(invoice, amount):
        (tmp_path / f"paid-{invoice}").touch(exist_ok=False)

    def work(n):
        plan = f"for i in range(5):\n    pay({n} * 10 + i, 7)"
        assert run_plan(plan, **paying(tmp_path / f"worker{n}", effect)).status == "done"

    assert at_once(5, work) == [0] * 5
    assert len(list(tmp_path.glob("paid-*"))) == 100 // 7
    assert len({verify(tmp_path / f"worker{n}").head for n in range(6)}) == 1


def test_of_workers_that_each_make_keys_only_the_first_gets_in(database, tmp_path):
    def work(n):
        with pytest.raises(JournalError, match="does not have the signing key"):
            Journal(tmp_path / f"worker{n}").begin(f"run{n}")
            os._exit(7)

    assert sorted(at_once(4, work)) == [0, 0, 0, 7]


def test_threads_share_a_journal_and_a_long_one_is_read_in_pages(workers, tmp_path, monkeypatch):
    monkeypatch.setattr("camel_deep.audit.postgres._PAGE", 7)
    journal = Journal(tmp_path)

    def count(run):
        journal.begin(run)
        for _ in range(5):
            with journal.hold(run), journal.ledger.hold():
                n = (journal.ledger.get("k", "n") or {"n": 0})["n"]
                journal.append(run, "k", {}, None, durable=True, changes=[("k", "n", {"n": n + 1})])

    threads = [threading.Thread(target=count, args=[f"run{n}"]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert journal.ledger.get("k", "n") == {"n": 20}
    assert verify(tmp_path).head.seq == 45


def test_a_hold_ends_with_its_worker_even_if_a_child_lives_on(workers, tmp_path):
    journal, ready, (wait, finish) = Journal(tmp_path / "b"), fork.Event(), os.pipe()

    def hold():
        os.close(finish)
        with Journal(tmp_path / "a").hold("run"):
            if os.fork() == 0:
                ready.set()
            os.read(wait, 1)
            os._exit(0)

    process = fork.Process(target=hold)
    process.start()
    try:
        assert ready.wait(60) and is_held(journal, "run") and not is_held(journal, "other")
        process.kill()
        deadline = time.monotonic() + 30
        while is_held(journal, "run"):
            assert time.monotonic() < deadline
    finally:
        os.close(finish)
        os.close(wait)
        process.join()


def test_another_worker_finishes_a_killed_run_and_repeats_nothing(workers, tmp_path):
    def effect(invoice, amount):
        (tmp_path / f"paid-{invoice}").touch(exist_ok=False)
        if invoice == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    plan = "for i in [1, 2, 3]:\n    pay(i, 1)"
    assert at_once(1, lambda _: run_plan(plan, **paying(tmp_path / "a", effect))) == [-signal.SIGKILL]
    cut_connections(workers)
    run, given = Journal.open_existing(tmp_path / "b").runs()[0].run, paying(tmp_path / "b", effect)
    pending = resume_run(run, **given).pending
    assert resume_run(run, answer="skip", pending_id=pending.id, approver="ana", **given).status == "done"
    assert len(list(tmp_path.glob("paid-*"))) == 3
    verify(tmp_path / "b")


def test_after_a_lost_connection_no_tool_runs_and_the_worker_recovers(workers, tmp_path):
    paid = []

    def effect(invoice, amount):
        paid.append(invoice)
        if invoice == 1:
            cut_connections(workers)

    result = run_plan("pay(1, 1)\npay(2, 1)", **paying(tmp_path, effect))
    assert (result.status, paid) == ("failed", [1])
    assert "connection to PostgreSQL was lost" in result.error
    cut_connections(workers)
    assert (run_plan("pay(3, 1)", **paying(tmp_path, effect)).status, paid) == ("done", [1, 3])


@pytest.mark.parametrize("lock", ["run", "thread", "ledger"])
def test_a_holder_that_was_cut_off_cannot_write_though_others_reconnect(workers, tmp_path, lock):
    journal, failures = Journal(tmp_path / "a"), []
    journal.begin("run")

    def write():
        try:
            journal.append("run", "k", {}, None, durable=True, changes=[("k", "n", {})])
        except JournalError as error:
            failures.append(str(error))

    with journal.ledger.hold() if lock == "ledger" else journal.hold(lock):
        cut_connections(workers)
        assert not is_held(Journal(tmp_path / "b"), lock)
        for target in (lambda: journal.begin("other"), *([] if lock == "thread" else [write])):
            (thread := threading.Thread(target=target)).start()
            thread.join()
        write()
    assert len(failures) == (1 if lock == "thread" else 2)
    assert all("another worker may have taken over" in failure for failure in failures)
    assert [(run.run, run.entries) for run in journal.runs()] == [("run", 0), ("other", 0)]


def test_closing_keeps_a_hold(workers, tmp_path):
    with Journal(tmp_path) as journal, journal.hold("run"):
        journal.close()
        assert is_held(journal, "run") and is_held(Journal(tmp_path), "run")


@pytest.mark.parametrize(
    ("given", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]
)
def test_a_commit_is_synchronous_whatever_the_default(database, given, used):
    from camel_deep.state.postgres import Session

    session = Session(f"{database}&options=-csynchronous_commit%3D{given}")
    with session.using():
        assert session.execute("SHOW synchronous_commit").fetchall() == [(given,)]
        with session.writing("journal"):
            assert session.execute("SHOW synchronous_commit").fetchall() == [(used,)]


@pytest.mark.parametrize("which", ["signing", "storage"])
def test_a_worker_with_another_key_writes_nothing(workers, tmp_path, monkeypatch, which):
    Journal(tmp_path / "a")
    keys.write_key_pair(tmp_path / "signing", tmp_path / "pub")
    keys.write_shared_ring(tmp_path / "storage")
    monkeypatch.setenv(f"CAMEL_DEEP_{which.upper()}_KEY", str(tmp_path / which))
    for state in ("a", "b"):
        with pytest.raises(JournalError, match=f"not have the {which} key|not the one at hand"):
            Journal(tmp_path / state).begin("run")
    assert query(workers, "SELECT count(*) FROM entries") == [(1,)]


def test_a_worker_that_forgot_the_url_starts_no_journal(workers, tmp_path, monkeypatch):
    Journal(tmp_path / "used")
    monkeypatch.delenv(DATABASE_VARIABLE)
    with pytest.raises(JournalError, match=f"{DATABASE_VARIABLE} is not set"):
        run_plan("pay(1, 1)", **paying(tmp_path / "new", pytest.fail))
    monkeypatch.delenv(SIGNING_KEY_VARIABLE)
    monkeypatch.delenv(STORAGE_KEY_VARIABLE)
    for opening in (Journal, Journal.open_existing, verify):
        with pytest.raises(JournalError, match=f"{DATABASE_VARIABLE} is not set"):
            opening(tmp_path / "used")
    assert not list(tmp_path.rglob("*.sqlite3"))


def test_a_sqlite_journal_is_not_left_behind_unnoticed(database, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv(DATABASE_VARIABLE)
        Journal(tmp_path / "old")
    with pytest.raises(JournalError, match="keeps its state in SQLite"):
        Journal(tmp_path / "old")
    monkeypatch.setenv(STORAGE_KEY_VARIABLE, str(tmp_path / "old/keys/storage.key"))
    with pytest.raises(JournalError, match="keygen --shared"):
        Journal(tmp_path / "new")


def test_an_emptied_database_is_not_started_afresh(workers, tmp_path):
    journal = Journal(tmp_path)
    query(workers, "DROP SCHEMA camel_deep CASCADE")
    with pytest.raises(JournalError):
        journal.begin("run")
    with pytest.raises(JournalError, match="the database holds none"):
        Journal(tmp_path)


def test_a_worker_joins_after_a_rotation(workers, tmp_path, monkeypatch):
    keys.write_key_pair(tmp_path / "next", tmp_path / "next.pub")
    fill(tmp_path / "a", new_key=tmp_path / "next")
    monkeypatch.setenv(SIGNING_KEY_VARIABLE, str(tmp_path / "next"))
    assert Journal(tmp_path / "b").entries("alpha")[0].private == {"iban": SECRET}
    assert (tmp_path / "a/journal.pub").read_text() == (tmp_path / "b/journal.pub").read_text()


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mysql://u:hunter2@/db?host=FOLDER",
        "postgresql://u:hunter2@/db?host=FOLDER",
        "postgresql:///db?host=FOLDER&password=hunter2",
        "postgresql://u:hunter2%zz@/db?host=FOLDER",
        "postgresql://u:a@hunter2@/db?host=FOLDER",
        "postgresql://u:hunter2/a@/db?host=FOLDER",
        "postgresql://u:hunter2@/db?host=FOLDER&nonsense=1",
    ],
)
def test_a_bad_url_is_explained_without_its_password(cli, tmp_path, monkeypatch, url):
    monkeypatch.setenv(DATABASE_VARIABLE, url.replace("FOLDER", str(tmp_path)))
    done = cli("runs")
    assert done.returncode == 1 and DATABASE_VARIABLE in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_missing_driver_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setenv(DATABASE_VARIABLE, f"postgresql:///db?host={tmp_path}")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for module in ("camel_deep.audit.postgres", "camel_deep.state.postgres"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(JournalError, match=r"camel-deep\[postgres\]"):
        Journal(tmp_path)


def test_a_role_needs_only_its_schema(workers, tmp_path, monkeypatch):
    role = f"role_{os.urandom(8).hex()}"
    query(workers, f"CREATE ROLE {role} LOGIN")
    try:
        monkeypatch.setenv(DATABASE_VARIABLE, workers.replace("//tests@", f"//{role}@"))
        with pytest.raises(JournalError, match="the role lacks a right"):
            Journal(tmp_path)
        query(workers, f"CREATE SCHEMA camel_deep AUTHORIZATION {role}")
        Journal(tmp_path).begin("run")
    finally:
        query(workers, f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


def test_a_newer_format_is_refused_even_by_a_running_worker(workers, tmp_path):
    journal = Journal(tmp_path)
    query(workers, "UPDATE formats SET version = 2")
    for use in (lambda: journal.begin("run"), lambda: Journal(tmp_path), lambda: verify(tmp_path)):
        with pytest.raises(JournalError, match=r"format 2.*\n.*upgrade"):
            use()


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE entries SET public = '{}' WHERE seq = 4",
        "DELETE FROM entries WHERE seq = 12",
        "INSERT INTO entries SELECT -1, run, time, kind, public, private, hash FROM entries WHERE seq = 4",
        "UPDATE head SET seq = 11",
        "DELETE FROM run_keys WHERE begun = 2",
        "ALTER TABLE entries SET UNLOGGED",
        "ALTER TABLE entries ENABLE ROW LEVEL SECURITY",
        "CREATE RULE hide AS ON INSERT TO ledger DO INSTEAD NOTHING",
        "CREATE TRIGGER t BEFORE UPDATE ON head FOR EACH ROW "
        "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    ],
)
def test_verify_finds_a_change(database, tmp_path, change):
    fill(tmp_path)
    verify(tmp_path)
    query(database, change)
    with pytest.raises(Tampered):
        verify(tmp_path)


def test_the_audit_commands_from_a_new_machine(database, cli, tmp_path, monkeypatch):
    key = tmp_path / "key"
    assert cli("audit", "keygen", "--shared", key).returncode == 0
    monkeypatch.setenv(SIGNING_KEY_VARIABLE, str(key))
    monkeypatch.setenv(STORAGE_KEY_VARIABLE, f"{key}.storage")
    with Journal(tmp_path / "worker") as journal:
        journal.begin("run")
        journal.append("run", "k", {}, {"iban": SECRET}, durable=True)
    assert cli("audit", "checkpoint", "--output", "kept").returncode == 0
    assert json.loads(cli("audit", "export", "run").stdout.splitlines()[-1])["private"] == {"iban": SECRET}
    tables = [query(database, f"SELECT * FROM {name}") for name in ("entries", "head", "run_keys", "ledger")]
    cells = [c if isinstance(c, bytes) else str(c).encode() for rows in tables for row in rows for c in row]
    storage = bytes.fromhex((tmp_path / "key.storage").read_text().split()[-1])
    for secret in (SECRET.encode(), storage, keys.read_private_key(key).private_bytes_raw()):
        assert not any(secret in cell or secret.hex().encode() in cell for cell in cells)
    assert "write-ahead log" in " ".join(cli("audit", "erase", "run").stderr.split())
    assert SECRET not in cli("audit", "export").stdout
    monkeypatch.delenv(SIGNING_KEY_VARIABLE)
    monkeypatch.delenv(STORAGE_KEY_VARIABLE)
    assert "1 erased" in cli("audit", "verify", "--public-key", f"{key}.pub", "--checkpoint", "kept").stdout


def test_an_auditor_needs_only_to_select(database, tmp_path, monkeypatch):
    fill(tmp_path / "worker")
    role = f"role_{os.urandom(8).hex()}"
    query(database, f"CREATE ROLE {role} LOGIN")
    try:
        query(database, f"GRANT USAGE ON SCHEMA camel_deep TO {role}")
        query(database, f"GRANT SELECT ON ALL TABLES IN SCHEMA camel_deep TO {role}")
        monkeypatch.setenv(DATABASE_VARIABLE, database.replace("//tests@", f"//{role}@"))
        assert verify(tmp_path / "auditor", keys.read_public_key(tmp_path / "worker/journal.pub")).runs == 3
    finally:
        query(database, f"DROP OWNED BY {role}; DROP ROLE {role}")
