"""Splits long text into pieces that a model can read."""

from __future__ import annotations

_BOUNDARIES = (b"\n\n", b"\n", b". ", b" ")


def size(text: str) -> int:
    """Bytes follow tokens more closely than characters do, across scripts."""
    return len(text.encode())


def split(text: str, limit: int) -> list[str]:
    """Pieces of at most `limit` bytes that join to `text`, each ending at the best boundary in reach.

    They do not overlap, since an item that two pieces held would be counted twice.
    """
    data = text.encode()
    pieces = []
    start = 0
    while len(data) - start > limit:
        end = start + limit
        for boundary in _BOUNDARIES:
            if (found := data.rfind(boundary, start + limit // 2, end)) != -1:
                end = found + len(boundary)
                break
        while data[end] & 0xC0 == 0x80:  # Inside a character.
            end -= 1
        pieces.append(data[start:end].decode())
        start = end
    return [*pieces, data[start:].decode()]
