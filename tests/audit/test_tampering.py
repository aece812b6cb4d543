"""Every way to alter the stored record is caught, by `verify` and by whoever reads a run."""

import json
import random
import shutil
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from camel_deep.audit import chain, keys
from camel_deep.audit.chain import Row
from camel_deep.audit.errors import JournalError, Tampered
from camel_deep.audit.journal import Journal
from camel_deep.audit.verify import take_checkpoint, verify
from tests.audit.support import ENTRIES, fill, rehash, sql

COLUMNS = {
    "entries": ["seq", "run", "time", "kind", "public", "private", "hash"],
    "head": ["journal", "seq", "hash", "key", "signature"],
    "run_keys": ["begun", "wrapped"],
}


def changed(value) -> list[tuple[str, object]]:
    """Other values for a cell, each as an SQL expression and its parameter."""
    if isinstance(value, int):
        return [("?", value + 100), ("?", -value)]
    raw = value.encode() if isinstance(value, str) else value
    own, other = ("CAST(? AS TEXT)", "?") if isinstance(value, str) else ("?", "CAST(? AS TEXT)")
    flipped = [(own, raw[:-1] + bytes([raw[-1] ^ 1])), (own, b"")] if raw else []
    return [*flipped, (own, raw + b" "), (own, raw + b"\xff"), (own, raw + b"\0x"), (other, raw), ("?", 7)]


def read_all(state):
    with Journal.open_existing(state) as journal:
        return [journal.entries(run) for run in ("alpha", "beta", "gone")]


def current_signer(state):
    return keys.read_private_key(next((state / "keys").glob("signing-*")))


def test_the_cases_below_cover_every_column(state):
    tables = [name for (name,) in sql(state, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert {t: [c[1] for c in sql(state, f"PRAGMA table_info({t})")] for t in tables} == COLUMNS
    assert verify(state).head.seq == ENTRIES


@pytest.mark.parametrize(("table", "column"), [(t, c) for t in COLUMNS for c in COLUMNS[t]])
def test_any_edit_of_any_cell_is_caught(state, filled, table, column):
    honest = read_all(state)
    for rowid, value in sql(state, f"SELECT rowid, {column} FROM {table}"):
        for expression, new in changed(value):
            sql(state, f"UPDATE {table} SET {column} = {expression} WHERE rowid = ?", new, rowid)
            with pytest.raises(Tampered) as caught:
                verify(state)
            if table == "entries" and column != "seq":
                assert caught.value.seq == rowid
            # A reader checks only what its runs depend on, so it refuses or else gets the truth.
            with suppress(JournalError):
                assert read_all(state) == honest
            shutil.copyfile(filled / "journal.sqlite3", state / "journal.sqlite3")
    verify(state)


MOVES = {
    "dropped": "DELETE FROM entries WHERE seq = {n};",
    "dropped with all after it": "DELETE FROM entries WHERE seq >= {n};",
    "swapped with another": """
        UPDATE entries SET seq = -1 WHERE seq = {n}; UPDATE entries SET seq = {n} WHERE seq = {next};
        UPDATE entries SET seq = {next} WHERE seq = -1;""",
    "inserted again in place": """
        UPDATE entries SET seq = -seq - 1 WHERE seq >= {n}; UPDATE entries SET seq = -seq WHERE seq < 0;
        INSERT INTO entries SELECT {n}, run, time, kind, public, private, hash
        FROM entries WHERE seq = {n} + 1;""",
    "inserted again at the end": """
        INSERT INTO entries SELECT NULL, run, time, kind, public, private, hash
        FROM entries WHERE seq = {n};""",
    "inserted again at the start": """
        INSERT INTO entries SELECT 0, run, time, kind, public, private, hash
        FROM entries WHERE seq = {n};""",
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("cover_up", ["none", "new hashes", "new hashes and another key"])
def test_a_dropped_reordered_or_inserted_entry_is_caught(state, filled, move, cover_up):
    for n in range(1, ENTRIES + 1):
        sql(state, MOVES[move].format(n=n, next=n % ENTRIES + 1))
        if cover_up != "none":
            rehash(state, Ed25519PrivateKey.generate() if "key" in cover_up else None)
        with pytest.raises(Tampered):
            verify(state)
        if cover_up != "none" or "again at" not in move:
            with pytest.raises(JournalError):
                read_all(state)
        shutil.copyfile(filled / "journal.sqlite3", state / "journal.sqlite3")


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM head",
        "INSERT INTO head SELECT * FROM head",
        "DELETE FROM entries; DELETE FROM head; DELETE FROM run_keys;",
        "DROP TABLE entries; DROP TABLE head; DROP TABLE run_keys; PRAGMA user_version = 0;",
        "DELETE FROM run_keys WHERE begun = 2",
        "UPDATE run_keys SET wrapped = zeroblob(60)",
        "UPDATE run_keys SET wrapped = (SELECT wrapped FROM run_keys WHERE begun = 3) WHERE begun = 2",
        "INSERT INTO run_keys VALUES (4, x'00')",
        "DROP INDEX entries_by_run",
        "ALTER TABLE entries ADD COLUMN note",
        "CREATE TRIGGER hide BEFORE INSERT ON entries BEGIN SELECT RAISE(IGNORE); END;",
        "PRAGMA user_version = 0",
    ],
)
def test_changes_to_the_tables_are_caught(state, statement):
    sql(state, statement)
    with pytest.raises(Tampered):
        verify(state)


def test_a_flipped_bit_is_caught_or_changes_nothing(state, filled):
    honest, whole = read_all(state), (filled / "journal.sqlite3").read_bytes()
    caught = 0
    for offset in random.Random(1).sample([i for i, byte in enumerate(whole) if byte], 300):
        data = bytearray(whole)
        data[offset] ^= 1 << offset % 8
        (state / "journal.sqlite3").write_bytes(data)
        try:
            verify(state)
        except JournalError:
            caught += 1
        else:
            assert read_all(state) == honest
    assert caught > 250


def test_the_last_entry_of_a_run_cannot_be_hidden_from_a_reader(state):
    with Journal(state) as warm:
        warm.entries("alpha")
        sql(state, "UPDATE entries SET run = 'beta' WHERE seq = 11")
        with pytest.raises(Tampered, match="entry 11"):
            warm.entries("alpha")
        with pytest.raises(JournalError, match="moved on"):
            warm.append("alpha", "answer", {}, None, durable=False, expect_last=6)
    with Journal(state) as cold, pytest.raises(Tampered, match="entry 11"):
        cold.append("alpha", "answer", {}, None, durable=False, expect_last=6)


@pytest.mark.parametrize("signer", [None, Ed25519PrivateKey.generate()])
def test_an_honest_writer_does_not_seal_a_forgery(state, signer):
    sql(state, """UPDATE entries SET public = '{"answer":"approve"}' WHERE seq = 6""")
    rehash(state, signer)
    with Journal(state) as journal, pytest.raises(Tampered):
        journal.begin("later")
    assert sql(state, "SELECT count(*) FROM entries") == [(ENTRIES,)]


def test_an_edit_is_still_caught_after_more_honest_entries(state):
    sql(state, """UPDATE entries SET public = '{"status":"failed"}' WHERE seq = 12""")
    head = sql(state, "SELECT * FROM head")[0]
    rehash(state)
    sql(state, "UPDATE head SET hash = ?", head[2])
    with Journal(state) as journal:
        journal.begin("later")
    with pytest.raises(Tampered):
        verify(state)


@pytest.mark.parametrize("source", [5, 6], ids=["from another run", "from the same run"])
def test_a_ciphertext_opens_only_in_its_place_even_for_the_signer(tmp_path, source):
    with Journal(tmp_path) as journal:
        journal.begin("alpha")
        journal.begin("beta")
        for run in ("alpha", "beta", "alpha"):
            journal.append(run, "call", {}, {"amount": 1}, durable=False)
    sql(
        tmp_path,
        "UPDATE entries SET private = (SELECT private FROM entries WHERE seq = ?) WHERE seq = 4",
        source,
    )
    rehash(tmp_path, current_signer(tmp_path))
    with Journal(tmp_path) as journal, pytest.raises(Tampered, match="4 was not encrypted for its place"):
        journal.entries("alpha")


def test_truncation_needs_a_checkpoint_to_show(state, filled):
    with Journal(state) as journal:
        journal.begin("later")
    checkpoint = take_checkpoint(state)
    for path in state.glob("journal.sqlite3*"):
        path.unlink()
    shutil.copyfile(filled / "journal.sqlite3", state / "journal.sqlite3")
    verify(state)
    with pytest.raises(Tampered, match="truncated: it ends at entry 12"):
        verify(state, None, [checkpoint])
    with Journal(state) as journal:
        journal.begin("cover")
        journal.begin("up")
    with pytest.raises(Tampered, match="rewritten"):
        verify(state, None, [checkpoint])


def test_a_rewrite_by_the_holder_of_the_key_needs_a_checkpoint_to_show(state):
    checkpoint = take_checkpoint(state)
    sql(state, """UPDATE entries SET public = '{"status":"done"}' WHERE seq = 11""")
    rehash(state, current_signer(state))
    verify(state)
    with pytest.raises(Tampered, match="rewritten"):
        verify(state, None, [checkpoint])


def test_the_current_key_cannot_rewrite_what_a_retired_key_sealed(state):
    sql(state, """UPDATE entries SET public = '{"answer":"approve"}' WHERE seq = 6""")
    rehash(state, current_signer(state))
    with pytest.raises(Tampered, match="rotation in entry 7"):
        verify(state)


def test_a_forged_rotation_is_caught(state):
    thief = Ed25519PrivateKey.generate()
    (previous,) = sql(state, "SELECT hash FROM head")[0]
    public = json.dumps(chain.handover(previous, thief, chain.public_of(thief)))
    sql(
        state, "INSERT INTO entries VALUES (?,?,?,?,?,?,?)", *Row(13, "", "", chain.ROTATED, public, b"", b"")
    )
    rehash(state, thief)
    for read in (verify, read_all):
        with pytest.raises(Tampered, match="rotation in entry 13"):
            read(state)


def test_a_replaced_directory_needs_a_key_or_checkpoint_from_elsewhere_to_show(state, tmp_path):
    key, checkpoint = verify(state).keys[0], take_checkpoint(state)
    fill(forged := tmp_path / "forged")
    verify(forged)
    with pytest.raises(Tampered, match="never signed it"):
        verify(forged, key)
    with pytest.raises(Tampered, match="not the journal"):
        verify(forged, None, [checkpoint])
    shutil.copyfile(forged / "journal.sqlite3", state / "journal.sqlite3")
    with pytest.raises(Tampered, match="never signed it"):
        verify(state)


def test_a_checkpoint_outlives_growth_rotation_and_erasure_but_not_an_edit(state):
    checkpoint = take_checkpoint(state)
    with Journal(state) as journal:
        journal.rotate()
        journal.erase("alpha", by="ada")
    assert verify(state, None, [checkpoint]).head.seq == ENTRIES + 2
    with pytest.raises(Tampered, match="signature on a checkpoint"):
        verify(state, None, [checkpoint._replace(seq=3)])


def test_a_live_writer_notices_a_rollback_and_a_deleted_file(state):
    old_head = sql(state, "SELECT seq, hash, signature FROM head")[0]
    with Journal(state) as journal:
        journal.append("beta", "call", {}, None, durable=False)
        sql(state, "DELETE FROM entries WHERE seq > 12")
        sql(state, "UPDATE head SET seq = ?, hash = ?, signature = ?", *old_head)
        with pytest.raises(Tampered, match="rolled back"):
            journal.append("beta", "call", {}, None, durable=True)
        (state / "journal.sqlite3").unlink()
        with pytest.raises(JournalError, match="no journal"):
            journal.append("beta", "call", {}, None, durable=True)
    with pytest.raises(Tampered, match="it is gone"):
        Journal(state)


def test_a_live_writer_notices_a_trigger_that_would_swallow_its_entry(state):
    with Journal(state) as journal:
        journal.append("beta", "call", {}, None, durable=False)
        sql(
            state,
            "CREATE TRIGGER hide AFTER INSERT ON entries BEGIN DELETE FROM entries WHERE seq = 14; END;",
        )
        with pytest.raises(Tampered, match="tables"):
            journal.append("beta", "call", {}, None, durable=True)


def test_routine_maintenance_is_not_tampering(state, tmp_path):
    sql(state, "ANALYZE; VACUUM;")
    verify(state)
    shutil.copytree(state, restored := tmp_path / "restored", ignore=shutil.ignore_patterns("*.sqlite3*"))
    sql(state, "VACUUM INTO ?", str(restored / "journal.sqlite3"))
    with Journal(restored) as journal:
        journal.begin("later")
    assert verify(restored).runs == 4
    assert sql(restored, "PRAGMA journal_mode") == [("wal",)]
