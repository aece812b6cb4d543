"""The SQLite file that has a state directory's file labels. docs/formats.md gives the format."""

from __future__ import annotations

import errno
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from camel_deep.state.engine import LABELS_FILE
from camel_deep.tools.files.backend import failure

VERSION = 1
_WAIT_SECONDS = 30
_SCHEMA = (
    "CREATE TABLE store (id TEXT NOT NULL)",
    """CREATE TABLE labels (
        workspace TEXT NOT NULL, folder BLOB NOT NULL, name BLOB NOT NULL, host_folder BLOB NOT NULL,
        stamp TEXT, content TEXT NOT NULL, ever TEXT NOT NULL, naming TEXT NOT NULL,
        PRIMARY KEY (workspace, folder, name))""",
    "CREATE INDEX by_host ON labels (host_folder, name)",
    "CREATE INDEX by_stamp ON labels (stamp)",
    f"PRAGMA user_version = {VERSION}",
)


class SqliteTables:
    """One connection, for one thread at a time."""

    among = "IN (SELECT value FROM json_each(?))"
    """Tests for membership of a JSON list."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / LABELS_FILE
        self._lock = threading.RLock()
        self._open: tuple[int, sqlite3.Connection, str] | None = None

    def using(self) -> AbstractContextManager[object]:
        """Have the tables to oneself."""
        return self._lock

    def execute(self, query: str, values: Sequence[Any] = ()) -> Any:
        """Run a statement, once connected."""
        return self._db.execute(query, values)

    def transaction(self) -> AbstractContextManager[None]:
        """Be the one writer, and commit durably, all or nothing."""
        return _transaction(self._db)

    @property
    def _db(self) -> sqlite3.Connection:
        if self._open is None:
            raise sqlite3.OperationalError("it does not exist")
        return self._open[1]

    def connect(self, *, create: bool) -> str | None:
        """Return the id of the store, or None if it does not exist and is not to be made."""
        if self._open is not None and self._open[0] == os.getpid():
            return self._open[2]
        if not self._path.exists():
            if not create:
                return None
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing a descriptor would drop this process's SQLite locks on the file, so it is
            # made private under another name.
            _create_private(self._path)
        db = sqlite3.connect(self._path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            identity = _prepare(db, create=create)
        except BaseException:
            db.close()
            raise
        if identity is None:
            db.close()
            return None
        weakref.finalize(self, db.close)
        self._open = os.getpid(), db, identity
        return identity


def _create_private(path: Path) -> None:
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    try:
        draft.touch(0o600, exist_ok=False)
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink(missing_ok=True)


def _prepare(db: sqlite3.Connection, *, create: bool) -> str | None:
    db.execute("PRAGMA synchronous = EXTRA")
    if _version(db) == 0:
        if not create:
            return None
        with _transaction(db):
            if _version(db) == 0:
                for statement in _SCHEMA:
                    db.execute(statement)
                db.execute("INSERT INTO store VALUES (?)", [os.urandom(16).hex()])
    if (version := _version(db)) != VERSION:
        raise failure(errno.EIO, f"it has format {version} and this release reads {VERSION}: upgrade")
    row = db.execute("SELECT id FROM store").fetchone()
    if row is None:
        raise sqlite3.DatabaseError("it has lost its id")
    return str(row[0])


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def _transaction(db: sqlite3.Connection) -> Iterator[None]:
    try:
        db.execute("BEGIN IMMEDIATE")
        yield
        db.commit()
    finally:
        db.rollback()
