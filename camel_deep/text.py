"""Reading policy and plan files from any editor, and showing untrusted text as plain text."""

from __future__ import annotations

import codecs
import os
import unicodedata
from collections.abc import Iterable

MAX_SOURCE_BYTES = 16_000_000

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Co", "Zl", "Zp"})
# Letters and marks that draw nothing: fillers, the grapheme joiner and variation selectors.
_BLANKS = frozenset(
    map(
        chr,
        [
            *(0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2065, 0x2800, 0x3164, 0xFFA0),
            *range(0x180B, 0x1810),
            *range(0xFE00, 0xFE10),
            *range(0xFFF0, 0xFFF9),
        ],
    )
)
_EMOJI_STYLE = "\ufe0f"
_JOINERS = "\u200c\u200d"


def read_source_text(path: str | os.PathLike[str]) -> str:
    """Read a policy or plan file. Raises OSError, or ValueError if it is not text or is huge."""
    with open(path, "rb") as file:
        data = file.read(MAX_SOURCE_BYTES + 1)
    if len(data) > MAX_SOURCE_BYTES:
        raise ValueError(f"it is larger than {MAX_SOURCE_BYTES // 1_000_000} MB")
    return decode_source(data)


def decode_source(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, with `\\n` for every line ending.

    Raises ValueError for anything else.
    """
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")


def _likely_encodings(data: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return (encoding,)
    # With no mark, UTF-16 shows in the zero byte of the first character, which in source is ASCII.
    if data[1:2] == b"\0":
        return ("utf-16-le",)
    if data[:1] == b"\0":
        return ("utf-16-be",)
    return ("utf-8", "cp1252")


def printable(text: str, *, keep_newlines: bool = True) -> str:
    """Escape whatever could drive a terminal, reorder text or hide in it.

    With `keep_newlines`, line ends and tabs stay. A single joiner or emoji selector after a
    visible non-ASCII character stays too, since Persian, Indic scripts and emoji need them.
    """
    if keep_newlines:
        text = text.replace("\r\n", "\n")
    if text.isascii() and (text.replace("\n", "") if keep_newlines else text).isprintable():
        return text
    kept = "\n\t" if keep_newlines else ""
    shown: list[str] = []
    previous = " "
    for char in text:
        if char in kept or not _is_hidden(char) or _shapes(previous, char):
            shown.append(char)
            previous = char
        else:
            shown.append(char.encode("unicode_escape").decode("ascii"))
            previous = " "
    return "".join(shown)


def printable_lines(lines: Iterable[str]) -> str:
    """Join lines so that none of them can start another."""
    return "\n".join(printable(line, keep_newlines=False) for line in lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _is_hidden(char: str) -> bool:
    return (
        unicodedata.category(char) in _HIDDEN_CATEGORIES
        or char in _BLANKS
        or "\U000e0000" <= char <= "\U000e0fff"
    )


def _shapes(previous: str, char: str) -> bool:
    if previous.isascii() or previous in _JOINERS:
        return False
    return char in _JOINERS or (char == _EMOJI_STYLE and previous != _EMOJI_STYLE)
