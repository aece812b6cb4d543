"""File labels and leases in the PostgreSQL database that workers share. docs/formats.md gives the format."""

from __future__ import annotations

import errno
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any

from camel_deep.state.engine import DatabaseError
from camel_deep.state.postgres import Session
from camel_deep.tools.files.backend import failure

VERSION = 1
RENEW_SECONDS = 2.0
STOP_SECONDS = 15.0
"""A holder that has not renewed its lease for this long stops its command."""
EXPIRE_SECONDS = 45.0
"""Others wait this long, by the server's clock. A lock would be freed while a cut-off command still ran."""

_EDIT_WAIT_SECONDS = 30
_PART = "files"
_SCHEMA = (
    "CREATE TABLE store (id text PRIMARY KEY)",
    """CREATE TABLE labels (
        workspace text NOT NULL, folder bytea NOT NULL, name bytea NOT NULL, host_folder bytea NOT NULL,
        stamp text, content text NOT NULL, ever text NOT NULL, naming text NOT NULL,
        PRIMARY KEY (workspace, folder, name))""",
    "CREATE INDEX by_host ON labels (host_folder, name)",
    "CREATE INDEX by_stamp ON labels (stamp)",
    "CREATE TABLE leases (id text PRIMARY KEY, claim text NOT NULL, expires timestamptz NOT NULL)",
)
_session = lru_cache(maxsize=4)(Session)


class SharedTables:
    """What `SqliteTables` is to a state directory. Every failure is a `DatabaseError`."""

    among = "IN (SELECT json_array_elements_text(?::json))"

    def __init__(self, url: str) -> None:
        self._session = _session(url)
        self._identity: str | None = None

    def using(self) -> AbstractContextManager[None]:
        return self._session.using()

    def execute(self, query: str, values: Sequence[Any] = ()) -> Any:
        return self._session.execute(query, values)

    def transaction(self) -> AbstractContextManager[None]:
        return self._session.writing(_PART)

    @contextmanager
    def editing(self, folder: str) -> Iterator[None]:
        """Keep other machines from editing in a folder, which a lock on the folder itself may not."""
        deadline = time.monotonic() + _EDIT_WAIT_SECONDS
        with ExitStack() as held:
            while True:
                try:
                    held.enter_context(self._session.hold(f"folder {folder!a}", wait=False))
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise failure(errno.EBUSY, "Another worker keeps the folder locked") from None
                    time.sleep(0.01)
                except DatabaseError as error:
                    raise failure(errno.EIO, f"Cannot lock the folder ({error.cause}: {error.fix})") from None
            yield

    def connect(self, *, create: bool) -> str | None:
        if self._identity is not None:
            return self._identity
        if self._session.version(_PART) == 0:
            if not create:
                return None
            with self.transaction():
                if self._session.version(_PART) == 0:
                    self._session.create(_PART, VERSION, _SCHEMA)
                    self.execute("INSERT INTO store VALUES (?)", [os.urandom(16).hex()])
        if (version := self._session.version(_PART)) != VERSION:
            raise DatabaseError(f"it has format {version} and this release reads {VERSION}", "upgrade")
        if (row := self.execute("SELECT id FROM store").fetchone()) is None:
            raise DatabaseError("it has lost its id", "restore a backup")
        self._identity = str(row[0])
        return self._identity


def take_lease(
    url: str, claim: dict[str, Any], clashes: Callable[[dict[str, Any]], bool], held: ExitStack
) -> Callable[[], None] | None:
    """Hold a lease until `held` closes, unless another clashes. Return a check that it is still held."""
    tables, own, asked = SharedTables(url), os.urandom(12).hex(), time.monotonic()
    with tables.using():
        tables.connect(create=True)
        with tables.transaction():
            tables.execute("DELETE FROM leases WHERE expires < clock_timestamp()")
            if any(clashes(json.loads(text)) for (text,) in tables.execute("SELECT claim FROM leases")):
                return None
            tables.execute(
                "INSERT INTO leases VALUES (?, ?, clock_timestamp() + make_interval(secs => ?))",
                [own, json.dumps(claim), EXPIRE_SECONDS],
            )
    return held.enter_context(_renewed(tables, own, asked))


@contextmanager
def _renewed(tables: SharedTables, own: str, renewed_at: float) -> Iterator[Callable[[], None]]:
    ended = threading.Event()

    def change(statement: str, *values: object) -> bool:
        with suppress(DatabaseError), tables.using():
            with tables.transaction():
                found: int = tables.execute(statement, [*values, own]).rowcount
            return found == 1
        return False

    def renew() -> None:
        nonlocal renewed_at
        extend = "UPDATE leases SET expires = clock_timestamp() + make_interval(secs => ?) WHERE id = ?"
        while not ended.wait(RENEW_SECONDS):
            asked = time.monotonic()
            if change(extend, EXPIRE_SECONDS):
                renewed_at = asked

    def check() -> None:
        if time.monotonic() - renewed_at > STOP_SECONDS:
            raise _lost()

    threading.Thread(target=renew, name="camel-deep lease", daemon=True).start()
    try:
        yield check
    finally:
        ended.set()
        # Nobody else has had a turn if the row is still there.
        was_held = change("DELETE FROM leases WHERE id = ?")
    if not was_held:
        raise _lost()


def _lost() -> OSError:
    return failure(errno.EIO, "The turn at these files was lost, with the connection to PostgreSQL")
