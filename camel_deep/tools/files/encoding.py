"""Text as people's programs save it: find the encoding, read in pieces, and write back alike."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

CHUNK = 1 << 18
_SAMPLE = 1 << 13
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CONTROL = re.compile(r"[\x00-\x07\x0e-\x19\x1c-\x1f]")
_ENDING = re.compile(r"\r\n?|\n")
_STRAY = re.compile("[\udc80-\udcff]")
# What a Windows-1252 letter such as ß or É, before a closing quote, looks like as UTF-8.
_BY_CHANCE = re.compile("[\u0180-\u036f\u0700-\u07ff]")
# Windows reads the five bytes that the code page leaves out as the controls of the same number.
_WINDOWS = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_TO_WINDOWS = codecs.charmap_build(_WINDOWS)


class NotTextError(ValueError):
    """The file is binary, or is not what its byte order mark says."""


class Style(NamedTuple):
    """How one file spells its text."""

    encoding: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        """Return the whole file for `text`."""
        if self.encoding == "windows-1252":
            return codecs.charmap_encode(text, "strict", _TO_WINDOWS)[0]
        errors = "surrogateescape" if self.encoding == "utf-8" else "strict"
        return self.mark + text.encode(self.encoding, errors)


def sniff(stream: BinaryIO) -> Style:
    """Find a file's style. The whole file decides it, so that every page is read alike."""
    stream.seek(0)
    head = stream.read(_SAMPLE)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return Style(encoding, mark)
    if b"\0" in head:
        return Style(_unmarked_utf16(head))
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    letters = strays = 0
    stream.seek(0)
    while chunk := stream.read(CHUNK):
        if b"\0" in chunk:
            raise NotTextError
        if not chunk.isascii() or decoder.getstate()[0]:
            text = decoder.decode(chunk)
            letters += len(text) - len(text.encode("ascii", "ignore"))
            if not is_encodable(text):
                bad = len(_STRAY.findall(text))
                strays += bad
                letters -= bad + len(_BY_CHANCE.findall(text))
    strays += len(decoder.decode(b"", True))
    controls = len(_CONTROL.findall(head.decode("latin-1")))
    if controls > len(head) * (0.02 if strays else 0.3):
        raise NotTextError
    # Two Windows-1252 letters seldom make valid UTF-8, so a few valid ones mean UTF-8 with damage.
    return Style("windows-1252" if strays > letters * 4 else "utf-8")


def _unmarked_utf16(head: bytes) -> str:
    encoding = "utf-16-le" if head[1::2].count(0) >= head[::2].count(0) else "utf-16-be"
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head, len(head) < _SAMPLE)
    except UnicodeDecodeError:
        raise NotTextError from None
    if not _CONTROL.search(text):
        if len(text.encode("latin-1", "ignore")) >= 0.7 * len(text):
            return encoding
        # Other scripts still have spaces or lines. ASCII with a few NULs in it can look the same.
        rest = head.replace(b"\0", b"").decode("latin-1")
        words = "".join(text.split())
        if words != text and words.isprintable() and (not rest.isascii() or _CONTROL.search(rest)):
            return encoding
    raise NotTextError


def exact_pieces(stream: BinaryIO, style: Style) -> Iterator[str]:
    """Yield the text in pieces, in a form that `style.encode` turns back into the same bytes."""
    stream.seek(len(style.mark))
    if style.encoding == "windows-1252":
        while chunk := stream.read(CHUNK):
            yield codecs.charmap_decode(chunk, "strict", _WINDOWS)[0]
        return
    errors = "surrogateescape" if style.encoding == "utf-8" else "strict"
    decoder = codecs.getincrementaldecoder(style.encoding)(errors)
    while True:
        chunk = stream.read(CHUNK)
        try:
            text = decoder.decode(chunk, not chunk)
        except UnicodeDecodeError:
            raise NotTextError from None
        if "\0" in text:
            raise NotTextError
        yield text
        if not chunk:
            return


def pieces(stream: BinaryIO, style: Style) -> Iterator[str]:
    """Yield the text in pieces as a plan sees it, with every line ending as `\\n`."""
    endings = io.IncrementalNewlineDecoder(None, translate=True)
    for text in exact_pieces(stream, style):
        yield endings.decode(_repair(text))
    yield endings.decode("", True)


def as_read(text: str) -> str:
    """Return exact text as a plan sees it. Only CRLF changes the length."""
    return plain_endings(_repair(text))


def plain_endings(text: str) -> str:
    """Turn every line ending into `\\n`."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _repair(text: str) -> str:
    """Read the stray bytes of a UTF-8 file as Windows-1252, which is where they usually come from."""
    return text if is_encodable(text) else _STRAY.sub(lambda m: _WINDOWS[ord(m[0]) - 0xDC00], text)


def is_encodable(text: str) -> bool:
    """Say whether `text` is free of lone surrogates."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def reads_as(data: bytes, text: str) -> bool:
    """Say whether a file holding `data` would be read as `text`."""
    stream, at = io.BytesIO(data), 0
    try:
        for piece in pieces(stream, sniff(stream)):
            if not text.startswith(piece, at):
                return False
            at += len(piece)
    except NotTextError:
        return False
    return at == len(text)


def next_ending(text: str, start: int = 0) -> re.Match[str] | None:
    """Find the first line ending at or after `start`."""
    return _ENDING.search(text, start)


def encode_like(text: str, old: BinaryIO) -> bytes:
    """Encode `text` with the encoding and line ending of the file that it replaces, or else as UTF-8.

    What a plan reads back never depends on the old file, though the bytes do.
    """
    plain = text.encode()
    try:
        style = sniff(old)
        ending = next_ending(next(exact_pieces(old, style), ""))
        kept = style.encode(text if ending is None or "\r" in text else text.replace("\n", ending[0]))
    except (NotTextError, UnicodeEncodeError):
        return plain
    expected = plain_endings(text)
    return kept if kept != plain and reads_as(kept, expected) and reads_as(plain, expected) else plain
