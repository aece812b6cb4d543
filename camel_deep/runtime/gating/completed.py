"""The writes that earlier attempts completed, so that a retry does not make them twice."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import cache, partial
from itertools import product
from typing import Any

from camel_deep.labels import CLEAN, Label, Part, Shaped, join, join_all
from camel_deep.policy import Policy, Request
from camel_deep.policy.sandbox import COMMAND_TOOLS
from camel_deep.policy.sources import fields_of
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.gating.reused import relabelled, with_items, without_lines
from camel_deep.runtime.gating.structure import same

_ADDS = ("add_todo", "remember")
_REMOVES_NOTHING = (*_ADDS, "update_todo", "complete_todo")


@dataclass(eq=False)
class _Write:
    request: Request
    given: Mapping[str, Part]
    """The arguments as the plan passed them, with no conditions in their labels."""
    result: Part | Shaped
    changes_files: bool
    sees: Callable[[str], bool]
    """Whether it is a command whose mounts hold a path."""
    exposed: bool
    is_spent: bool = False
    """Whether a call of this attempt has had its release."""


class CompletedWrites:
    """A write of a failed attempt stands in for every identical call in later attempts.

    It is never used up. If it were, a call in a secret branch could decide whether a later one runs.
    """

    def __init__(self, parent: CompletedWrites | None = None, exposed: bool = False) -> None:
        """A delegate's writes are its `parent`'s too. One that is `exposed` runs its commands again."""
        self._parent = parent
        self._exposed = exposed
        self._earlier: list[_Write] = []
        self._current: list[_Write] = []
        self.on_replay: Callable[[str, Label], None] | None = None
        """Is told the tool's name, and what decided that its call is not made again."""

    def begin_task(self) -> None:
        """Forget an earlier task's writes, so that an identical call is a new one."""
        self._earlier, self._current = [], []

    def begin_retry(self) -> None:
        """Make the writes of the attempt that has just failed available to later ones."""
        self._earlier += _not_undone(self._current)
        self._current = []
        for write in self._earlier:
            write.is_spent = False

    def forget(self) -> None:
        """Drop the writes of a plan that ended as it meant to, so that an identical call is a new one."""
        self._current = []

    def add(
        self,
        request: Request,
        given: Mapping[str, Part],
        result: Part | Shaped,
        changes_files: bool,
        sees: Callable[[str], bool],
    ) -> None:
        """Note a write that has just run."""
        self._add(_Write(request, given, _copy(result), changes_files, sees, self._exposed))

    def _add(self, made: _Write) -> None:
        request = made.request
        if made.changes_files:
            # After this change to a file, repeating an older one is no longer doing it twice. That shows
            # only in the file, whose label covers what decided this change. The same goes for a command
            # that sees the file, since that label flows into it.
            self._earlier = [
                write
                for write in self._earlier
                if not _may_undo(request, write) and not any(map(write.sees, request.paths))
            ]
        self._current.append(made)
        if self._parent is not None:
            self._parent._add(made)

    def _standing_in(self) -> Iterator[_Write]:
        yield from self._earlier
        if self._parent is not None:
            yield from self._parent._standing_in()

    def holds(self, request: Request) -> bool:
        """Say whether any agent has made an identical write."""
        return any(_is_identical(write, request) for write in self._standing_in())

    def take(
        self,
        policy: Policy,
        request: Request,
        stores: bool,
        could_run: Callable[[], bool],
        is_free: Callable[[], bool],
    ) -> tuple[Part | Shaped | None, Label]:
        """Return the result of an identical write, if there is one, and what the search depended on.

        Comparing two calls' arguments reads them. If none matches, the call runs because of what they
        were, so the caller must add that label to its conditions. Another agent's write counts only if
        this call `could_run`, or an agent would get results that its rules deny it. A call `is_free` if
        it would need no approval and use nothing up, and it `stores` if it may write to its paths.
        """
        if self._exposed and request.tool.name in COMMAND_TOOLS:
            return None, CLEAN
        own, compared = label_of(request), CLEAN
        may_decide = cache(partial(_may_decide, policy, request, stores))
        for write in self._standing_in():
            earlier = write.request
            if earlier.tool.name != request.tool.name:
                continue
            is_foreign = (earlier.agent, write.exposed) != (request.agent, self._exposed)
            # Where a hidden branch was not taken, the task would run with no label to show for it.
            conditions = join(request.conditions, compared.selected)
            is_hidden = _is_task(request) and not conditions.covers(earlier.conditions)
            if (is_foreign or is_hidden) and not could_run():
                continue
            if _is_identical(write, request):
                compared = join(compared, label_of(earlier)).selected
                label = join(compared, own)
                if self.on_replay is not None:
                    self.on_replay(request.tool.name, label)
                releases = policy._release_of(request.tool.name) and (is_free() or self._spend(request))
                result = _copy(write.result)
                if write.exposed and not self._exposed:
                    result = without_lines(result)
                return relabelled(policy, earlier, request, result, label, bool(releases)), compared
            # One difference that may decide this call settles it, whatever the other arguments were.
            if not any(may_decide(label.selected) for label in _differences(write, request)):
                compared = join_all([compared, label_of(earlier), CLEAN if may_decide(own.selected) else own])
        return None, compared.selected

    def _spend(self, request: Request) -> bool:
        """Use one earlier release up for this attempt, or those of "0" and "1" could spell any secret."""
        for write in self._standing_in():
            if not write.is_spent and _is_identical(write, request):
                write.is_spent = True
                return True
        return False


def _is_task(request: Request) -> bool:
    return request.tool.name == "task"


def _may_decide(policy: Policy, request: Request, stores: bool, label: Label) -> bool:
    """Say whether data with this label may decide that a call runs, without being among its conditions.

    A tool gets its arguments anyway. But a sub-agent's calls carry only the task's conditions, and what
    follows from a write to a file has only the path's label.
    """
    if _is_task(request):
        return request.conditions.covers(label)
    if not label_of(request).covers(label):
        return False
    if not stores or request.conditions.covers(label):
        return True
    from camel_deep.tools.files.guard import tools_seeing_names

    seen = product(tools_seeing_names(policy), request.paths)
    return all(Label.of(policy._origin(tool, None, None, path)).covers(label) for tool, path in seen)


def _may_undo(change: Request, write: _Write) -> bool:
    stays = write.request.tool.name in _ADDS and change.tool.name in _REMOVES_NOTHING
    return write.changes_files and write.request.paths == change.paths and not stays


def _not_undone(writes: list[_Write]) -> list[_Write]:
    """Leave out each `write_file` that the same attempt deleted or replaced, if it can be made again."""
    kept: list[_Write] = []
    last: dict[tuple[str, ...], str] = {}
    replaced: set[tuple[str, ...]] = set()
    for write in reversed(writes):
        tool, paths = write.request.tool.name, write.request.paths
        undone = False
        if write.changes_files:
            is_gone = last.setdefault(paths, tool) == "delete_file"
            if tool == "write_file":
                undone = is_gone or (paths in replaced and write.request.arguments["overwrite"].value)
                replaced.add(paths)
        if not undone:
            kept.append(write)
    return kept[::-1]


def _is_identical(earlier: _Write, later: Request) -> bool:
    return earlier.request.tool.name == later.tool.name and not _differences(earlier, later)


def _differences(earlier: _Write, later: Request) -> list[Label]:
    """Return, for each argument that differs, the label of what was compared."""
    made, absent = earlier.request.arguments, Part(None, CLEAN)
    return [
        join(earlier.given.get(name, absent).label, later.arguments.get(name, absent).label)
        for name, part in made.items()
        if name not in later.arguments or not same(part.value, later.arguments[name].value)
    ] + [CLEAN for name in later.arguments if name not in made]


def _copy(result: Part | Shaped) -> Part | Shaped:
    """Copy a result, which may alias the host's live state."""
    if isinstance(result, Shaped):
        return with_items(result, _copy)
    with suppress(Exception):
        return Part(deepcopy(result.value, _times_in(result.value)), result.label)
    return result


def _times_in(value: Any) -> dict[int, Any]:
    """`from` knows a value by its identity, and `deepcopy` keeps that of every other immutable leaf."""
    waiting, seen = [value], {}
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            waiting += item
        else:
            waiting += (fields_of(item) or {}).values()
    return {key: item for key, item in seen.items() if isinstance(item, date | time | timedelta)}
