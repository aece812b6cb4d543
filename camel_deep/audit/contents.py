"""How the two parts of an entry become bytes, and back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from camel_deep.audit.chain import Row
from camel_deep.audit.errors import JournalError, Tampered
from camel_deep.audit.keys import decrypt

_PAD_TO = 64
_PUBLIC = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
# Escapes would turn two lone surrogates that happen to be neighbours into one character.
_PRIVATE = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


def public_text(record: Mapping[str, Any]) -> str:
    """Encode the part that stays readable."""
    return _encode(_PUBLIC, record)


def private_bytes(record: Mapping[str, Any]) -> bytes:
    """Encode the part to encrypt. Padding hides the exact length, which an erase leaves behind."""
    data = _encode(_PRIVATE, record).encode(errors="surrogatepass")
    return data + b" " * (-len(data) % _PAD_TO)


def private_of(row: Row, previous: bytes, key: bytes) -> dict[str, Any] | None:
    """Decrypt the private part of the entry that follows the hash `previous`."""
    if not row.private:
        return None
    if (plain := decrypt(key, row.private, row.place(previous))) is None:
        raise Tampered(f"entry {row.seq} was not encrypted for its place", row.seq)
    record: dict[str, Any] = json.loads(plain.decode(errors="surrogatepass"))
    return record


def _encode(encoder: json.JSONEncoder, record: Mapping[str, Any]) -> str:
    try:
        return encoder.encode(dict(record))
    except (TypeError, ValueError, RecursionError) as error:
        raise JournalError(f"an entry cannot be recorded: {error}\nhelp: it must be plain JSON") from None
