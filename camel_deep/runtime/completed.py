"""The writes that earlier attempts completed, so that a retry does not make them twice."""

from __future__ import annotations

from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Part, Shaped, join
from camel_deep.policy import Request
from camel_deep.runtime.provenance import label_of


class _Write(NamedTuple):
    request: Request
    result: Part | Shaped


class CompletedWrites:
    """Each write stands in for one identical call in each later attempt.

    So a plan that sent a message twice, retried as one that sends it three times, sends it once more.
    """

    def __init__(self) -> None:
        self._all: list[_Write] = []
        self._unused: list[_Write] = []

    def begin_retry(self) -> None:
        """Make every write so far available to the next attempt."""
        self._unused = list(self._all)

    def forget(self) -> None:
        """Start afresh: a plan ended as it meant to, so a later identical call is a new one."""
        self._all, self._unused = [], []

    def add(self, request: Request, result: Part | Shaped, changes_files: bool) -> None:
        """Note a write that has just run."""
        if changes_files and self._unused:
            # After this change to a file, repeating an older one is no longer doing it twice.
            stale = {id(write) for write in self._unused if set(write.request.paths) & set(request.paths)}
            self._all = [write for write in self._all if id(write) not in stale]
            self._unused = [write for write in self._unused if id(write) not in stale]
        self._all.append(_Write(request, _copy(result, CLEAN)))

    def take(self, request: Request) -> tuple[Part | Shaped | None, Label]:
        """Return the result of an identical write, if one is left, and what the search depended on.

        Comparing with an earlier call's arguments reads them. If none matches, the call runs because
        of what they were, so the caller must add that label to its conditions.
        """
        own, compared = label_of(request), CLEAN
        for index, write in enumerate(self._unused):
            earlier = write.request
            if earlier.tool.name != request.tool.name:
                continue
            differing = _differences(earlier, request)
            if not differing and earlier.arguments.keys() == request.arguments.keys():
                del self._unused[index]
                compared = join(compared, label_of(earlier)).selected
                return _copy(write.result, join(compared, own).computed), compared
            # One difference that this call may know of settles it, whatever the other arguments were.
            if not any(own.covers(label.selected) for label in differing):
                compared = join(compared, label_of(earlier))
        return None, compared.selected


def _differences(earlier: Request, later: Request) -> list[Label]:
    return [
        part.label
        for name, part in earlier.arguments.items()
        if name not in later.arguments or not _same(part.value, later.arguments[name].value)
    ]


def _same(a: Any, b: Any) -> bool:
    # Each attempt defines its classes anew, and NaN equals nothing, so equal text counts too.
    return (a == b and isinstance(a, bool) == isinstance(b, bool)) or repr(a) == repr(b)


def _copy(result: Part | Shaped, extra: Label) -> Part | Shaped:
    """Copy a result, which may alias the host's live state, with `extra` on every part of it."""
    label = join(result.label, extra)
    if isinstance(result, Part):
        with suppress(Exception):
            return Part(deepcopy(result.value), label)
        return Part(result.value, label)
    if isinstance(result.value, dict):
        return Shaped({key: _copy(item, extra) for key, item in result.value.items()}, label, result.record)
    items = [_copy(item, extra) for item in result.value]
    return Shaped(tuple(items) if isinstance(result.value, tuple) else items, label, result.record)
