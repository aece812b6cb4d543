"""Turns the body of a response into text."""

from __future__ import annotations

import codecs
import re
from encodings import normalize_encoding
from encodings.aliases import aliases

_MARKS = ((codecs.BOM_UTF8, "utf-8-sig"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))
_IN_HEADER = re.compile(r"""charset\s*=\s*["']?([\w-]{1,40})""", re.IGNORECASE | re.ASCII)
_IN_MARKUP = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]{1,40})""", re.I)
_HTML_START = re.compile(rb"\s*<(?:!doctype html|html)", re.IGNORECASE)
# A server picks the name, and Python has codecs that are no character set, such as punycode.
_CHARACTER_SETS = re.compile(
    r"utf_8|utf_16(_[lb]e)?|iso8859_\d+|cp(125\d|866|874|932|949)|koi8_[ru]|mac_roman"
    r"|gbk|gb18030|big5|euc_(jp|kr)|iso2022_jp"
)
_AS_BROWSERS_READ = {
    **dict.fromkeys(("ascii", "latin_1", "iso8859_1"), "cp1252"),
    "gb2312": "gbk",
    "shift_jis": "cp932",
}
_SNIFFED_BYTES = 1024


def is_html(body: bytes, content_type: str) -> bool:
    """Say whether a response is a web page."""
    kind = content_type.partition(";")[0].strip().lower()
    return kind in ("text/html", "application/xhtml+xml") if kind else bool(_HTML_START.match(body))


def decode(body: bytes, content_type: str) -> str | None:
    """Return the text, or None for binary data. A byte that does not fit becomes U+FFFD."""
    start = body[:_SNIFFED_BYTES]
    codec = next((codec for mark, codec in _MARKS if start.startswith(mark)), None)
    if codec is None and (stated := _IN_HEADER.search(content_type)):
        codec = _codec(stated[1])
    if codec is None and "json" not in content_type and (declared := _IN_MARKUP.search(start)):
        codec = _codec(declared[1].decode())
    text = body.decode(codec or "utf-8", "replace")
    return None if "\0" in text[:_SNIFFED_BYTES] or start.startswith(b"%PDF-") else text


def _codec(name: str) -> str | None:
    name = normalize_encoding(name.lower())
    name = aliases.get(name, name)
    name = _AS_BROWSERS_READ.get(name, name)
    try:
        return codecs.lookup(name).name if _CHARACTER_SETS.fullmatch(name) else None
    except LookupError:
        return None
