"""The ledger: what runs must know of one another. It knows nothing of what its rows mean.

It is a table of the journal, so that a row changes in the same commit, and the same sync, as the entry
that permits a call. A row is found by a keyed MAC of its name, and encrypted under a key that no erase
destroys. Each change is sealed in the chain.
"""

from __future__ import annotations

import hashlib
import hmac
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from camel_deep.audit.chain import frame
from camel_deep.audit.connection import LEDGER_LOCK, Connection
from camel_deep.audit.contents import private_bytes
from camel_deep.audit.database import LEDGER_TABLE, explained
from camel_deep.audit.errors import Tampered
from camel_deep.audit.keys import Keys, decrypt, encrypt
from camel_deep.audit.tables import Database

Change = tuple[str, str, dict[str, Any]]
"""A row's kind, its name, and all that it now holds."""

_OWNER = "(ledger)"
"""Stands where a run's id does in a wrapped key. No run can have this name."""
_KEY_ROW = ("key", b"")
_PUT = "INSERT INTO ledger VALUES (?, ?, ?) ON CONFLICT (kind, name) DO UPDATE SET sealed = excluded.sealed"


class Ledger:
    """Reads the rows. They are written through `Journal.append`. Every failure is a JournalError."""

    def __init__(self, state_dir: Path, connection: Connection, keys: Keys) -> None:
        self._state_dir, self._connection, self._keys = state_dir, connection, keys

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep every other thread and process from deciding on the ledger, and so from changing it."""
        with ExitStack() as stack:
            with explained(self._state_dir, "write"):
                stack.enter_context(self._connection.hold(LEDGER_LOCK, wait=True))
            yield

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        """Return one row, if it is there."""
        with self._connection.using("read") as database, database.reading():
            if (key := self._key(database)) is None:
                return None
            mac = _mac(key, kind, name)
            sealed = _find(database, kind, mac)
            return None if sealed is None else _opened(key, kind, mac, sealed)

    def every(self, kind: str) -> list[dict[str, Any]]:
        """Return all the rows of one kind, in no order."""
        with self._connection.using("read") as database, database.reading():
            if (key := self._key(database)) is None:
                return []
            rows = database.execute("SELECT name, sealed FROM ledger WHERE kind = ?", [kind]).fetchall()
        return [_opened(key, kind, mac, sealed) for mac, sealed in rows]

    def write(self, database: Database, changes: Iterable[Change]) -> dict[str, str]:
        """Change rows inside the journal's transaction, and return the digests for it to seal."""
        database.require_holds(LEDGER_LOCK)
        rows = []
        if (key := self._key(database)) is None:
            if not database.shared:
                database.execute(LEDGER_TABLE)
            journal = database.head().journal
            wrapped = self._keys.new_run_key(journal, _OWNER)
            key = self._keys.unwrap(journal, _OWNER, wrapped)
            rows.append((*_KEY_ROW, wrapped))
        for kind, name, contents in changes:
            mac = _mac(key, kind, name)
            rows.append((kind, mac, encrypt(_cipher_key(key), private_bytes(contents), _place(kind, mac))))
        for row in rows:
            database.execute(_PUT, row)
        return _digests(rows)

    def _key(self, database: Database) -> bytes | None:
        if not database.has_ledger():
            return None
        if (wrapped := _find(database, *_KEY_ROW)) is None:
            raise Tampered("the key of its ledger is missing")
        return self._keys.unwrap(database.head().journal, _OWNER, wrapped)


def digests(database: Database) -> dict[str, str]:
    """Return what the chain must have sealed, if the ledger is unaltered."""
    return _digests(database.execute("SELECT * FROM ledger").fetchall() if database.has_ledger() else [])


def _digests(rows: Iterable[tuple[str, bytes, bytes]]) -> dict[str, str]:
    try:
        return {f"{kind}:{mac.hex()}": hashlib.sha256(sealed).hexdigest() for kind, mac, sealed in rows}
    except (AttributeError, TypeError):
        raise Tampered("a row of its ledger is malformed") from None


def _find(database: Database, kind: str, mac: bytes) -> bytes | None:
    row = database.execute("SELECT sealed FROM ledger WHERE kind = ? AND name = ?", [kind, mac]).fetchone()
    if row is not None and not isinstance(row[0], bytes):
        raise Tampered("a row of its ledger is malformed")
    return None if row is None else bytes(row[0])


def _opened(key: bytes, kind: str, mac: bytes, sealed: bytes) -> dict[str, Any]:
    whole = isinstance(mac, bytes) and isinstance(sealed, bytes)
    if not whole or (plain := decrypt(_cipher_key(key), sealed, _place(kind, mac))) is None:
        raise Tampered("a row of its ledger was edited or moved")
    contents: dict[str, Any] = json.loads(plain.decode(errors="surrogatepass"))
    return contents


def _mac(key: bytes, kind: str, name: str) -> bytes:
    message = frame(b"camel-deep ledger name 1", kind.encode(), name.encode(errors="surrogatepass"))
    return hmac.digest(key, message, "sha256")


def _cipher_key(key: bytes) -> bytes:
    return hmac.digest(key, frame(b"camel-deep ledger cipher 1"), "sha256")


def _place(kind: str, mac: bytes) -> bytes:
    return frame(b"camel-deep ledger row 1", kind.encode(), mac)
