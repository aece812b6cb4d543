"""`open`, `io.StringIO` and `csv`. A file is text in memory; only the file tools touch a real one."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from typing import Any

from camel_deep.labels import CLEAN, Label, join
from camel_deep.plan.heap import NONE, Dict, Value
from camel_deep.plan.hostcalls import call_host
from camel_deep.plan.library.table import function, members, method, properties
from camel_deep.plan.machine import PlanError
from camel_deep.plan.plain import Flattener
from camel_deep.plan.site import Site, type_name
from camel_deep.plan.values import Does, Iter

MODES = {
    **dict.fromkeys(("r", "rt"), ("read_file",)),
    **dict.fromkeys(("w", "wt", "x", "xt"), ("write_file",)),
    **dict.fromkeys(("a", "at"), ("read_file", "write_file")),
}
"""The tools that each mode of `open` needs."""

_BYTES_PER_WRITTEN_CHARACTER = 16
_EMPTY: Value = ("", CLEAN)


class Stream(Iter):
    """An open file. Its one label covers the text and the position."""

    __slots__ = ("buffer", "closed", "entered", "mode", "opened_by", "path")

    buffer: io.StringIO
    closed: bool
    entered: bool
    mode: str
    opened_by: Label
    """What decided its mode, and so whether it is written."""
    path: Value


class _Lines:
    """Unlike a generator, goes on after the end once more is written."""

    def __init__(self, site: Site, stream: Stream) -> None:
        self.site = site
        self.stream = stream

    def __iter__(self) -> Iterator[Value]:
        return self

    def __next__(self) -> Value:
        return self.site.computed(next(_allowed(self.stream, "r").buffer))


def _new_stream(site: Site, text: Any, newline: Any, mode: str, path: Value) -> Stream:
    site.vm.reserve(4 * len(text or ""))
    stream: Stream = site.new_iterator("TextIO", iter(()), Stream)[0]
    stream.buffer, stream.mode, stream.path = io.StringIO(text, newline), mode, path
    stream.closed = stream.entered = False
    stream.source = _Lines(site, stream)
    stream.label = stream.label.computed
    return stream


def _allowed(stream: Stream, action: str) -> Stream:
    if stream.closed:
        raise ValueError("I/O operation on closed file.")
    if action and stream.mode and (stream.mode == "r") != (action == "r"):
        raise io.UnsupportedOperation("not readable" if action == "r" else "not writable")
    return stream


def _use(site: Site, file: Value, action: str = "") -> io.StringIO:
    """Return a file's buffer, after all else has been looked at, since that then marks the file."""
    stream = site.look(file)
    if not isinstance(stream, Stream):
        raise TypeError(f"expected an open file, not a {type_name(stream)}")
    site.check_advance(stream)
    site.vm.depend(stream.shape())
    stream.label = join(stream.label, site.vm.pc.computed)
    return _allowed(stream, action).buffer


@function("io.StringIO", Does.DEFERS)
def _string_io(site: Site, initial_value: Value = _EMPTY, newline: Value = ("\n", CLEAN)) -> Value:
    text, ending = site.plain_each((initial_value, newline))
    return _new_stream(site, text, ending, "", NONE), CLEAN


@function("open", Does.DEFERS)
def _open(
    site: Site,
    file: Value,
    mode: Value = ("r", CLEAN),
    *,
    encoding: Value = NONE,
    errors: Value = NONE,
    newline: Value = NONE,
) -> Value:
    letter, text = site.plain(mode)[0], _EMPTY
    opened_by = site.vm.local
    if letter in "ra":
        text = _read_file(site, file) if letter == "r" else _existing(site, file)
    ending = site.plain(newline)
    stream = _new_stream(site, site.plain(text), ending if letter == "r" else ending or "", letter, file)
    stream.opened_by = opened_by
    stream.buffer.seek(0, io.SEEK_SET if letter == "r" else io.SEEK_END)
    return stream, CLEAN


def _read_file(site: Site, path: Value) -> Value:
    return site.evaluate(call_host, site.vm.host["read_file"], (path,), {})


def _existing(site: Site, path: Value) -> Value:
    try:
        return _read_file(site, path)
    except PlanError as failure:
        if not isinstance(failure.error, FileNotFoundError):
            raise
        return "", failure.label


def enter(site: Site, file: Value) -> None:
    """Begin a `with` block. Its file must be new, or data could pick which of several gets closed."""
    stream = site.look(file)
    if not isinstance(stream, Stream):
        raise TypeError(f"'{type_name(stream)}' object does not support the context manager protocol")
    if stream.site is not site or stream.entered:
        raise TypeError("`with` works only on the built-in open(...) or io.StringIO(...)")
    stream.entered = True


def close(site: Site, file: Value) -> Value:
    """End a `with` block: write the file, if it was opened for that."""
    stream: Stream = file[0]
    stream.closed = True
    if stream.mode in ("w", "x", "a"):
        site.vm.depend(stream.opened_by.selected)
        content = stream.buffer.getvalue(), join(stream.shape(), file[1]).computed
        overwrite = {"overwrite": (stream.mode != "x", CLEAN)}
        call_host(site, site.vm.host["write_file"], (stream.path, content), overwrite)
    return NONE


def read(site: Site, file: Value, size: Value = NONE, /) -> Value:
    """Read the rest of a file."""
    most = site.plain(size)
    return site.computed(_use(site, file, "r").read(most))


def write(site: Site, file: Value, text: Any) -> Value:
    """Write text that has been looked at."""
    buffer = _use(site, file, "w")
    site.vm.reserve(4 * len(text) if isinstance(text, str) else 0)
    return site.computed(buffer.write(text))


method(Stream, "read")(read)


@method(Stream, "readline")
def _readline(site: Site, self: Value, /) -> Value:
    return site.computed(_use(site, self, "r").readline())


@method(Stream, "readlines")
def _readlines(site: Site, self: Value, /) -> Value:
    _use(site, self, "r")
    return site.new_list(site.items(self))


@method(Stream, "write")
def _write(site: Site, self: Value, text: Value, /) -> Value:
    return write(site, self, site.plain(text))


@method(Stream, "writelines")
def _writelines(site: Site, self: Value, lines: Value, /) -> Value:
    write(site, self, "".join(site.plain_each(site.items(lines))))
    return NONE


@method(Stream, "getvalue")
def _getvalue(site: Site, self: Value, /) -> Value:
    return site.computed(_use(site, self).getvalue())


@method(Stream, "seek")
def _seek(site: Site, self: Value, position: Value, /) -> Value:
    if site.plain(position) != 0:
        raise io.UnsupportedOperation("a plan can only seek(0)")
    return site.computed(_use(site, self).seek(0))


@method(Stream, "close")
def _close(site: Site, self: Value, /) -> Value:
    site.check_advance(self[0])
    self[0].label = join(self[0].label, site.vm.pc.computed)
    self[0].closed = True
    return NONE


@method(Stream, "flush")
def _flush(site: Site, self: Value, /) -> Value:
    _use(site, self)
    return NONE


def _plain_options(site: Site, options: dict[str, Value]) -> dict[str, Any]:
    return dict(zip(options, site.plain_each(options.values()), strict=True))


def _lines(site: Site, source: Value) -> Iterator[Any]:
    return _paid_for(site, site.plain_each(site.items(source)))


def _paid_for(site: Site, lines: list[Any]) -> Iterator[Any]:
    # One row can span any number of lines.
    for line in lines:
        site.vm.reserve(24 * len(line) if isinstance(line, str) else 0)
        yield line


@function("csv.reader", Does.DEFERS | Does.NESTS)
def _reader(site: Site, source: Value, /, dialect: Value = ("excel", CLEAN), **options: Value) -> Value:
    rows = csv.reader(_lines(site, source), site.plain(dialect), **_plain_options(site, options))
    return site.new_iterator("reader", map(site.computed, rows))


class DictReader(Iter):
    """A `csv.DictReader`."""

    __slots__ = ("fieldnames",)

    fieldnames: Any


properties(DictReader, "fieldnames")


@function("csv.DictReader", Does.DEFERS | Does.NESTS)
def _dict_reader(site: Site, f: Value, fieldnames: Value = NONE, **options: Value) -> Value:
    names = None if site.look(fieldnames) is None else site.plain_each(site.items(fieldnames))
    site.vm.expect_hashing(names or ())
    rows = csv.DictReader(_lines(site, f), names, **_plain_options(site, options))
    reader = site.new_iterator("DictReader", map(site.computed, rows), DictReader)
    reader[0].fieldnames = rows.fieldnames
    return reader


class Writer(Iter):
    """A `csv.writer` or `csv.DictWriter`. Like an iterator, it stands for work on another object."""

    __slots__ = ("file", "pending", "writer")

    file: Value
    pending: io.StringIO
    writer: Any


def _new_writer(site: Site, file: Value, make: Any, *arguments: Value, **options: Value) -> Value:
    pending = io.StringIO(newline="")
    writer = make(pending, *site.plain_each(arguments), **_plain_options(site, options))
    _use(site, file)
    result = site.new_iterator("writer", iter(()), Writer)
    result[0].file, result[0].pending, result[0].writer = file, pending, writer
    return result


@function("csv.writer", Does.DEFERS)
def _writer(site: Site, file: Value, /, *dialect: Value, **options: Value) -> Value:
    return _new_writer(site, file, csv.writer, *dialect, **options)


@function("csv.DictWriter", Does.DEFERS)
def _dict_writer(site: Site, f: Value, fieldnames: Value, **options: Value) -> Value:
    names = site.new_list(site.items(fieldnames))
    site.vm.expect_hashing(site.plain(names))
    return _new_writer(site, f, csv.DictWriter, names, **options)


def _emit(site: Site, self: Value, action: str, *rows: Value) -> Value:
    writer: Writer = self[0]
    site.vm.depend(writer.shape())
    flattener = Flattener(site)
    plain = flattener.each(
        [row if isinstance(site.look(row), Dict) else site.new_tuple(site.items(row)) for row in rows]
    )
    site.vm.depend(flattener.label.selected)
    names = getattr(writer.writer, "fieldnames", ())
    fillers = len(names) * (64 + len(str(getattr(writer.writer, "restval", "")))) + len(str(names))
    repeats = 1 + len(names) - len(set(names))
    site.vm.reserve(_BYTES_PER_WRITTEN_CHARACTER * (flattener.size * repeats + fillers))
    writer.pending.seek(0)
    writer.pending.truncate()
    getattr(writer.writer, action)(*plain)
    return write(site, writer.file, writer.pending.getvalue())


@method(Writer, "writerow")
def _writerow(site: Site, self: Value, row: Value, /) -> Value:
    return _emit(site, self, "writerow", row)


@method(Writer, "writeheader")
def _writeheader(site: Site, self: Value, /) -> Value:
    return _emit(site, self, "writeheader")


@method(Writer, "writerows")
def _writerows(site: Site, self: Value, rows: Value, /) -> Value:
    for row in site.iterate(rows):
        _emit(site, self, "writerow", row)
    _use(site, self[0].file)
    return NONE


members("csv").update(
    {
        name: getattr(csv, name)
        for name in ("Error", "QUOTE_ALL", "QUOTE_MINIMAL", "QUOTE_NONE", "QUOTE_NONNUMERIC")
    }
)
