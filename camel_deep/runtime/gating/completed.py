"""The writes that earlier attempts completed, so that a retry does not make them twice."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from datetime import date, time, timedelta
from typing import Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Part, Shaped, Trust, join
from camel_deep.policy import Policy, Request
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.release import released
from camel_deep.policy.sandbox import COMMAND_TOOLS
from camel_deep.policy.sources import fields_of
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.gating.structure import same

_ADDS = ("add_todo", "remember")
_REMOVES_NOTHING = (*_ADDS, "update_todo", "complete_todo")


class _Write(NamedTuple):
    request: Request
    given: Mapping[str, Part]
    """The arguments as the plan passed them, with no conditions in their labels."""
    result: Part | Shaped
    changes_files: bool
    sees: Callable[[str], bool]
    """Whether it is a command whose mounts hold a path."""
    exposed: bool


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
        self._add(_Write(request, given, _copy(result, CLEAN), changes_files, sees, self._exposed))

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
        self, policy: Policy, request: Request, could_run: Callable[[], bool]
    ) -> tuple[Part | Shaped | None, Label]:
        """Return the result of an identical write, if there is one, and what the search depended on.

        Comparing with an earlier call's arguments reads them. If none matches, the call runs because
        of what they were, so the caller must add that label to its conditions. Another agent's write
        counts only if this call `could_run`, or an agent would get results that its rules deny it.
        """
        if self._exposed and request.tool.name in COMMAND_TOOLS:
            return None, CLEAN
        own, compared = label_of(request), CLEAN
        for write in self._standing_in():
            earlier = write.request
            if earlier.tool.name != request.tool.name:
                continue
            if (earlier.agent, write.exposed) != (request.agent, self._exposed) and not could_run():
                continue
            if _is_identical(write, request):
                compared = join(compared, label_of(earlier)).selected
                if self.on_replay is not None:
                    self.on_replay(request.tool.name, join(compared, own))
                passed_on = _passed_on(policy, request, join(compared, own))
                return _copy(write.result, join(passed_on, _unreleased(policy, earlier, request))), compared
            # One difference that this call may know of settles it, whatever the other arguments were.
            if not any(own.covers(label.selected) for label in _differences(write, request)):
                compared = join(compared, label_of(earlier))
        return None, compared.selected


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


def _passed_on(policy: Policy, request: Request, label: Label) -> Label:
    """Return what a result keeps of `label` from its call. A `lookup` and a release hold as when it ran."""
    tool = request.tool.name
    if is_built_in(tool):
        return label.computed
    given = request._replace(arguments={name: Part(v, label) for name, (v, _) in request.arguments.items()})
    selects = policy._label_result(given, None, None, None).label.trust is not Trust.UNTRUSTED
    label = label.selected if selects else label.computed
    release = policy._release_of(tool)
    return label if release is None else released(label, release)


def _unreleased(policy: Policy, earlier: Request, later: Request) -> Label:
    """Return what a call holds that its rule did not admit, at the same place, when the release ran.

    Otherwise a plan could release its guesses, and in a retry have a secret pick the right one.
    """
    if (release := policy._release_of(later.tool.name)) is None:
        return CLEAN
    places = [(earlier.arguments[name].label, part.label) for name, part in later.arguments.items()]
    kept = CLEAN
    for then, now in [*places, (earlier.conditions, later.conditions)]:
        if join(then, now).readers == then.readers:
            now = released(now, replace(release, removes=release.removes & then.classes))
        kept = join(kept, now.selected)
    return kept


def _is_identical(earlier: _Write, later: Request) -> bool:
    made = earlier.request
    alike = made.tool.name == later.tool.name and made.arguments.keys() == later.arguments.keys()
    return alike and not _differences(earlier, later)


def _differences(earlier: _Write, later: Request) -> list[Label]:
    return [
        earlier.given[name].label if name in earlier.given else CLEAN
        for name, part in earlier.request.arguments.items()
        if name not in later.arguments or not same(part.value, later.arguments[name].value)
    ]


def _copy(result: Part | Shaped, extra: Label) -> Part | Shaped:
    """Copy a result, which may alias the host's live state, with `extra` on every part of it."""
    label = join(result.label, extra)
    if isinstance(result, Part):
        with suppress(Exception):
            return Part(deepcopy(result.value, _times_in(result.value)), label)
        return Part(result.value, label)
    if isinstance(result.value, dict):
        return Shaped({key: _copy(item, extra) for key, item in result.value.items()}, label, result.record)
    items = [_copy(item, extra) for item in result.value]
    return Shaped(tuple(items) if isinstance(result.value, tuple) else items, label, result.record)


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
