"""One connection to a journal, which threads share and which never crosses a fork."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from camel_deep.audit.database import FILE_NAME, Database, existing, explained, open_read_only


class Connection:
    """Opens the file when it is needed. `lock` is held for as long as it is in use."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._path = os.fspath(state_dir / FILE_NAME)
        self._open: tuple[Database, os.stat_result, Callable[[], object]] | None = None
        self.lock = threading.RLock()
        with _REGISTRY:
            _LIVE.add(self)

    @contextmanager
    def using(self, verb: str) -> Iterator[Database]:
        """Have the database to oneself. `verb` says in an error what could not be done."""
        with self.lock, explained(self._state_dir, verb):
            # SQLite would go on writing to a file that was deleted or replaced, where nobody can read it.
            if self._open is not None and not _is_at(self._open[1], self._path):
                self.close()
            yield self._connect() if self._open is None else self._open[0]

    def open(self) -> None:
        """Raise now if the journal is missing or has another format."""
        with self.using("open"):
            pass

    def close(self) -> None:
        """Release the file until the next use."""
        with self.lock:
            if self._open is not None:
                self._open[2]()
                self._open = None

    def _connect(self) -> Database:
        path = existing(self._state_dir)
        status = path.stat()
        with ExitStack() as stack:
            writable = os.access(path, os.W_OK) and os.access(self._state_dir, os.W_OK)
            database = Database(path) if writable else open_read_only(self._state_dir, stack)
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
_LIVE: weakref.WeakSet[Connection] = weakref.WeakSet()
_FORKING: list[Connection] = []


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
