"""The seven file tools. A planner reads their docstrings, so each is one short line."""

from __future__ import annotations

import errno
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from camel_deep.labels import Label, Part, Shaped, join, join_all
from camel_deep.policy import REQUIRED, Effect, ToolFacts
from camel_deep.policy.region import Region
from camel_deep.tools.base import Tool, ToolRun
from camel_deep.tools.files import content, encoding
from camel_deep.tools.files.backend import Backend, Kind, WorkspaceError, failure
from camel_deep.tools.files.call import Call, Found
from camel_deep.tools.files.guard import Guard
from camel_deep.tools.files.pattern import LinePattern
from camel_deep.tools.files.sources import widen

_ENTRY_BYTES = 600
"""About what one entry of a result costs beyond its text, with its label."""


@dataclass(frozen=True)
class GrepMatch:
    """One matching line. `line` counts from 1."""

    path: str
    line: int
    text: str


def ls(call: Call, path: str = "/") -> Shaped:
    """Full paths of the files and folders directly in a folder."""
    return _paths(call, _listing(call, Region.of(path, "*")))


def glob(call: Call, pattern: str, path: str = "/") -> Shaped:
    """Full paths of the files that match a pattern such as "*.txt", or "**/*.txt" for subfolders too."""
    folders = pattern.endswith("/")
    found = _listing(call, Region.of(path, pattern))
    return _paths(call, (entry for entry in found if (entry.kind is Kind.FOLDER) == folders))


def grep(call: Call, pattern: str, path: str = "/", glob: str | None = None) -> Shaped:
    """Lines that match a regular expression in a file or folder, each with .path, .line and .text."""
    search = LinePattern(pattern, call.run.policy._limits.seconds)
    region = Region.of(path, "**" if glob is None else glob if "/" in glob else f"**/{glob}")
    _see_base(call, path)
    whole_folder = call.backend.kind(path) is Kind.FOLDER
    if whole_folder:
        files = _sorted(call, (entry for entry in _listing(call, region) if entry.kind is Kind.FILE))
    else:
        call.see(call.sources.of_path(path).computed)
        if call.hides(path):
            raise failure(errno.EACCES, "The policy keeps this file from being read")
        files = [Found(path, Kind.FILE, call.sources.of_path(path))]
    matches: list[Part] = []
    room = call.most_bytes
    for entry in files:
        try:
            found, room = _search(call, entry, search, room)
        except (encoding.NotTextError, FileNotFoundError):
            if not whole_folder:
                raise
        else:
            matches += found
    if not whole_folder and glob is not None and not Region.of("/", f"**/{glob}").holds(path):
        matches = []
    return Shaped(matches, call.seen.computed)


def read_file(call: Call, path: str, offset: int = 0, limit: int | None = None) -> Part:
    """The text of a file. offset skips that many lines, and limit is how many lines to read."""
    if offset < 0 or (limit is not None and limit < 0):
        raise ValueError("offset and limit count lines, so they cannot be negative")
    call.see(call.sources.of_path(path))
    with call.open(path) as (stream, _):
        text = content.read_page(stream, offset, limit, call.most_bytes)
    return Part(text, call.seen.computed if offset or limit is not None else call.seen)


def write_file(call: Call, path: str, content: str, overwrite: bool = False) -> Part:
    """Create a text file and its folders. Pass overwrite=True to replace a file that exists."""
    call.see(call.sources.of_path(path))
    if not encoding.is_encodable(content):
        raise ValueError("content holds a lone surrogate, which is not text")
    parts = call.run.parts
    label = join_all(
        [parts["content"].label, parts["path"].label.selected, parts["overwrite"].label.selected]
    )
    with call.backend.locked(path):
        data = _encode_for(call, path, content, label) if overwrite else content.encode()
        call.backend.write(path, data, label=label, name=parts["path"].label, overwrite=overwrite)
    return Part(None, call.seen)


def edit_file(call: Call, path: str, old_string: str, new_string: str, replace_all: bool = False) -> Part:
    """Replace old_string with new_string in a file. It must appear once, unless replace_all=True."""
    source = call.sources.of_path(path)
    call.see(source)
    with call.backend.locked(path), call.open(path) as (stream, stored):
        label = join(stored, call.inputs).computed
        try:
            data = content.edit(
                stream, old_string, new_string, replace_all=replace_all, most=call.most_bytes // 2
            )
            call.backend.write(path, data, label=label, name=call.run.parts["path"].label, overwrite=True)
        except Exception:
            # The file is unchanged because of the arguments, so it tells of them as an edit would.
            if not join(source, stored).covers(label):
                call.backend.tighten(path, label)
            raise
    return Part(None, call.seen.computed)


def delete_file(call: Call, path: str) -> Part:
    """Delete a file."""
    call.see(call.sources.of_path(path))
    with call.backend.locked(path):
        call.backend.delete(path)
    return Part(None, call.seen)


def _encode_for(call: Call, path: str, text: str, label: Label) -> bytes:
    """The old file's encoding and line ending are its data, so they stay only where its label does."""
    kept = join(label, call.sources.of_region_for("read_file", Region.only(path)))
    try:
        with call.backend.open(path) as old:
            return encoding.encode_like(text, old.stream) if kept.covers(old.label) else text.encode()
    except OSError:
        return text.encode()


def _see_base(call: Call, path: str) -> None:
    if path != "/":
        call.seen = widen(call.seen, call.sources.of_path(path).selected)


def _listing(call: Call, region: Region) -> Iterator[Found]:
    call.see(call.sources.of_region(region))
    _see_base(call, region.folder)
    if region.narrowed().folder != region.folder and call.backend.kind(region.folder) is not Kind.FOLDER:
        call.backend.entries(region.folder)  # Raises the error that says what is there instead.
    return call.list(region)


def _sorted(call: Call, entries: Iterable[Found]) -> list[Found]:
    found, room = [], call.most_bytes
    for entry in entries:
        call.seen = widen(call.seen, entry.label.computed)
        room -= _ENTRY_BYTES + sys.getsizeof(entry.path)
        if room < 0:
            raise content.too_large("The listing", call.most_bytes, "narrow the path or the glob")
        found.append(entry)
    return sorted(found, key=lambda entry: entry.path)


def _paths(call: Call, entries: Iterable[Found]) -> Shaped:
    found = [Part(entry.path, join(entry.label, call.inputs)) for entry in _sorted(call, entries)]
    return Shaped(found, call.seen)


def _search(call: Call, entry: Found, search: LinePattern, room: int) -> tuple[list[Part], int]:
    found, before = [], 0
    with call.open(entry.path) as (stream, stored):
        label = join_all([entry.label, stored, call.inputs]).computed
        for lines in content.line_batches(stream, call.most_bytes):
            for index in search.matching(lines):
                room -= _ENTRY_BYTES + sys.getsizeof(lines[index])
                if room < 0:
                    raise content.too_large("The matches", call.most_bytes, "narrow the pattern or the path")
                found.append(Part(GrepMatch(entry.path, before + index + 1, lines[index]), label))
            before += len(lines)
    return found, room


class _Spec(NamedTuple):
    function: Callable[..., Part | Shaped]
    effect: Effect
    returns: Any
    """The type of the result as a plan sees it."""


_SPECS = (
    _Spec(ls, "read", list[str]),
    _Spec(glob, "read", list[str]),
    _Spec(grep, "read", list[GrepMatch]),
    _Spec(read_file, "read", str),
    _Spec(write_file, "write", None),
    _Spec(edit_file, "write", None),
    _Spec(delete_file, "write", None),
)


def file_tools(backend: Backend, protected: Iterable[Path] = ()) -> list[Tool]:
    """Return the file tools for `backend`.

    No tool can change a host path in `protected`, and one that is not a file cannot be read either.
    The policy file and the backend's state directory are always protected.
    """
    if not isinstance(backend, Backend):
        raise WorkspaceError(
            f"backend must be a DiskBackend, MemoryBackend or CompositeBackend, not {type(backend).__name__}"
        )
    guard = Guard(backend, protected)
    return [_tool(spec, backend, guard) for spec in _SPECS]


def _tool(spec: _Spec, backend: Backend, guard: Guard) -> Tool:
    precheck = guard.check_write if spec.effect == "write" else guard.check_read

    def run(context: ToolRun) -> Part | Shaped:
        call = Call(backend, guard, context)
        try:
            # The files may have changed while a person was being asked.
            if refusal := precheck(context):
                call.see(refusal.decided)
                raise failure(errno.EACCES)
            call.enter()
            return spec.function(call, **context.arguments)
        except Exception as error:
            raise call.failed(error) from None

    parameters = list(inspect.signature(spec.function, eval_str=True).parameters.values())[1:]
    defaults = {p.name: REQUIRED if p.default is p.empty else p.default for p in parameters}
    name = spec.function.__name__
    return Tool(
        name=name,
        description=spec.function.__doc__ or "",
        signature=inspect.Signature(parameters, return_annotation=spec.returns),
        facts=ToolFacts(
            name, defaults, spec.effect, paths=("path",), lists=spec.function in (ls, glob, grep)
        ),
        run=run,
        labels_itself=True,
        precheck=precheck,
    )
