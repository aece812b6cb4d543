"""Checks a whole journal, with public keys only."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from camel_deep.audit import chain
from camel_deep.audit.chain import BEGUN, CREATED, ERASED, LEDGER, ROTATED, Head, Row
from camel_deep.audit.database import FILE_NAME, NO_KEY, snapshot
from camel_deep.audit.errors import JournalError, Tampered
from camel_deep.audit.keys import FIRST_PUBLIC_KEY, Keys, fingerprint, read_public_key
from camel_deep.audit.ledger import digests
from camel_deep.audit.tables import Database

CHECKPOINT_FORMAT = "camel-deep checkpoint"
CHECKPOINT_VERSION = 1


class Verified(NamedTuple):
    """What a journal that passed holds."""

    head: Head
    runs: int
    erased: frozenset[str]
    keys: tuple[bytes, ...]
    """Every public key that has signed it, the first one first."""
    last_time: str


def verify(state_dir: Path, public_key: bytes | None = None, checkpoints: Sequence[Head] = ()) -> Verified:
    """Check every entry, and raise Tampered at the first fault.

    `public_key` is any key that has signed the journal. With neither it nor a checkpoint, the key in
    the state directory stands in, and whoever can write there could have replaced that.
    """
    with snapshot(state_dir) as database:
        return verify_snapshot(database, state_dir, public_key, checkpoints)


def verify_snapshot(
    database: Database, state_dir: Path, public_key: bytes | None = None, checkpoints: Sequence[Head] = ()
) -> Verified:
    """Like `verify`, for a caller that goes on to read the same moment of the journal."""
    head = database.head()
    if not head.is_signed():
        raise Tampered("the signature on its head is wrong")
    if public_key is None and not checkpoints:
        public_key = _own_key(database, state_dir)
    for checkpoint in checkpoints:
        if not checkpoint.is_signed():
            raise Tampered("the signature on a checkpoint is wrong")
        if checkpoint.journal != head.journal:
            raise Tampered("it is not the journal that the checkpoint was taken from")

    history = _History(head.journal)
    pinned = {checkpoint.seq for checkpoint in checkpoints}
    ends: dict[int, tuple[bytes, bytes]] = {}
    last = None
    for last, previous in chain.walk(database.rows(), 0, chain.START):
        history.add(last, previous)
        if last.seq in pinned:
            ends[last.seq] = last.hash, history.keys[-1]

    if last is None or last.seq < head.seq:
        missing = 1 if last is None else last.seq + 1
        raise Tampered(f"entry {missing} and all after it are missing", missing)
    if last.seq > head.seq:
        raise Tampered(f"entry {head.seq + 1} lies beyond the signed head", head.seq + 1)
    if last.hash != head.hash:
        raise Tampered("its entries are not those that were sealed")
    if head.key != history.keys[-1]:
        raise Tampered("its head is not signed by the key in force")
    # Each key signed either the head or its own rotation, so any of them vouches for all before it.
    if public_key is not None and public_key not in history.keys:
        raise Tampered(f"key {fingerprint(public_key)} never signed it")
    for checkpoint in checkpoints:
        if checkpoint.seq > head.seq:
            problem = (
                f"it was truncated: it ends at entry {head.seq}, and a checkpoint seals {checkpoint.seq}"
            )
            raise Tampered(problem, head.seq + 1)
        if ends.get(checkpoint.seq) != (checkpoint.hash, checkpoint.key):
            raise Tampered(f"it was rewritten: its first {checkpoint.seq} entries differ from a checkpoint")
    history.check_run_keys(database)
    if digests(database) != history.ledger:
        raise Tampered("its ledger of budgets, once_per and queued calls is not the one that was sealed")
    # An index that disagrees with its table would show other readers another history.
    database.check_indexes()
    return Verified(head, len(history.begun), frozenset(history.erased), tuple(history.keys), last.time)


def _own_key(database: Database, state_dir: Path) -> bytes:
    """A worker that has yet to write has only the key that it was given."""
    path = state_dir / FIRST_PUBLIC_KEY
    if database.shared and not path.exists() and (signer := Keys(state_dir, None).supplied) is not None:
        return chain.public_of(signer)
    return read_public_key(path)


class _History:
    """What the journal's own entries say about its keys and its ledger."""

    def __init__(self, journal: str) -> None:
        self._journal = journal
        self.keys: list[bytes] = []
        self.begun: dict[int, tuple[str, bytes]] = {}
        self.erased: set[str] = set()
        self.ledger: dict[str, str] = {}

    def add(self, row: Row, previous: bytes) -> None:
        if (row.seq == 1) != (row.kind == CREATED):
            raise Tampered(f"entry {row.seq} is out of place", row.seq)
        if row.kind == CREATED:
            if row.field("journal").hex() != self._journal:
                raise Tampered("its head belongs to another journal")
            self.keys.append(row.field("key"))
        elif row.kind == ROTATED:
            self.keys.append(chain.successor(row, previous, self.keys[-1]))
        elif row.kind == BEGUN:
            self.begun[row.seq] = row.run, row.field("wrapped")
        elif row.kind == ERASED:
            self.erased.add(row.run)
        elif row.kind == LEDGER:
            try:
                self.ledger.update(json.loads(row.public)["rows"])
            except (ValueError, TypeError, KeyError, RecursionError):
                raise Tampered(f"entry {row.seq} has no valid rows", row.seq) from None

    def check_run_keys(self, database: Database) -> None:
        if database.execute("SELECT count(*) FROM run_keys").fetchone()[0] > len(self.begun):
            raise Tampered("it holds a key that belongs to no run")
        for seq, (run, digest) in self.begun.items():
            wrapped = database.wrapped_key(seq)
            if run in self.erased:
                if wrapped != NO_KEY:
                    raise Tampered(f"run {run} was erased, and yet it has a key", seq)
            elif hashlib.sha256(wrapped).digest() != digest:
                raise Tampered(f"the key of run {run} was replaced or destroyed with no record", seq)


def take_checkpoint(state_dir: Path, public_key: bytes | None = None, earlier: Sequence[Head] = ()) -> Head:
    """Verify a journal and return its head, to be kept elsewhere."""
    head = verify(state_dir, public_key, earlier).head
    # The last entries may not be on disk yet, and their loss in a power cut would look like truncation.
    with suppress(OSError), open(state_dir / f"{FILE_NAME}-wal", "rb") as log:
        os.fsync(log.fileno())
    return head


def checkpoint_text(head: Head) -> str:
    """Encode a checkpoint as one line of JSON."""
    fields = {name: v.hex() if isinstance(v, bytes) else v for name, v in head._asdict().items()}
    return json.dumps({"format": CHECKPOINT_FORMAT, "version": CHECKPOINT_VERSION, **fields}) + "\n"


def read_checkpoints(path: str | os.PathLike[str]) -> list[Head]:
    """Read a file of one or more checkpoints, one a line."""
    help = "help: name a file that `camel-deep audit checkpoint` wrote"
    try:
        with open(path, "rb") as file:
            lines = file.read(64_000_000).decode("utf-8-sig").splitlines()
        if heads := [_checkpoint(line) for line in lines if line.strip()]:
            return heads
    except OSError as error:
        raise JournalError(f"cannot read the checkpoint {path}: {error.strerror}\n{help}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise JournalError(f"{path} is not a checkpoint that this release reads\n{help}, or upgrade camel-deep")


def _checkpoint(line: str) -> Head:
    record = json.loads(line)
    if (record["format"], record["version"]) != (CHECKPOINT_FORMAT, CHECKPOINT_VERSION):
        raise ValueError
    return Head(record["journal"], record["seq"], *(bytes.fromhex(record[f]) for f in Head._fields[2:]))
