"""What the journal needs of a database. Its SQL is that which SQLite and PostgreSQL both read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from camel_deep.audit.chain import START, Head, Row
from camel_deep.audit.errors import Tampered


class Database(ABC):
    """One connection. It judges nothing that it reads, and is for one thread at a time."""

    shared = False
    """Whether it is a server that other machines use too."""
    execute: Callable[..., Any]

    @abstractmethod
    def is_empty(self) -> bool:
        """Say whether nothing was ever committed."""

    @abstractmethod
    def create_tables(self) -> None:
        """Lay out a new journal, inside `writing`."""

    @abstractmethod
    def check_format(self) -> None:
        """Raise unless the tables are exactly ours: a trigger or a view could hide a write."""

    @abstractmethod
    def recheck_format(self) -> None:
        """Like `check_format`, but quick while no other connection has written."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """See one moment of the journal, whatever others write meanwhile."""

    @abstractmethod
    def writing(self, *, durable: bool) -> AbstractContextManager[None]:
        """Be the one writer, and commit all or nothing."""

    @abstractmethod
    def rows(self, where: str = "true", *values: object) -> Iterator[Row]:
        """Yield the entries that a condition selects, in order and unchecked, inside a transaction."""

    @abstractmethod
    def has_ledger(self) -> bool:
        """Say whether the ledger's table has been made."""

    @abstractmethod
    def destroy_key(self, begun: int) -> None:
        """Replace a run's key with NO_KEY, inside `writing`."""

    def require_holds(self, *names: str) -> None:
        """Raise if a lock that the caller relies on was lost. A lock on a file never is."""
        return

    def empty_log(self) -> bool:
        """Drop what copies of a destroyed key can be dropped. False if a reader is in the way."""
        return True

    def check_indexes(self) -> None:
        """Raise if the engine can tell that an index disagrees with its table."""
        return

    def head(self) -> Head:
        """Return the stored head, unchecked."""
        rows = self.execute("SELECT * FROM head LIMIT 2").fetchall()
        if len(rows) != 1:
            raise Tampered("it has more than one signed head" if rows else "its signed head is missing")
        return Head(*rows[0])

    def hash_before(self, seq: int) -> bytes:
        """Return the stored hash of the entry before `seq`, unchecked."""
        if seq == 1:
            return START
        row = self.execute("SELECT hash FROM entries WHERE seq = ?", [seq - 1]).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise Tampered(f"entry {seq - 1} is missing or has no hash", seq - 1)
        return row[0]

    def first_of(self, run: str) -> int | None:
        """Return the number of a run's first entry, unchecked."""
        first: int | None = self.execute("SELECT min(seq) FROM entries WHERE run = ?", [run]).fetchone()[0]
        return first

    def wrapped_key(self, begun: int) -> bytes:
        """Return the wrapped key of the run that began at this entry, or NO_KEY."""
        row = self.execute("SELECT wrapped FROM run_keys WHERE begun = ?", [begun]).fetchone()
        if row is None or not isinstance(row[0], bytes):
            raise Tampered(f"the key of the run that began at entry {begun} is missing", begun)
        return row[0]

    def add(self, row: Row, head: Head) -> None:
        """Store an entry and the head that seals it, inside `writing`."""
        insert = "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        if self.execute(insert, row).rowcount != 1:
            raise Tampered(f"entry {row.seq} lies beyond the signed head", row.seq)
        if row.seq == 1:
            self.execute("INSERT INTO head VALUES (?, ?, ?, ?, ?)", head)
        else:
            self.execute("UPDATE head SET seq = ?, hash = ?, key = ?, signature = ?", head[1:])
