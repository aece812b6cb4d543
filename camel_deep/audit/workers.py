"""Ties a worker's state directory and keys to the journal that it shares with others."""

from __future__ import annotations

from pathlib import Path

from camel_deep.audit.chain import CREATED, NO_RUN, ROTATED, START, successor
from camel_deep.audit.connection import Connection
from camel_deep.audit.errors import JournalError, Tampered
from camel_deep.audit.keys import Keys, fingerprint, public_pem, write_file
from camel_deep.audit.tables import Database
from camel_deep.state import DATABASE_VARIABLE, SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE
from camel_deep.state.engine import SHARED_FILE, SHARED_TEXT

_OWNER = "(check)"
"""Stands where a run's id does in a wrapped key. No run can have this name."""


def key_check(journal: str, keys: Keys) -> dict[str, str]:
    """Return a field for the first entry: a key that opens nothing, wrapped under the storage key."""
    return {"check": keys.new_run_key(journal, _OWNER).hex()}


def check_keys(state_dir: Path, database: Database, keys: Keys) -> None:
    """Raise unless this worker has the others' keys. They could not read what it wrote under its own."""
    head, first = database.head(), next(database.rows("seq = ?", 1), None)
    if first is None or first.kind != CREATED or not first.follows(START):
        raise Tampered("entry 1 is missing or was edited", 1)
    if not keys.held(head.key):
        lacking = f"signing key of the journal in the database, {fingerprint(head.key)}"
    elif not keys.opens(head.journal, _OWNER, first.field("check")):
        lacking = "storage key of the journal in the database"
    else:
        return
    raise JournalError(
        f"the worker with the state directory {state_dir} does not have the {lacking}\n"
        f"help: give every worker the same files as {SIGNING_KEY_VARIABLE} and {STORAGE_KEY_VARIABLE}"
    )


def join(state_dir: Path, database: Database, keys: Keys) -> None:
    """Have a state directory remember that it goes with a database, and with which journal."""
    with database.reading():
        check_keys(state_dir, database, keys)
        # The first key is kept only if it leads, through the rotations, to ours.
        key = first_key = next(database.rows("seq = ?", 1)).field("key")
        for row in database.rows("run = ? AND kind = ?", NO_RUN, ROTATED):
            key = successor(row, database.hash_before(row.seq), key)
        if not keys.held(key):
            raise Tampered("its head is not signed by the key in force")
    write_file(state_dir / SHARED_FILE, SHARED_TEXT, replace=True)
    write_file(keys.first_public_path, public_pem(first_key), mode=0o644)


def require_journal(state_dir: Path, connection: Connection) -> None:
    """Never start afresh from a state directory that has had a journal."""
    with connection.creating() as database:
        if database.is_empty():
            raise JournalError(
                f"{state_dir} has been used with a journal, and the database holds none\n"
                f"help: check {DATABASE_VARIABLE}, restore a backup, or use a new state directory"
            )
