"""Paging, searching and editing one file's text, within a bound on memory."""

from __future__ import annotations

import errno
import io
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from camel_deep.tools.files import encoding
from camel_deep.tools.files.backend import failure
from camel_deep.tools.files.encoding import Style

_WIDEST = 4
_SMALL_PAGE = 1 << 22


class EditError(ValueError):
    """An edit that cannot be made as it was asked for."""


def too_large(what: str, most: int, advice: str) -> OSError:
    """Return the error for passing the bound that `memory_mb` sets."""
    return failure(
        errno.EFBIG, f"{what} would take over {most / 2**20:g} MB: {advice}, or raise [limits] memory_mb"
    )


def read_page(stream: BinaryIO, offset: int, limit: int | None, most: int) -> str:
    """Return `limit` lines from line `offset`, counted from 0, if they fit in `most` bytes."""
    style = encoding.sniff(stream)
    # A large page is measured before it is held, so refusing one takes no memory.
    held: list[str] = []
    length, width = 0, 1
    for piece in _page(encoding.pieces(stream, style), offset, limit):
        length += len(piece)
        width = max(width, _width(piece))
        if length * width > most:
            raise too_large("The text", most, "read fewer lines with offset and limit")
        if length <= _SMALL_PAGE:
            held.append(piece)
    if length > _SMALL_PAGE:
        held.clear()
        for piece in _page(encoding.pieces(stream, style), offset, limit):
            held.append(piece[:length])
            length -= len(held[-1])
            if not length:
                break
    return "".join(held)


def _width(text: str) -> int:
    """Return the bytes that Python takes for each character of `text`."""
    if text.isascii() or len(text.encode("latin-1", "ignore")) == len(text):
        return 1
    return 2 if len(text.encode("utf-16-le")) == 2 * len(text) else _WIDEST


def _page(pieces: Iterable[str], skip: int, take: int | None) -> Iterator[str]:
    for piece in pieces:
        if skip:
            start, skip = _after_lines(piece, skip)
            piece = piece[start:]
        if take is not None:
            end, take = _after_lines(piece, take)
            piece = piece[:end]
        yield piece
        if take == 0:
            return


def _after_lines(text: str, count: int) -> tuple[int, int]:
    """Return the position after `count` lines, and how many of them lie beyond `text`."""
    if (present := text.count("\n")) < count:
        return len(text), count - present
    return len(text) - len(text.split("\n", count)[-1]), 0


def line_batches(stream: BinaryIO, most: int) -> Iterator[list[str]]:
    """Yield every line, without its ending, several at a time."""
    unfinished: list[str] = []
    length, width = 0, 1
    for piece in encoding.pieces(stream, encoding.sniff(stream)):
        *lines, rest = piece.split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished, length, width = [], 0, 1
            yield lines
        unfinished.append(rest)
        length, width = length + len(rest), max(width, _width(rest))
        if length * width > most:
            raise too_large("One line", most, "leave this file out of the search")
    if length:
        yield ["".join(unfinished)]


def edit(stream: BinaryIO, old: str, new: str, *, replace_all: bool, most: int) -> bytes:
    """Return the file with `old` replaced by `new`, and every other byte as it was."""
    if not old:
        raise EditError("old_string is empty: give the text to replace, or use write_file")
    if not encoding.is_encodable(new):
        raise EditError("new_string holds a lone surrogate, which is not text")
    style = encoding.sniff(stream)
    if stream.seek(0, io.SEEK_END) > most:
        raise too_large("Editing the file", most, "split it")
    exact = "".join(encoding.exact_pieces(stream, style))
    text = encoding.as_read(exact)
    old, new = encoding.plain_endings(old), encoding.plain_endings(new)
    first = text.find(old)
    if first < 0:
        raise EditError("old_string was not found: it must match exactly, spaces included")
    count = text.count(old)
    if not replace_all and text.find(old, first + 1) >= 0:
        raise EditError(
            f"old_string appears {max(count, 2)} times: add text around it, or pass replace_all=True"
        )
    if (len(text) + count * (len(new) - len(old))) * max(_width(text), _width(new)) > most:
        raise too_large("The edited file", most, "make a smaller edit")
    data = _encode(_splice(exact, text, old, new), style)
    if not encoding.reads_as(data, text.replace(old, new)):
        raise EditError("the edited file would not be read back as the same text: use write_file")
    return data


def _encode(text: str, style: Style) -> bytes:
    try:
        return style.encode(text)
    except UnicodeEncodeError:
        raise EditError(
            f"new_string has a character that the file's encoding, {style.encoding}, lacks: "
            "write_file with overwrite=True saves the whole text as UTF-8"
        ) from None


def _splice(exact: str, text: str, old: str, new: str) -> str:
    """Replace in `exact` what matches in `text`. New lines end like the line that they are put in."""
    if exact == text:
        return exact.replace(old, new)
    doubles = (match.start() for match in re.finditer("\r\n", exact))
    double, shift = next(doubles, None), 0

    def in_exact(position: int) -> int:
        nonlocal double, shift
        while double is not None and double < position + shift:
            double, shift = next(doubles, None), shift + 1
        return position + shift

    result, copied = io.StringIO(newline=""), 0
    ending, ending_at = "\n", -1
    if (last := max(exact.rfind("\n"), exact.rfind("\r"))) >= 0:
        ending = "\r\n" if exact.endswith("\r\n", 0, last + 1) else exact[last]
    final_ending = ending
    # What the two have in common is only context, and keeps its own bytes.
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    new = new[head : len(new) - tail]
    found = text.find(old)
    while found >= 0:
        start, end = in_exact(found + head), in_exact(found + len(old) - tail)
        if ending_at < start:
            match = encoding.next_ending(exact, start)
            ending, ending_at = (match[0], match.start()) if match else (final_ending, len(exact))
        result.write(exact[copied:start])
        result.write(new.replace("\n", ending))
        copied, found = end, text.find(old, found + len(old))
    result.write(exact[copied:])
    return result.getvalue()


def _shared_start(a: str, b: str) -> int:
    differences = (index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))
