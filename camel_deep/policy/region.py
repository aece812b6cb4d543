"""The set of paths that a listing could return, and how a policy's glob relates to it.

Both questions err one way: `may_meet` says yes and `lies_within` says no when unsure.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from camel_deep.paths import glob_matches

MOST_GLOB_LENGTH = 4_096
_WILD = re.compile(r"[*?\[]")
_WILD_END = re.compile(r"[*?\]]")


class _Step(NamedTuple):
    """One part of a glob, or with `exact` a name in which no character is special."""

    text: str
    exact: bool

    @staticmethod
    def of(part: str) -> _Step:
        return _Step(part, not _WILD.search(part))

    @property
    def start(self) -> str:
        return self.text if self.exact else _WILD.split(self.text)[0]

    @property
    def end(self) -> str:
        return self.text if self.exact else _WILD_END.split(self.text)[-1]

    def matches(self, name: str) -> bool:
        return self.text == name if self.exact else glob_matches(self.text, name)


_DEEP = _Step("**", False)
_ANY = _Step("*", False)


@dataclass(frozen=True)
class Region:
    """The paths inside `folder` that `steps` match."""

    folder: str
    steps: tuple[_Step, ...]

    @staticmethod
    def of(folder: str, pattern: str) -> Region:
        """Read a glob that is relative to `folder`, or else absolute and inside it."""
        if not pattern or len(pattern) > MOST_GLOB_LENGTH or "\0" in pattern:
            raise ValueError(f"a glob has 1 to {MOST_GLOB_LENGTH} characters and no NUL, such as **/*.txt")
        parts = [part for part in names(pattern) if part != "."]
        if ".." in parts:
            raise ValueError("a glob cannot contain ..: write it from /, such as /notes/*.txt")
        if pattern.startswith("/"):
            inside = below("/" + "/".join(parts), folder)
            if inside is None:
                raise ValueError("a glob that starts with / must start with path: drop the / or the path")
            parts = names(inside)
        if parts[-1:] == ["**"]:
            parts.append("*")
        return Region(folder, tuple(map(_Step.of, parts)))

    @staticmethod
    def only(path: str) -> Region:
        """Return the region that is one path."""
        return Region(path, ())

    @staticmethod
    def tree(path: str) -> Region:
        """Return the region that is a path and all inside it."""
        return Region(path, (_DEEP,))

    def holds(self, path: str) -> bool:
        """Say whether `path` is in this region."""
        inside = below(path, self.folder)
        return inside is not None and len(self.steps) in reduce(self.after, names(inside), self.start())

    def narrowed(self) -> Region:
        """Return the same paths, from the deepest folder that the glob names outright."""
        folder, steps = self.folder, self.steps
        while len(steps) > 1 and steps[0].exact:
            folder, steps = child(folder, steps[0].text), steps[1:]
        return Region(folder, steps)

    def start(self) -> frozenset[int]:
        """Return the steps that could take the first name inside `folder`."""
        return self._skipping({0})

    def after(self, at: frozenset[int], name: str) -> frozenset[int]:
        """Return the steps that could take the name after `name`. `len(steps)` means a whole match."""
        live = [(index, self.steps[index]) for index in at if index < len(self.steps)]
        return self._skipping({i if s == _DEEP else i + 1 for i, s in live if s == _DEEP or s.matches(name)})

    def _skipping(self, at: set[int]) -> frozenset[int]:
        for index, step in enumerate(self.steps):
            if step == _DEEP and index in at:
                at.add(index + 1)
        return frozenset(at)

    def may_meet(self, pattern: str) -> bool:
        """Say whether some path might be both in this region and matched by `pattern`."""
        return _align(_steps(pattern), self._whole(), _may_share, both_stretch=True)

    def lies_within(self, pattern: str) -> bool:
        """Say whether `pattern` is sure to match every path in this region."""
        return _align(_steps(pattern), self._whole(), _includes, both_stretch=False)

    def _whole(self) -> list[_Step]:
        return [*(_Step(name, True) for name in names(self.folder)), *self.steps]


def glob_within(inner: str, outer: str) -> bool:
    """Say whether `outer` is sure to match every path that `inner` does."""
    return _align(_steps(outer), _steps(inner), _includes, both_stretch=False)


def _steps(pattern: str) -> list[_Step]:
    return [_Step.of(part) for part in names(pattern)]


def _align(
    outer: Sequence[_Step], inner: Sequence[_Step], fits: Callable[[_Step, _Step], bool], both_stretch: bool
) -> bool:
    """Search for a way to pair off two globs' steps, where `**` takes any number of the other's."""
    seen, waiting = set[tuple[int, int]](), [(0, 0)]
    while waiting:
        if (state := waiting.pop()) in seen:
            continue
        seen.add(state)
        i, j = state
        a, b = outer[i] if i < len(outer) else None, inner[j] if j < len(inner) else None
        if a is None and b is None:
            return True
        if a == _DEEP or (both_stretch and b == _DEEP):
            waiting += [(i + 1, j)] if a else []
            waiting += [(i, j + 1)] if b else []
        elif a and b and b != _DEEP and fits(a, b):
            waiting.append((i + 1, j + 1))
    return False


def _may_share(a: _Step, b: _Step) -> bool:
    if a.exact or b.exact:
        return b.matches(a.text) if a.exact else a.matches(b.text)
    starts = a.start.startswith(b.start) or b.start.startswith(a.start)
    return starts and (a.end.endswith(b.end) or b.end.endswith(a.end))


def _includes(a: _Step, b: _Step) -> bool:
    if b.exact:
        return a.matches(b.text)
    if a in (b, _ANY):
        return True
    return a.text == f"{a.start}*{a.end}" and b.start.startswith(a.start) and b.end.endswith(a.end)


def child(folder: str, name: str) -> str:
    """Return the path of `name`, which may have several parts or none, inside `folder`."""
    return f"{folder.rstrip('/')}/{name}" if name else folder


def names(path: str) -> list[str]:
    """Return the parts of a path or a glob."""
    return [name for name in path.split("/") if name]


def below(path: str, folder: str) -> str | None:
    """Return `path` as seen with `folder` for its root, or None if it lies outside."""
    if folder == "/":
        return path
    if path == folder or path.startswith(folder + "/"):
        return path[len(folder) :] or "/"
    return None
