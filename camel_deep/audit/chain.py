"""The hash chain and the signatures on it. docs/formats.md gives every byte."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from camel_deep.audit.errors import Tampered

OWN = "journal."
"""The prefix of the kinds that only the journal writes."""
CREATED, ROTATED, BEGUN, ERASED = (OWN + name for name in ("created", "rotated", "begun", "erased"))
LEDGER = OWN + "ledger"
NO_RUN = ""
START = bytes(32)
"""What stands for the hash before the first entry."""

_ENTRY = b"camel-deep entry 1"
_HEAD = b"camel-deep checkpoint 1"
_HANDOVER = b"camel-deep rotation 1"


class Row(NamedTuple):
    """An entry as it is stored."""

    seq: int
    run: str
    time: str
    kind: str
    public: str
    private: bytes
    hash: bytes

    def place(self, previous: bytes) -> bytes:
        """Return all that locates the private part, which its encryption and the hash both cover."""
        texts = (str(self.seq), self.run, self.time, self.kind, self.public)
        return frame(_ENTRY, previous, *(text.encode() for text in texts))

    def digest(self, previous: bytes) -> bytes:
        """Compute the hash that this entry should have."""
        return hashlib.sha256(self.place(previous) + frame(self.private)).digest()

    def follows(self, previous: bytes) -> bool:
        """Say whether this entry is well formed, and its hash right for one after `previous`."""
        # SQLite lets any column hold any type, and reads invalid UTF-8 here as lone surrogates.
        try:
            return tuple(map(type, self)) == _ROW_TYPES and self.digest(previous) == self.hash
        except (UnicodeEncodeError, TypeError):
            return False

    def field(self, name: str) -> bytes:
        """Return a hexadecimal field of one of the journal's own entries."""
        try:
            return bytes.fromhex(json.loads(self.public)[name])
        except (ValueError, TypeError, KeyError, RecursionError):
            raise Tampered(f"entry {self.seq} has no valid {name}", self.seq) from None


_ROW_TYPES = (int, str, str, str, str, bytes, bytes)


class Head(NamedTuple):
    """A signed statement of where the chain ends. Kept elsewhere, it is a checkpoint."""

    journal: str
    seq: int
    hash: bytes
    key: bytes
    signature: bytes

    @classmethod
    def signed(cls, journal: str, seq: int, hash: bytes, signer: Ed25519PrivateKey) -> Head:
        """Seal the chain that ends in `hash`."""
        signature = signer.sign(frame(_HEAD, journal.encode(), b"%d" % seq, hash))
        return cls(journal, seq, hash, public_of(signer), signature)

    def is_signed(self) -> bool:
        """Say whether the key that it names signed it. Whether to trust that key is another matter."""
        if tuple(map(type, self)) != (str, int, bytes, bytes, bytes) or not self.journal.isascii():
            return False
        message = frame(_HEAD, self.journal.encode(), b"%d" % self.seq, self.hash)
        return signed_by(self.key, self.signature, message)


def frame(*parts: bytes) -> bytes:
    """Join byte strings so that no other list of them gives the same result."""
    return b"".join([len(part).to_bytes(8) + part for part in parts])


def public_of(signer: Ed25519PrivateKey) -> bytes:
    """Return the 32 bytes of a public key."""
    return signer.public_key().public_bytes_raw()


def signed_by(key: bytes, signature: bytes, message: bytes) -> bool:
    """Check an Ed25519 signature."""
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def handover(previous: bytes, old: Ed25519PrivateKey, new: bytes) -> dict[str, Any]:
    """Return the public part of a rotation: the old key seals the chain so far and names the new."""
    return {"key": new.hex(), "signature": old.sign(frame(_HANDOVER, previous, new)).hex()}


def successor(row: Row, previous: bytes, old: bytes) -> bytes:
    """Return the key that a rotation hands over to. Raises Tampered unless `old` signed it."""
    new = row.field("key")
    if not signed_by(old, row.field("signature"), frame(_HANDOVER, previous, new)):
        raise Tampered(f"the key rotation in entry {row.seq} is not signed by the key before it", row.seq)
    return new


def walk(rows: Iterable[Row], seq: int, previous: bytes) -> Iterator[tuple[Row, bytes]]:
    """Yield each row after entry `seq` with the hash before it. Raises Tampered at a broken link."""
    for row in rows:
        seq += 1
        if row.seq > seq:
            raise Tampered(f"entry {seq} is missing", seq)
        if row.seq < seq or not row.follows(previous):
            raise Tampered(f"entry {row.seq} was edited, moved or inserted", row.seq)
        yield row, previous
        previous = row.hash
