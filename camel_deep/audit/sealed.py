"""Which entries a signed head vouches for.

A run's entries are whole only if no later entry of it was hidden, so the chain is followed from the
run's first entry all the way to the head. What was followed once is remembered.
"""

from __future__ import annotations

from collections import defaultdict

from camel_deep.audit.chain import Head, Row, walk
from camel_deep.audit.errors import Tampered
from camel_deep.audit.tables import Database

_MOST_REMEMBERED = 200_000


class Sealed:
    """A stretch of the chain that was found to lead to a trusted head."""

    def __init__(self) -> None:
        self._low = self._high = (0, b"")
        self._runs: dict[str, dict[int, bytes]] = {}

    def last(self, database: Database, head: Head, run: str, first: int) -> int | None:
        """Return the number of the true last entry of `run`. `head` must be trusted."""
        return next(reversed(self._hashes(database, head, run, first)), None)

    def extend(self, previous: bytes, row: Row) -> None:
        """Take in an entry that this process has just committed, which saves reading it back."""
        if self._high == (row.seq - 1, previous) and row.seq - self._low[0] < _MOST_REMEMBERED:
            self._runs.setdefault(row.run, {})[row.seq] = row.hash
            self._high = row.seq, row.hash

    def rows(self, database: Database, head: Head, run: str, first: int) -> list[tuple[Row, bytes]]:
        """Return the entries of `run`, each with the hash before it. Raises Tampered."""
        hashes = self._hashes(database, head, run, first)
        found = [(row, database.hash_before(row.seq)) for row in database.rows("run = ?", run)]
        for row, previous in found:
            if hashes.get(row.seq) != row.hash or not row.follows(previous):
                raise Tampered(f"entry {row.seq} was edited, moved or inserted", row.seq)
        if missing := hashes.keys() - {row.seq for row, _ in found}:
            raise Tampered(f"entry {min(missing)} is missing", min(missing))
        return found

    def picked(self, database: Database, head: Head, run: str, first: int, seq: int) -> list[Row]:
        """Return the first entry of `run`, its entry `seq` and its last. Raises Tampered."""
        hashes, found = self._hashes(database, head, run, first), []
        for number in (first, seq, next(reversed(hashes), first)):
            row = next(database.rows("seq = ?", number), None)
            if row is None or hashes.get(number) != row.hash or not row.follows(database.hash_before(number)):
                raise Tampered(f"entry {number} is missing, or was edited or moved", number)
            found.append(row)
        return found

    def _hashes(self, database: Database, head: Head, run: str, first: int) -> dict[int, bytes]:
        """Return the true hash of each entry of `run` from entry `first` on, in order."""
        end = head.seq, head.hash
        if not self._runs or first - self._low[0] > _MOST_REMEMBERED:
            self._low = self._high = end
            self._runs = {}
        self._follow(database, self._high, end)
        self._high = end
        if first <= self._low[0]:
            start = first - 1, database.hash_before(first)
            self._follow(database, start, self._low)
            self._low = start
        return self._runs.get(run, {})

    def _follow(self, database: Database, start: tuple[int, bytes], end: tuple[int, bytes]) -> None:
        if start == end:
            return
        found: dict[str, dict[int, bytes]] = defaultdict(dict)
        reached = start
        for row, _ in walk(database.rows("seq > ? AND seq <= ?", start[0], end[0]), *start):
            found[row.run][row.seq] = row.hash
            reached = row.seq, row.hash
        if reached != end:
            raise Tampered(f"the entries up to {end[0]} are not those that were sealed")
        for run, hashes in found.items():
            known = self._runs.setdefault(run, {})
            if start == self._high:
                known.update(hashes)
            else:
                self._runs[run] = hashes | known
