"""Threads and variables as lines of text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from camel_deep.runtime.gating.provenance import in_words
from camel_deep.text import counted, printable

if TYPE_CHECKING:
    from camel_deep.runtime.threads.store import ThreadInfo
    from camel_deep.runtime.threads.variables import Variable

_LONGEST_TITLE = 40


def lines_of(threads: list[ThreadInfo]) -> str:
    return "\n".join(
        f"{each.id}  {each.updated.astimezone():%Y-%m-%d %H:%M}  {counted(each.turns, 'turn'):>9}  "
        + _title(each.title)
        for each in threads
    )


def _title(task: str) -> str:
    words = " ".join(task.split())
    return printable(words if len(words) <= _LONGEST_TITLE else words[: _LONGEST_TITLE - 3] + "...")


def variable_line(variable: Variable) -> str:
    name, label = variable.name, variable.label
    if label is None:
        return f"{name}: {variable.note}"
    if variable.type is None:
        return f"{name} has no value: {variable.note}"
    words = in_words(label) if label.origins else ", ".join([str(label.trust), *sorted(label.classes)])
    readers = "" if label.readers is None else f"; readers: {', '.join(sorted(label.readers)) or 'nobody'}"
    return printable(f"{name}: {variable.type} ({words}{readers})", keep_newlines=False)
