"""`edit_lines`: several edits by line number, all or none."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from camel_deep.tools.files import encoding
from camel_deep.tools.files.content import EditError
from camel_deep.tools.files.rewriting import FileTool

_ENDING = re.compile(r"\r\n?|\n")
_KEYS = {
    "insert": ("line", "text"),
    "append": ("text",),
    "replace": ("line", "text", "end"),
    "delete": ("line", "end"),
}


class _Edit(NamedTuple):
    """Puts `text` in place of the lines from `start` up to `stop`, counted from 0."""

    start: int
    stop: int
    number: int
    text: str


def edit_lines(old: bytes, path: str, edits: list[dict[str, Any]]) -> tuple[bytes, None]:
    """Make all of the edits or none. Lines count from 1, in the file as it was. Each edit is one of:
    {"op": "insert", "line": 3, "text": "goes before line 3"}, {"op": "append", "text": "last line"},
    {"op": "replace", "line": 2, "end": 4, "text": "new"}, {"op": "delete", "line": 2, "end": 4}.
    end is optional and included."""
    stream = io.BytesIO(old)
    style = encoding.sniff(stream)
    exact = "".join(encoding.exact_pieces(stream, style))
    unended = exact[-1:] not in ("", "\r", "\n")
    exact += _last_ending(exact) if unended else ""
    count = exact.count("\n") + exact.count("\r") - exact.count("\r\n")
    checked = sorted(_checked(edit, number, count) for number, edit in enumerate(edits, 1))
    for first, second in pairwise(checked):
        if second.start < first.stop:
            a, b = sorted((first.number, second.number))
            raise EditError(f"edits {a} and {b} overlap: merge them, as lines count in the file as it was")
    edited, expected = _spliced(exact, checked), _spliced(encoding.as_read(exact), checked)
    # Two kinds of ending can meet and read as one, which the check below finds.
    if unended and not expected.endswith("\n\n") and expected != "\n":
        edited, expected = edited.removesuffix(_last_ending(edited)), expected.removesuffix("\n")
    try:
        data = style.encode(edited)
    except UnicodeEncodeError:
        raise EditError(
            f"a text has a character that the file's encoding, {style.encoding}, lacks: "
            "write_file with overwrite=True saves the whole text as UTF-8"
        ) from None
    if not encoding.reads_as(data, expected):
        raise EditError("the edited file would not be read back as the same text: use write_file")
    return data, None


def _checked(edit: dict[str, Any], number: int, count: int) -> _Edit:
    def wrong(problem: str) -> EditError:
        return EditError(f"edit {number}: {problem}")

    op = edit.get("op")
    if not isinstance(op, str) or op not in _KEYS:
        raise wrong('"op" must be "insert", "append", "replace" or "delete"')
    keys, given = _KEYS[op], edit.keys() - {"op"}
    if not set(keys) - {"end"} <= given <= set(keys):
        names = (f'optionally "{key}"' if key == "end" else f'"{key}"' for key in keys)
        raise wrong(f"{op} takes {' and '.join(names)}, and nothing else")
    text = edit.get("text", "")
    if not isinstance(text, str) or not encoding.is_encodable(text):
        raise wrong('"text" must be a string, with no lone surrogate')
    text = "" if op == "delete" else encoding.plain_endings(text).removesuffix("\n") + "\n"
    line = edit.get("line", count + 1)
    end = edit.get("end", line)
    if type(line) is not int or type(end) is not int:
        raise wrong('"line" and "end" must be whole numbers')
    adds = op in ("insert", "append")
    if line < 1 or end > count + adds:
        raise wrong(f"lines count from 1, and the file has {count}")
    if end < line:
        raise wrong('"end" comes before "line"')
    return _Edit(line - 1, line - 1 if adds else end, number, text)


def _spliced(text: str, edits: list[_Edit]) -> str:
    """`text` ends its last line. New lines end like the line at which they are put."""
    starts = _starts(text, (line for edit in edits for line in (edit.start, edit.stop)))
    pieces, copied, last = [], 0, _last_ending(text)
    for edit in edits:
        ending = encoding.next_ending(text, starts[edit.start])
        pieces += [text[copied : starts[edit.start]], edit.text.replace("\n", ending[0] if ending else last)]
        copied = starts[edit.stop]
    return "".join([*pieces, text[copied:]])


def _starts(text: str, lines: Iterable[int]) -> dict[int, int]:
    wanted = set(lines)
    found = {line: end.end() for line, end in enumerate(_ENDING.finditer(text), 1) if line in wanted}
    return {0: 0, **found}


def _last_ending(text: str) -> str:
    last = max(text.rfind("\n"), text.rfind("\r"))
    return "\n" if last < 0 else "\r\n" if text.endswith("\r\n", 0, last + 1) else text[last]


EDIT_LINES = FileTool(edit_lines)
