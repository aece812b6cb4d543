"""One connection to a journal, which threads share and which never crosses a fork."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Protocol

from camel_deep.audit.database import FILE_NAME, SqliteDatabase, existing, explained, open_read_only
from camel_deep.audit.keys import write_file
from camel_deep.audit.locks import locked
from camel_deep.audit.tables import Database
from camel_deep.state.engine import database_url

LEDGER_LOCK = "ledger"


class Connection(Protocol):
    """Connects when it is needed."""

    shared: bool

    @property
    def lock(self) -> AbstractContextManager[object]:
        """Held for as long as the connection is in use."""

    def using(self, verb: str) -> AbstractContextManager[Database]:
        """Have the database to oneself. `verb` says in an error what could not be done."""

    def creating(self) -> AbstractContextManager[Database]:
        """Like `using`, where there may be no journal yet."""

    def open(self) -> None:
        """Raise now if the journal is missing or has another format."""

    def close(self) -> None:
        """Disconnect until the next use."""

    def hold(self, name: str, *, wait: bool) -> AbstractContextManager[None]:
        """Exclude all others who use the journal. Without `wait`, raises BlockingIOError if it is taken."""


def connection_to(state_dir: Path) -> Connection:
    """Return a connection to the database that the environment names, or else to the directory's file."""
    with explained(state_dir, "open"):
        if (url := database_url(state_dir)) is None:
            return FileConnection(state_dir)
        from camel_deep.audit.postgres import SharedConnection

        return SharedConnection(state_dir, url)


class FileConnection:
    """A `Connection` to SQLite, whose locks are files beside it."""

    shared = False

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._path = os.fspath(state_dir / FILE_NAME)
        self._open: tuple[Database, os.stat_result, Callable[[], object]] | None = None
        self.lock = threading.RLock()
        with _REGISTRY:
            _LIVE.add(self)

    @contextmanager
    def using(self, verb: str) -> Iterator[Database]:
        with self.lock, explained(self._state_dir, verb):
            # SQLite would go on writing to a file that was deleted or replaced, where nobody can read it.
            if self._open is not None and not _is_at(self._open[1], self._path):
                self.close()
            yield self._connect() if self._open is None else self._open[0]

    def creating(self) -> AbstractContextManager[Database]:
        if not (path := Path(self._path)).exists():
            write_file(path, b"")
        return closing(SqliteDatabase(path))

    def hold(self, name: str, *, wait: bool) -> AbstractContextManager[None]:
        return locked(self._state_dir / "locks" / name, wait=wait, keep=name == LEDGER_LOCK)

    def open(self) -> None:
        with self.using("open"):
            pass

    def close(self) -> None:
        with self.lock:
            if self._open is not None:
                self._open[2]()
                self._open = None

    def _connect(self) -> Database:
        path = existing(self._state_dir)
        status = path.stat()
        with ExitStack() as stack:
            writable = os.access(path, os.W_OK) and os.access(self._state_dir, os.W_OK)
            database = SqliteDatabase(path) if writable else open_read_only(self._state_dir, stack)
            stack.callback(database.close)
            database.check_format()
            self._open = database, status, weakref.finalize(self, stack.pop_all().close)
        return database


def _is_at(status: os.stat_result, path: str) -> bool:
    try:
        return os.path.samestat(status, os.stat(path))
    except FileNotFoundError:
        return False


# In a child, an inherited connection makes SQLite believe that it holds the parent's locks.
_REGISTRY = threading.RLock()
_LIVE: weakref.WeakSet[FileConnection] = weakref.WeakSet()
_FORKING: list[FileConnection] = []


def _before_fork() -> None:
    _REGISTRY.acquire()
    for connection in list(_LIVE):
        connection.lock.acquire()
        _FORKING.append(connection)
        connection.close()


def _after_fork() -> None:
    while _FORKING:
        _FORKING.pop().lock.release()
    _REGISTRY.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
