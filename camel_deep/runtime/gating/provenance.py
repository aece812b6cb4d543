"""The label of a whole call, and a label in words."""

from __future__ import annotations

from camel_deep.labels import Label, Origin, join, join_all, origin_words
from camel_deep.policy import Request
from camel_deep.runtime.gating.structure import marks_in
from camel_deep.text import printable


def label_of(request: Request) -> Label:
    """Return the join of a call's conditions and all its arguments."""
    label = request.conditions
    for part in request.arguments.values():
        label = join(label, part.label)
    return label


def marked_on(error: Exception, tool: str, line: int, call: int) -> Label:
    """Return what the host added to an error with `Labeled`."""
    return join_all(
        Label.of(Origin(tool, line, call, None, False, mark.classes, mark.readers))
        for mark in marks_in((error,))
    )


def in_words(label: Label) -> str:
    """Describe a label on one line, for a person. It names places, so no planner may read it."""
    marks = ", ".join([str(label.trust), *sorted(label.classes)])
    origins = ", ".join(dict.fromkeys(map(origin_words, label.origins)))
    return printable(
        f"{marks}; from {origins}{' and more' if label.more_origins else ''}", keep_newlines=False
    )
