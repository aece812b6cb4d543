"""Writing, reading, keys and erasure."""

import hashlib
import json
import os
import random
import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from camel_deep.audit import chain, database, keys
from camel_deep.audit.errors import Busy, Conflict, JournalError, NoJournal, Tampered, UnknownRun
from camel_deep.audit.journal import Journal
from camel_deep.audit.verify import verify
from tests.audit.support import ENTRIES, SECRET, every_byte, fill, sql
from tests.postgres.support import on_both_engines


@on_both_engines
def test_entries_come_back_as_they_were_written(tmp_path):
    private = {"text": "\ud83d\ude00 \udc80 \0 é 😀  ", "big": 10**40, "nested": [{"a": None}, 1.5]}
    with Journal(tmp_path / "a b?#%" / "state") as journal:
        journal.begin("run")
        numbers = [journal.append("run", "k", {"n": 1}, p, durable=False) for p in (private, None, {})]
    with Journal.open_existing(tmp_path / "a b?#%" / "state") as journal:
        entries = journal.entries("run")
    assert [(e.seq, e.kind, e.public, e.private) for e in entries] == [
        (seq, "k", {"n": 1}, p) for seq, p in zip(numbers, (private, None, {}), strict=True)
    ]


@on_both_engines
def test_runs_are_listed_and_found_by_prefix(state):
    with Journal(state) as journal:
        journal.begin("alpha2")
        listed = [(run.run, run.entries, run.erased) for run in journal.runs()]
        assert listed == [("alpha", 3, False), ("beta", 2, False), ("gone", 1, True), ("alpha2", 0, False)]
        assert (journal.find("b"), journal.find("alpha")) == ("beta", "alpha")
        with pytest.raises(UnknownRun, match="more than one"):
            journal.find("al")
        for prefix in ("", "%", "z", "\x1b[2J", "\udc80"):
            with pytest.raises(UnknownRun, match="there is no run"):
                journal.find(prefix)


@on_both_engines
def test_a_refused_entry_leaves_nothing_behind(state):
    with Journal(state) as journal:
        for attempt, words in [
            (lambda: journal.begin("alpha"), "already begun"),
            (lambda: journal.begin("../x"), "cannot name a run"),
            (lambda: journal.append("", "k", {}, None, durable=False), "no run"),
            (lambda: journal.append("gone", "k", {}, None, durable=False), "erased"),
            (lambda: journal.append("beta", "journal.erased", {}, None, durable=False), "journal's own"),
            (lambda: journal.append("beta", "k", {"a": object()}, None, durable=False), "plain JSON"),
            (lambda: journal.append("beta", "k", {}, {"a": b""}, durable=False), "plain JSON"),
        ]:
            with pytest.raises(JournalError, match=words):
                attempt()
        assert journal.append("beta", "k", {}, None, durable=False) == ENTRIES + 1
    verify(state)


@on_both_engines
def test_expect_last_admits_one_of_two_writers(state):
    with Journal(state) as one, Journal(state) as other:
        one.begin("new")
        last = one.append("new", "k", {}, None, durable=False, expect_last=0)
        one.append("beta", "k", {}, None, durable=False)
        other.append("new", "k", {}, None, durable=False, expect_last=last)
        for stale in (0, last):
            with pytest.raises(Conflict):
                one.append("new", "k", {}, None, durable=False, expect_last=stale)


@on_both_engines
def test_opening_an_existing_journal_creates_nothing(tmp_path):
    with pytest.raises(NoJournal):
        Journal.open_existing(tmp_path / "state")
    assert not list(tmp_path.iterdir())


def test_a_newer_format_is_refused_and_left_alone(state):
    sql(state, "PRAGMA user_version = 2")
    before = every_byte(state)
    with pytest.raises(JournalError, match=r"format 2.*\n.*upgrade"):
        Journal(state)
    assert every_byte(state) == before


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_an_emptied_or_overwritten_journal_is_not_started_afresh(state, content):
    (state / "journal.sqlite3").write_bytes(content)
    with pytest.raises(Tampered):
        Journal(state)


def test_a_state_directory_that_is_a_file_is_explained(tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(JournalError, match="must be a folder"):
        Journal(tmp_path / "state")


def test_secrets_are_private_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        fill(state := tmp_path / "state")
        with Journal(state):
            modes = {p.name[:8]: stat.S_IMODE(p.stat().st_mode) for p in (state, *state.rglob("*/*"))}
            files = {stat.S_IMODE(p.stat().st_mode) for p in state.glob("journal.sqlite3*")}
    finally:
        os.umask(before)
    assert modes == {"state": 0o700, "signing-": 0o600, "storage.": 0o600}
    assert files == {0o600}


@on_both_engines
def test_a_key_that_others_can_read_is_refused(state):
    (state / "keys" / "storage.key").chmod(0o644)
    with Journal(state) as journal, pytest.raises(JournalError, match="chmod 600"):
        journal.begin("later")


@on_both_engines
def test_no_value_or_hash_of_one_is_stored_and_equal_values_differ(state):
    stored = every_byte(state)
    for plain in (SECRET, json.dumps(SECRET), json.dumps({"iban": SECRET}, separators=(",", ":"))):
        digest = hashlib.sha256(plain.encode())
        assert not any(x in stored for x in (plain.encode(), digest.digest(), digest.hexdigest().encode()))
    with Journal(state) as journal:
        for value in (True, True, False):
            journal.append("beta", "k", {}, {"v": value}, durable=False)
    sealed = [blob for (blob,) in sql(state, "SELECT private FROM entries WHERE kind = 'k'")]
    assert len(set(sealed)) == 3
    assert len(set(map(len, sealed))) == 1


def test_supplied_keys_leave_no_secret_in_the_state_directory(tmp_path, monkeypatch):
    keys.write_key_pair(tmp_path / "key", tmp_path / "key.pub")
    keys.write_file(tmp_path / "ring", b"camel-deep storage keys 1\n" + b"ab" * 32)
    monkeypatch.setenv("CAMEL_DEEP_SIGNING_KEY", str(tmp_path / "key"))
    monkeypatch.setenv("CAMEL_DEEP_STORAGE_KEY", str(tmp_path / "ring"))
    new = Ed25519PrivateKey.generate()
    fill(state := tmp_path / "state", new_key=new)
    assert not (state / "keys").exists()
    assert verify(state, keys.read_public_key(tmp_path / "key.pub")).keys[1] == chain.public_of(new)
    with Journal(state) as journal, pytest.raises(JournalError, match="not the one at hand"):
        journal.begin("with-the-old-key")
    with Journal(state, new) as journal:
        assert journal.entries("alpha")[0].private == {"iban": SECRET}
        with pytest.raises(JournalError, match="successor must be too"):
            journal.rotate()
        with pytest.raises(JournalError, match="already signs"):
            journal.rotate(new)
    monkeypatch.delenv("CAMEL_DEEP_SIGNING_KEY")
    with Journal(state) as reader:
        assert len(reader.entries("alpha")) == 3
    (tmp_path / "ring").write_text("camel-deep storage keys 1\n" + "cd" * 32)
    with Journal(state) as reader, pytest.raises(JournalError, match="opens run alpha"):
        reader.entries("alpha")


def test_a_key_given_in_place_of_its_path_is_not_echoed(tmp_path, monkeypatch):
    pem = keys.private_pem(Ed25519PrivateKey.generate()).decode()
    monkeypatch.setenv("CAMEL_DEEP_SIGNING_KEY", pem)
    with pytest.raises(JournalError, match="path of a key file") as caught:
        Journal(tmp_path)
    assert pem.splitlines()[1] not in str(caught.value)


@on_both_engines
def test_every_key_verifies_after_rotations_and_open_journals_follow(state):
    first = keys.read_public_key(state / "journal.pub")
    with Journal(state) as one, Journal(state) as other:
        other.begin("before")
        newest = one.rotate()
        other.append("before", "k", {}, {"a": 1}, durable=False)
        other.begin("after")
        other.append("after", "k", {}, {"a": 2}, durable=False)
        assert [one.entries(run)[0].private for run in ("before", "after")] == [{"a": 1}, {"a": 2}]
    found = verify(state, first).keys
    assert (len(set(found)), found[0], found[-1]) == (3, first, newest)
    assert all(verify(state, key).keys == found for key in found)
    assert [p.name for p in state.glob("keys/signing-*")] == [f"signing-{keys.fingerprint(newest)}.pem"]
    ring = state / "keys" / "storage.key"
    ring.write_text("\n".join(ring.read_text().splitlines()[:-1]))
    with Journal(state) as journal, pytest.raises(JournalError, match="opens run after"):
        journal.entries("after")


@on_both_engines
def test_an_erased_run_keeps_its_outline_and_the_erase_is_recorded(state):
    with Journal(state) as journal:
        assert journal.erase("alpha", by="grace")
        assert not journal.erase("alpha", by="grace")
        assert [(e.kind, e.private, e.erased) for e in journal.entries("alpha")] == [
            (kind, None, True) for kind in ("call", "answer", "end")
        ]
        assert journal.entries("beta")[0].private == {"iban": "other"}
    last = sql(state, "SELECT run, kind, public FROM entries WHERE seq > ?", ENTRIES)
    assert last == [("alpha", "journal.erased", '{"by":"grace"}')]
    assert verify(state).erased == {"alpha", "gone"}


@pytest.mark.parametrize("vacuumed", [False, True])
def test_an_erased_key_is_in_no_page_and_no_log(tmp_path, vacuumed):
    """Enough runs for the table of keys to split many times, with a second connection keeping the log."""
    with Journal(state := tmp_path / "state") as journal, Journal(state):
        for n in range(700):
            journal.begin(f"run{n}")
        if vacuumed:  # By a SQLite that leaves stale copies of rows in its pages.
            sql(state, "PRAGMA secure_delete = OFF; VACUUM;")
        wrapped = [key for (key,) in sql(state, "SELECT wrapped FROM run_keys ORDER BY begun")]
        chosen = {699, 0, *range(55, 65), *random.Random(1).sample(range(700), 8)}
        for n in sorted(chosen, reverse=True):
            journal.erase(f"run{n}", by="ada")
        stored = every_byte(state)
    for n, key in enumerate(wrapped):
        assert [key[i : i + 12] in stored for i in range(0, 60, 12)] == [n not in chosen] * 5


def test_an_erase_that_a_reader_holds_up_says_so_and_can_be_finished(state, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    (key,) = sql(state, "SELECT wrapped FROM run_keys WHERE begun = 2")[0]
    with Journal(state) as journal, closing(sqlite3.connect(state / "journal.sqlite3")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM head").fetchall()
        with pytest.raises(JournalError, match="keeps a copy of its key"):
            journal.erase("alpha", by="ada")
        reader.rollback()
        journal.erase("alpha", by="ada")
        assert key not in every_byte(state)


def test_a_key_put_back_after_an_erase_is_caught(state, filled):
    with Journal(state) as journal:
        journal.erase("alpha", by="ada")
    shutil.copyfile(filled / "journal.sqlite3", backup := state.parent / "journal.sqlite3")
    (key,) = sql(backup.parent, "SELECT wrapped FROM run_keys WHERE begun = 2")[0]
    sql(state, "UPDATE run_keys SET wrapped = ? WHERE begun = 2", key)
    with pytest.raises(Tampered, match="erased, and yet"):
        verify(state)


@on_both_engines
def test_a_run_in_progress_cannot_be_erased(state):
    with Journal(state) as journal, journal.hold("alpha"), pytest.raises(Busy):
        journal.erase("alpha", by="ada")
