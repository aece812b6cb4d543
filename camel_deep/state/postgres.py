"""One session with the PostgreSQL server that workers share: its transactions, locks and failures.

A lock belongs to the connection that also writes, so no write can commit once its lock has been lost.
"""

from __future__ import annotations

import hashlib
import os
import re
import selectors
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from camel_deep.state import DATABASE_VARIABLE
from camel_deep.state.engine import DatabaseError

try:
    import psycopg
except ImportError:
    raise DatabaseError(
        f"{DATABASE_VARIABLE} is set, and the PostgreSQL driver is not installed",
        "run: pip install 'camel-deep[postgres]'",
    ) from None

WAIT_SECONDS = 60
_OLDEST_SERVER = 14
_CLIENT_DEFAULTS = {
    "fallback_application_name": "camel-deep",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
}
_SETTINGS = {
    "search_path": "camel_deep, pg_temp",
    "row_security": "off",  # A policy that would hide a row is then an error.
    "idle_session_timeout": "0",
    # With these the server frees the locks of a machine that has vanished.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
_LOST = "the connection to PostgreSQL was lost"
_RETRY = "check the server and the network, then try again. A run that was cut off can be resumed"


class _Hold(NamedTuple):
    connection: object
    thread: int


class Session:
    """Connects when it is needed, and again after a loss. Threads may share it."""

    def __init__(self, url: str) -> None:
        self._parameters = _parse(url)
        self._start()
        _LIVE.add(self)

    def _start(self) -> None:
        self.lock = threading.RLock()
        self._queue = threading.Lock()
        self._connection: psycopg.Connection[Any] | None = None
        self._backend = self._depth = 0
        self._holds: dict[str, _Hold] = {}

    def close(self) -> None:
        """Disconnect until the next use, unless that would give up a lock."""
        with self.lock:
            if not self._holds:
                self._disconnect()

    @contextmanager
    def using(self) -> Iterator[None]:
        """Have one and the same connection to oneself. Every failure of it is a `DatabaseError`."""
        with self.lock:
            self._depth += 1
            try:
                if self._depth == 1 and not self._is_alive():
                    self._connect()
                yield
            except psycopg.Error as error:
                raise self._explain(error) from None
            finally:
                self._depth -= 1

    def execute(self, query: str, values: Sequence[Any] = ()) -> psycopg.Cursor[Any]:
        """Run a statement inside `using`. As in SQLite, each `?` stands for a value."""
        if self._connection is None:
            raise DatabaseError(_LOST, _RETRY)
        return self._connection.execute(query.replace("?", "%s").encode(), values or None)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """See one moment of the database."""
        with self._transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY"):
            yield

    @contextmanager
    def writing(self, part: str) -> Iterator[None]:
        """Be the one writer of `part`, and commit durably, all or nothing."""
        with self._transaction("ISOLATION LEVEL READ COMMITTED"):
            # The timeout ends a writer that has frozen, for which all the others would wait.
            backend, fsync, *_ = self.execute(
                "SELECT pg_backend_pid(), current_setting('fsync'), "
                "set_config('synchronous_commit', CASE current_setting('synchronous_commit') "
                "WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true), "
                "set_config('idle_in_transaction_session_timeout', '30s', true), pg_advisory_xact_lock(?)",
                [_number(f"writing {part}")],
            ).fetchall()[0]
            if backend != self._backend:
                raise DatabaseError(
                    "a pooler has moved the session, and so its locks", "connect directly, or pool by session"
                )
            if fsync != "on":
                raise DatabaseError("the server has fsync off, so nothing is durable", "turn it on")
            yield

    def version(self, part: str) -> int:
        """Return the format of one part of the tables, or 0 if it has not been made."""
        made = (
            "SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            "WHERE nspname = 'camel_deep' AND relname = 'formats'"
        )
        if not self.execute(made).fetchall():
            return 0
        rows = self.execute("SELECT version FROM camel_deep.formats WHERE part = ?", [part]).fetchall()
        return int(rows[0][0]) if rows else 0

    def create(self, part: str, version: int, statements: Sequence[str]) -> None:
        """Make one part of the tables, inside `writing`."""
        self.execute("SELECT pg_advisory_xact_lock(?)", [_number("creating")])
        # An administrator may have made the schema, for a role that cannot.
        if not self.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'camel_deep'").fetchall():
            self.execute("CREATE SCHEMA camel_deep")
        self.execute(
            "CREATE TABLE IF NOT EXISTS camel_deep.formats (part text PRIMARY KEY, version integer NOT NULL)"
        )
        for statement in statements:
            self.execute(statement)
        self.execute("INSERT INTO formats VALUES (?, ?)", [part, version])

    @contextmanager
    def hold(self, name: str, *, wait: bool) -> Iterator[None]:
        """Hold a lock among all threads and machines. Without `wait`, may raise BlockingIOError."""
        own = None
        # The server would grant a lock twice to one session, so its threads are kept apart here.
        with self._queue if wait else nullcontext():
            try:
                with self.using():
                    self.require_holds()
                    if name in self._holds:
                        raise BlockingIOError
                    own = self._holds[name] = _Hold(self._connection, threading.get_ident())
                    take = "SELECT pg_advisory_lock(?)" if wait else "SELECT pg_try_advisory_lock(?)"
                    if self.execute(take, [_number(name)]).fetchall() == [(False,)]:
                        del self._holds[name]
                        raise BlockingIOError
                yield
            finally:
                self._release(name, own)

    def require_holds(self, *names: str) -> None:
        """Raise if one of these locks, or any that this thread took, went with an earlier connection."""
        thread = threading.get_ident()
        for name, hold in self._holds.items():
            if hold.connection is not self._connection and (name in names or hold.thread == thread):
                raise DatabaseError(f"{_LOST}, so another worker may have taken over", _RETRY)

    def _release(self, name: str, hold: _Hold | None) -> None:
        with self.lock:
            if hold is None or self._holds.get(name) is not hold:
                return
            del self._holds[name]
            if hold.connection is self._connection:
                self._tidy("SELECT pg_advisory_unlock(?)", _number(name))

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        try:
            self.execute("BEGIN " + mode)
            yield
            if self.execute("COMMIT").statusmessage != "COMMIT":
                raise DatabaseError("PostgreSQL rolled the change back", "see the server's log")
        except BaseException:
            self._tidy("ROLLBACK")
            raise

    def _tidy(self, statement: str, *values: object) -> None:
        """Disconnecting does as much, if the statement fails."""
        try:
            self.execute(statement, values)
        except (psycopg.Error, DatabaseError):
            self._disconnect()

    def _is_alive(self) -> bool:
        if self._connection is None or self._connection.closed:
            return False
        # A server that has ended the session has said so, and says next to nothing otherwise.
        with selectors.PollSelector() as selector:
            selector.register(self._connection.fileno(), selectors.EVENT_READ)
            if selector.select(0):
                self._tidy("SELECT 1")
        return self._connection is not None

    def _connect(self) -> None:
        self._disconnect()
        try:
            connection = psycopg.connect(autocommit=True, **self._parameters)
        except (psycopg.Error, UnicodeError) as error:
            fix = f"check {DATABASE_VARIABLE}, and that the server is up"
            raise DatabaseError("cannot connect to PostgreSQL", fix, self._words(error)) from None
        self._connection, self._close = connection, weakref.finalize(self, connection.close)
        try:
            if connection.info.server_version < _OLDEST_SERVER * 10_000:
                raise DatabaseError("the server is too old", f"use PostgreSQL {_OLDEST_SERVER} or later")
            settings = _SETTINGS | {"lock_timeout": str(int(WAIT_SECONDS * 1000))}
            self._backend = self.execute(
                "SELECT pg_backend_pid(), set_config(name, value, false) "
                "FROM unnest(?::text[], ?::text[]) AS given (name, value)",
                [list(settings), list(settings.values())],
            ).fetchall()[0][0]
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection = None
            self._close()

    def _explain(self, error: psycopg.Error) -> DatabaseError:
        if self._connection is None or self._connection.closed:
            return DatabaseError(_LOST, _RETRY, self._words(error))
        cause, fix = {
            "55P03": (f"it stayed locked for {WAIT_SECONDS} s", "end the session that pg_locks shows"),
            "53100": ("the server's disk is full", "free some space there"),
            "25006": ("the database is read-only", "connect to the primary server"),
            "42501": ("the role lacks a right", "let it create the schema camel_deep, or make it the owner"),
        }.get(error.sqlstate or "", ("PostgreSQL refused a statement", "see the server's log"))
        return DatabaseError(cause, fix, self._words(error))

    def _words(self, error: Exception) -> str:
        # Later lines may quote the values of a row.
        text = " ".join(str(error).partition("\n")[0].split())
        for name in ("password", "sslpassword"):
            if secret := self._parameters.get(name):
                text = text.replace(secret, "***")
        return text

    def _leave_to_parent(self) -> None:
        """A child must not speak on its parent's socket, nor keep its locks alive by holding it open."""
        if self._connection is not None:
            with suppress(psycopg.Error), open(os.devnull, "rb") as nothing:
                os.dup2(nothing.fileno(), self._connection.fileno(), inheritable=False)
            self._disconnect()
        self._start()


def _parse(url: str) -> dict[str, Any]:
    # A password with a bare @ or / would be taken for a part of the host, and be quoted in errors.
    with suppress(psycopg.Error, UnicodeError):
        if re.fullmatch(r"\w+://([^@/?]*@)?[^@]*", url):
            given = psycopg.conninfo.conninfo_to_dict(url)
            if re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):
                return {**_CLIENT_DEFAULTS, **given, "client_encoding": "utf8"}
    raise DatabaseError(
        f"{DATABASE_VARIABLE} is not a valid URL",
        "write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any @ / ? or % in a part",
    )


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"camel-deep lock 1 {name}".encode()).digest()[:8], signed=True)


_LIVE: weakref.WeakSet[Session] = weakref.WeakSet()


def _after_fork() -> None:
    for session in list(_LIVE):
        session._leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
