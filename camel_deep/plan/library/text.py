"""Strings and bytes, with the `string` module."""

from __future__ import annotations

import builtins
import contextlib
import string
from typing import Any

from camel_deep.plan.library.table import (
    class_members,
    constructor,
    members,
    native,
    native_functions,
    native_methods,
)
from camel_deep.plan.machine import Machine
from camel_deep.plan.plain import width

BYTES_PER_PIECE = 160
_SPACES = " \t\n\r\v\f\x1c\x1d\x1e\x1f"
_ENCODINGS = {
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("latin-1", "latin1", "iso-8859-1", "iso-8859-15", "cp1252", "windows-1252", "utf8", "unicode-escape"),
}
_ERROR_HANDLERS = ("strict", "ignore", "replace", "backslashreplace", "xmlcharrefreplace", "surrogateescape")


def _codec_cost(vm: Machine, object: Any = "", encoding: Any = "utf-8", errors: Any = "strict") -> None:
    # Any other name would make Python import a module, and some codecs take quadratic time.
    if isinstance(encoding, str) and encoding.lower().replace("_", "-") not in _ENCODINGS:
        raise LookupError(f"unknown encoding: {encoding}")
    if isinstance(errors, str) and errors not in _ERROR_HANDLERS:
        raise LookupError(f"unknown error handler name '{errors}'")
    if isinstance(object, str | bytes):
        vm.reserve(len(object) * (4 if errors == "strict" else 10))


def _bytes_cost(vm: Machine, source: Any = b"", *args: Any, **kwargs: Any) -> None:
    vm.reserve(source if isinstance(source, int) else 0)
    _codec_cost(vm, source, *args, **kwargs)


def _width_cost(vm: Machine, text: Any, length: Any = 0, fill: Any = " ") -> None:
    vm.reserve(length * max(width(text), width(fill)) if isinstance(length, int) else 0)


def _tabs_cost(vm: Machine, text: Any, tabsize: Any = 8) -> None:
    tabs = text.count("\t" if isinstance(text, str) else b"\t")
    vm.reserve(len(text) + tabs * tabsize if isinstance(tabsize, int) else 0)


def _replace_cost(vm: Machine, text: Any, old: Any, new: Any, count: Any = -1) -> None:
    if len(text) * len(new) > 1 << 16:
        times = text.count(old)
        grown = len(text) + (min(times, count) if count >= 0 else times) * len(new)
        vm.reserve(grown * max(width(text), width(new)))


def _join_cost(vm: Machine, separator: Any, pieces: Any) -> None:
    if hasattr(pieces, "__len__"):
        vm.reserve(len(pieces) * (4 * len(separator) + (64 if isinstance(pieces, str) else 0)))
    if isinstance(pieces, list | tuple) and isinstance(separator, str):
        with contextlib.suppress(TypeError):  # `join` itself says which piece is no string.
            narrow = separator.isascii() and all(map(str.isascii, pieces))
            vm.reserve(sum(map(len, pieces)) * (1 if narrow else 4))


def _translate_cost(vm: Machine, text: Any, table: Any = None, *_: Any, **__: Any) -> None:
    entries = table.values() if isinstance(table, dict) else table if isinstance(table, list | tuple) else ()
    vm.reserve(4 * len(text) * max((len(item) for item in entries if isinstance(item, str)), default=1))


def _scan_cost(vm: Machine, text: Any, other: Any = None, *_: Any, **__: Any) -> None:
    """For searches from the right and for `strip`, which can take the product of the two lengths."""
    if isinstance(other, str | bytes):
        vm.expect_work(len(text) * len(other))


def _split_cost(vm: Machine, text: Any, sep: Any = None, maxsplit: Any = -1) -> None:
    if len(text) > 1 << 16:
        marks = [sep] if sep else [mark if isinstance(text, str) else mark.encode() for mark in _SPACES]
        pieces = sum(map(text.count, marks)) if sep or text.isascii() else len(text) // 8
        vm.reserve(len(text) + BYTES_PER_PIECE * (min(pieces, maxsplit) if maxsplit >= 0 else pieces))


def _rsplit_cost(vm: Machine, text: Any, sep: Any = None, maxsplit: Any = -1) -> None:
    _scan_cost(vm, text, sep)
    _split_cost(vm, text, sep, maxsplit)


def _lines_cost(vm: Machine, text: Any, keepends: Any = False) -> None:
    if len(text) > 1 << 16:
        marks = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029" if isinstance(text, str) else (b"\n", b"\r")
        vm.reserve(len(text) + BYTES_PER_PIECE * sum(map(text.count, marks)))


def _case_cost(vm: Machine, text: Any) -> None:
    vm.reserve(len(text) * (1 if text.isascii() else 12))


def _capwords_cost(vm: Machine, s: Any, sep: Any = None) -> None:
    if not isinstance(s, str):
        raise TypeError("capwords() takes a string")
    _split_cost(vm, s, sep)
    _case_cost(vm, s)


def _str_cost(vm: Machine, *args: Any, **kwargs: Any) -> None:
    if len(args) + len(kwargs) > 1:
        _codec_cost(vm, *args, **kwargs)


for _kind in (str, bytes):
    native_methods(
        _kind,
        """count find index partition removeprefix removesuffix startswith endswith isalnum isalpha isascii
        isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper hex""",
    )
    native_methods(_kind, "lower upper casefold capitalize title swapcase", _case_cost)
    native_methods(_kind, "strip lstrip rstrip rfind rindex rpartition", _scan_cost)
    native_methods(_kind, "center ljust rjust zfill", _width_cost)
    native_methods(_kind, "encode decode", _codec_cost)
    native_methods(_kind, "expandtabs", _tabs_cost)
    native_methods(_kind, "replace", _replace_cost)
    native_methods(_kind, "translate", _translate_cost)
    native_methods(_kind, "split", _split_cost)
    native_methods(_kind, "rsplit", _rsplit_cost)
    native_methods(_kind, "splitlines", _lines_cost)
    native_methods(_kind, "join", _join_cost, iterates=True)
    class_members(_kind, "maketrans")
class_members(bytes, "fromhex")
constructor(str)(native(str, _str_cost))
constructor(bytes)(native(bytes, _bytes_cost, iterates=True))
native_functions(builtins, "chr ord")

_ALPHABETS = """
    ascii_letters ascii_lowercase ascii_uppercase digits hexdigits octdigits punctuation printable whitespace
"""
members("string").update({name: getattr(string, name) for name in _ALPHABETS.split()})
native_functions(string, "capwords", _capwords_cost)
