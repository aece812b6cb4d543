"""`Journal`: the append-only record of runs. It knows nothing of what their entries mean.

Every commit adds an entry to one hash chain and signs the new end of it. docs/audit.md says what
that proves, and docs/formats.md how it is stored.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from camel_deep.audit import chain, keys, workers
from camel_deep.audit.chain import BEGUN, CREATED, ERASED, LEDGER, NO_RUN, OWN, ROTATED, Head, Row
from camel_deep.audit.connection import connection_to
from camel_deep.audit.contents import private_bytes, private_of, public_text
from camel_deep.audit.database import FILE_NAME, NO_KEY, explained
from camel_deep.audit.errors import Busy, Conflict, JournalError, NoJournal, Tampered, UnknownRun
from camel_deep.audit.keys import KeyPath, Keys
from camel_deep.audit.ledger import Change, Ledger
from camel_deep.audit.locks import locked
from camel_deep.audit.sealed import Sealed
from camel_deep.audit.tables import Database
from camel_deep.state import SIGNING_KEY_VARIABLE

__all__ = ["Busy", "Conflict", "Journal", "JournalError", "NoJournal", "RunSummary", "Stored", "UnknownRun"]

_RUN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")


class Stored(NamedTuple):
    """An authentic entry of a run."""

    seq: int
    run: str
    time: datetime
    kind: str
    public: dict[str, Any]
    private: dict[str, Any] | None
    """None if the entry never had one, or if the run was erased."""
    erased: bool = False


class RunSummary(NamedTuple):
    """A line of the list of runs. Unlike entries, it is not checked against the signed head."""

    run: str
    started: datetime
    updated: datetime
    entries: int
    erased: bool


class Journal:
    """The journal of one state directory. Threads may share one, and processes may each open their own.

    `signing_key` is an Ed25519 key or the path of one. Without it or CAMEL_DEEP_SIGNING_KEY, the key
    is kept in the state directory. With CAMEL_DEEP_DATABASE_URL the tables are in PostgreSQL.
    Every failure is a JournalError.
    """

    def __init__(self, state_dir: KeyPath, signing_key: KeyPath | Ed25519PrivateKey | None = None) -> None:
        self._prepare(state_dir, signing_key)
        with explained(self.state_dir, "write"):
            self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._keys.first_public_path.exists():
                with locked(self.state_dir / "locks" / "keys", wait=True):
                    self._create()
            elif self._connection.shared:
                workers.require_journal(self.state_dir, self._connection)
            elif not (self.state_dir / FILE_NAME).exists():
                raise Tampered(f"{self.state_dir} once had a {FILE_NAME}, and it is gone")
        self._connection.open()

    @classmethod
    def open_existing(
        cls, state_dir: KeyPath, signing_key: KeyPath | Ed25519PrivateKey | None = None
    ) -> Journal:
        """Open a journal that is already there, even a read-only one. Raises NoJournal."""
        journal = cls.__new__(cls)
        journal._prepare(state_dir, signing_key)
        journal._connection.open()
        return journal

    @property
    def shared(self) -> bool:
        """Whether it is in PostgreSQL."""
        return self._connection.shared

    def close(self) -> None:
        """Release the file or the connection. Using the journal again reopens it."""
        self._connection.close()

    def __enter__(self) -> Journal:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin(self, run: str) -> None:
        """Start a run and make its key. The run's first durable entry makes this durable too."""
        _check_name(run)
        with self._writing(durable=False) as (database, head):
            self._check_keys(database)
            if database.first_of(run) is not None:
                raise Conflict(f"run {run} has already begun\nhelp: give each run an id of its own")
            wrapped = self._keys.new_run_key(head.journal, run)
            seq = self._add(database, head, run, BEGUN, {"wrapped": hashlib.sha256(wrapped).hexdigest()})
            database.execute("INSERT INTO run_keys VALUES (?, ?)", [seq, wrapped])

    def append(
        self,
        run: str,
        kind: str,
        public: Mapping[str, Any],
        private: Mapping[str, Any] | None,
        *,
        durable: bool,
        expect_last: int | None = None,
        changes: Sequence[Change] = (),
    ) -> int:
        """Add an entry and return its number. `public` outlives an erase, so it must hold no value.

        Any entry survives the death of the process; a durable one, and all before it, a power cut.
        With `expect_last`, raises Conflict unless that is the run's last entry (0 for none).
        `changes` are made to the ledger in the same commit.
        """
        if kind.startswith(OWN):
            raise JournalError(f"the kind {kind!r} is the journal's own\nhelp: use another name")
        plain = None if private is None else private_bytes(private)
        with self._writing(durable=durable) as (database, head):
            database.require_holds(f"run-{run}")
            first = self._first(database, run)
            if (wrapped := database.wrapped_key(first)) == NO_KEY:
                raise JournalError(f"run {run} was erased, so it cannot go on\nhelp: start a new run")
            if expect_last is not None:
                last = self._sealed.last(database, head, run, first)
                if last != (expect_last or first):
                    raise Conflict(f"run {run} has moved on meanwhile\nhelp: see: camel-deep show {run}")
            secret = None if plain is None else (self._keys.unwrap(head.journal, run, wrapped), plain)
            if changes:
                self._add(database, head, NO_RUN, LEDGER, {"rows": self.ledger.write(database, changes)})
                head = database.head()
            return self._add(database, head, run, kind, public, secret)

    def amend(self, changes: Sequence[Change], *, durable: bool = True) -> None:
        """Change rows of the ledger, outside any run."""
        with self._writing(durable=durable) as (database, head):
            self._check_keys(database)
            self._add(database, head, NO_RUN, LEDGER, {"rows": self.ledger.write(database, changes)})

    def entries(self, run: str) -> list[Stored]:
        """Return all that was appended to a run. Raises Tampered unless the signed head vouches for it."""
        with self._connection.using("read") as database, database.reading():
            head = self._trusted_head(database)
            rows = self._rows(database, head, run)
            erased = any(row.kind == ERASED for row, _ in rows)
            key = None if erased else self._run_key(database, head, rows[0][0])
        return [
            Stored(
                row.seq,
                run,
                datetime.fromisoformat(row.time),
                row.kind,
                json.loads(row.public),
                None if key is None else private_of(row, previous, key),
                erased,
            )
            for row, previous in rows
            if not row.kind.startswith(OWN)
        ]

    def entry(self, run: str, seq: int) -> Stored:
        """Return one entry of a run, without reading the others. Raises Tampered as `entries` does."""
        with self._connection.using("read") as database, database.reading():
            head, first = self._trusted_head(database), self._first(database, run)
            begun, row, last = self._sealed.picked(database, head, run, first, seq)
            if begun.kind != BEGUN:
                raise Tampered(f"the start of run {run} is missing")
            key = None if last.kind == ERASED else self._run_key(database, head, begun)
            private = None if key is None else private_of(row, database.hash_before(seq), key)
        time = datetime.fromisoformat(row.time)
        return Stored(seq, run, time, row.kind, json.loads(row.public), private, key is None)

    def runs(self) -> list[RunSummary]:
        """List the runs, oldest first."""
        query = """
            SELECT run_id, first.time, last.time, total - 1, last.kind = ?
            FROM (SELECT run AS run_id, min(seq) AS low, max(seq) AS high, count(*) AS total
                  FROM entries WHERE run != '' GROUP BY run) AS runs
            JOIN entries AS first ON first.seq = low JOIN entries AS last ON last.seq = high ORDER BY low"""
        with self._connection.using("read") as database:
            rows = database.execute(query, [ERASED]).fetchall()
        try:
            read = datetime.fromisoformat
            found = [RunSummary(run, read(a), read(b), n - gone, bool(gone)) for run, a, b, n, gone in rows]
            if all(_RUN.fullmatch(summary.run) for summary in found):
                return found
        except (ValueError, TypeError):
            pass
        raise Tampered("the name or the time of a run is malformed")

    def last_kind(self, run: str) -> str | None:
        """Return the kind of a run's last entry. Like the list of runs, it is not checked."""
        with self._connection.using("read") as database:
            query = "SELECT kind FROM entries WHERE run = ? ORDER BY seq DESC LIMIT 1"
            return next((kind for (kind,) in database.execute(query, [run]).fetchall()), None)

    def kinds_after(self, seq: int, kinds: Sequence[str]) -> list[tuple[int, str, str]]:
        """Return the number, run and kind of each later entry of these kinds, in order. It is not checked."""
        among = ", ".join("?" * len(kinds))
        query = f"SELECT seq, run, kind FROM entries WHERE seq > ? AND kind IN ({among}) ORDER BY seq"
        with self._connection.using("read") as database:
            return list(database.execute(query, [seq, *kinds]).fetchall())

    def find(self, prefix: str) -> str:
        """Return the one run whose id is, or starts with, `prefix`. Raises UnknownRun."""
        found: list[str] = []
        if _RUN.fullmatch(prefix):
            query = "SELECT DISTINCT run FROM entries WHERE run >= ? AND run < ? ORDER BY run LIMIT 4"
            with self._connection.using("read") as database:
                found = [run for (run,) in database.execute(query, [prefix, prefix + "~"])]
            found = [run for run in found if _RUN.fullmatch(run)]
        if not found:
            raise self._unknown(prefix)
        if len(found) > 1 and found[0] != prefix:
            raise UnknownRun(
                f"more than one run starts with {prefix}, such as {' and '.join(found[:2])}\n"
                "help: give more of the id"
            )
        return found[0]

    @contextmanager
    def hold(self, run: str) -> Iterator[None]:
        """Be the run's one live holder among all threads and processes. Raises Busy."""
        _check_name(run)
        with ExitStack() as stack:
            with explained(self.state_dir, "write"):
                try:
                    stack.enter_context(self._connection.hold(f"run-{run}", wait=False))
                except BlockingIOError:
                    raise Busy(
                        f"run {run} is in progress elsewhere\nhelp: wait for it to pause or end"
                    ) from None
            yield

    def erase(self, run: str, by: str) -> bool:
        """Destroy a run's key, and record who did. Returns False if it was erased before."""
        with self.hold(run):
            with self._writing(durable=True) as (database, head):
                rows = self._rows(database, head, run)
                if new := all(row.kind != ERASED for row, _ in rows):
                    self._add(database, head, run, ERASED, {"by": by})
                database.destroy_key(rows[0][0].seq)
            with self._connection.using("write") as database:
                if not database.empty_log():
                    raise JournalError(
                        f"run {run} is marked erased, but a program that is reading the journal keeps a copy "
                        f"of its key on disk\n"
                        f"help: close that program, then repeat: camel-deep audit erase {run}"
                    )
        return new

    def rotate(self, new_key: KeyPath | Ed25519PrivateKey | None = None) -> bytes:
        """Hand over to a new signing key, made here unless given, and return its public half.

        A storage key that is kept in the state directory is renewed as well.
        """
        if new_key is not None and not isinstance(new_key, Ed25519PrivateKey):
            new_key = keys.read_private_key(new_key)
        if new_key is None and self._keys.supplied is not None:
            raise JournalError(
                "the signing key is supplied from outside, so its successor must be too\n"
                "help: make one with `camel-deep audit keygen FILE`, and pass it as --new-key"
            )
        with (
            explained(self.state_dir, "write"),
            locked(self.state_dir / "locks" / "keys", wait=True),
            self._connection.lock,
        ):
            with self._writing(durable=True) as (database, head):
                old = self._signer(head)
                new = new_key or self._keys.new_signer()
                if (public := chain.public_of(new)) == head.key:
                    raise JournalError("that key already signs the journal\nhelp: give a new one")
                if not self._keys.ring_is_supplied:
                    self._keys.add_storage_key()
                self._add(database, head, NO_RUN, ROTATED, chain.handover(head.hash, old, public), signer=new)
            self._keys.supplied = new_key
            self._keys.retire_all_but(public)
        return public

    def _prepare(self, state_dir: KeyPath, signing_key: KeyPath | Ed25519PrivateKey | None) -> None:
        self.state_dir = Path(state_dir).expanduser().absolute()
        self._connection = connection_to(self.state_dir)
        self._keys = Keys(self.state_dir, signing_key, shared=self._connection.shared)
        self.ledger = Ledger(self.state_dir, self._connection, self._keys)
        self._sealed = Sealed()
        self._seen: Head | None = None
        self._written: tuple[Row, Head] | None = None

    def _create(self) -> None:
        """Make the journal, or finish what a killed process began. The public key is written last."""
        if self._keys.first_public_path.exists():
            return
        self._keys.check_engine()
        with self._connection.creating() as database:
            if database.is_empty():
                with database.writing(durable=True):
                    if database.is_empty():  # Another machine may have got there first.
                        self._add_first(database)
            database.check_format()
            head = database.head()
            if database.shared:
                workers.join(self.state_dir, database, self._keys)
            elif head.seq == 1 and head.is_signed() and self._keys.held(head.key):
                keys.write_file(self._keys.first_public_path, keys.public_pem(head.key), mode=0o644)
                keys.sync_folder(self.state_dir.parent)

    def _add_first(self, database: Database) -> None:
        signer = self._keys.create()
        before = Head(os.urandom(16).hex(), 0, chain.START, chain.public_of(signer), b"")
        database.create_tables()
        public = {"journal": before.journal, "key": before.key.hex()}
        if database.shared:
            public |= workers.key_check(before.journal, self._keys)
        self._add(database, before, NO_RUN, CREATED, public, signer=signer)

    def _check_keys(self, database: Database) -> None:
        if database.shared:
            workers.check_keys(self.state_dir, database, self._keys)

    @contextmanager
    def _writing(self, *, durable: bool) -> Iterator[tuple[Database, Head]]:
        with self._connection.using("write") as database:
            with database.writing(durable=durable):
                database.require_holds()
                # Signing on top of an unchecked head would make a forgery genuine.
                head, self._written = self._trusted_head(database), None
                yield database, head
            if self._written is not None:
                (row, self._seen), self._written = self._written, None
                self._sealed.extend(head.hash, row)

    def _add(
        self,
        database: Database,
        head: Head,
        run: str,
        kind: str,
        public: Mapping[str, Any],
        secret: tuple[bytes, bytes] | None = None,
        signer: Ed25519PrivateKey | None = None,
    ) -> int:
        """`secret` is the run's key and what to encrypt under it."""
        time = datetime.now(UTC).isoformat(timespec="microseconds")
        row = Row(head.seq + 1, run, time, kind, public_text(public), b"", b"")
        if secret is not None:
            row = row._replace(private=keys.encrypt(*secret, row.place(head.hash)))
        row = row._replace(hash=row.digest(head.hash))
        self._written = row, Head.signed(head.journal, row.seq, row.hash, signer or self._signer(head))
        database.add(*self._written)
        return row.seq

    def _signer(self, head: Head) -> Ed25519PrivateKey:
        if signer := self._keys.held(head.key):
            return signer
        raise JournalError(
            f"the journal in {self.state_dir} is signed by key {keys.fingerprint(head.key)}, which is not "
            f"the one at hand\nhelp: set {SIGNING_KEY_VARIABLE} to the file of that key"
        )

    def _trusted_head(self, database: Database) -> Head:
        database.recheck_format()
        head, seen = database.head(), self._seen
        if head == seen:
            return head
        if not head.is_signed():
            raise Tampered("the signature on its head is wrong")
        if seen is not None and (head.journal != seen.journal or head.seq <= seen.seq):
            raise Tampered(f"it was replaced or rolled back since entry {seen.seq} was sealed")
        if self._keys.supplied is not None:
            self._signer(head)  # Whoever supplies a key does not rely on the state directory's.
        elif database.shared and not self._keys.first_public_path.exists():
            self._signer(head)
        elif not self._keys.held(head.key) and head.key != self._key_by_succession(database):
            raise Tampered("its head is signed by an unknown key")
        self._seen = head
        return head

    def _key_by_succession(self, database: Database) -> bytes:
        key = keys.read_public_key(self._keys.first_public_path)
        for row in database.rows("run = ? AND kind = ?", NO_RUN, ROTATED):
            key = chain.successor(row, database.hash_before(row.seq), key)
        return key

    def _first(self, database: Database, run: str) -> int:
        if not _RUN.fullmatch(run) or (first := database.first_of(run)) is None:
            raise self._unknown(run)
        return first

    def _rows(self, database: Database, head: Head, run: str) -> list[tuple[Row, bytes]]:
        rows = self._sealed.rows(database, head, run, self._first(database, run))
        if not rows or rows[0][0].kind != BEGUN:
            raise Tampered(f"the start of run {run} is missing")
        return rows

    def _run_key(self, database: Database, head: Head, begun: Row) -> bytes:
        wrapped = database.wrapped_key(begun.seq)
        if hashlib.sha256(wrapped).digest() != begun.field("wrapped"):
            raise Tampered(f"the key of run {begun.run} was replaced or destroyed with no record", begun.seq)
        return self._keys.unwrap(head.journal, begun.run, wrapped)

    def _unknown(self, run: str) -> UnknownRun:
        return UnknownRun(
            f"there is no run {run[:80]!a} in {self.state_dir}\nhelp: list them with: camel-deep runs"
        )


def _check_name(run: str) -> None:
    if not _RUN.fullmatch(run):
        raise JournalError(
            f"{run[:80]!a} cannot name a run\nhelp: use up to 128 letters, digits, '-', '_' and '.'"
        )
