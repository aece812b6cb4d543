"""Lists of globs with `!` exclusions: the form of every selector, and of `accepts`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from camel_deep.paths import fold_path, glob_matches

_WILDCARD = re.compile(r"[*?]|\[.*")


def is_glob(pattern: str) -> bool:
    """Say whether a pattern has a wildcard."""
    return _WILDCARD.search(pattern) is not None


@dataclass(frozen=True)
class Names:
    """Selects tools, agents, hosts or classes: those that match `include` and not `exclude`."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def has(self, name: str) -> bool:
        """Say whether `name` is selected."""
        return _any_matches(self.include, name) and not _any_matches(self.exclude, name)

    def has_all(self, names: frozenset[str]) -> bool:
        """Say whether every one of `names` is selected."""
        return self.is_everything or all(map(self.has, names))

    @cached_property
    def is_everything(self) -> bool:
        """Whether this is `*` with no exclusion."""
        return "*" in self.include and not self.exclude


EVERYTHING = Names(("*",))
NOTHING = Names()


def _any_matches(patterns: tuple[str, ...], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Paths:
    """Selects paths. One file can have several spellings, so there are two questions to ask."""

    include: tuple[str, ...]
    exclude: tuple[str, ...] = ()

    def surely_has(self, path: str) -> bool:
        """The test for granting: included as it is spelt, and excluded under no spelling."""
        return self._included.exactly(path) and not self._excluded.loosely(path)

    def may_have(self, path: str) -> bool:
        """The test for restricting: included under some spelling, and not excluded as it is spelt."""
        return self._included.loosely(path) and not self._excluded.exactly(path)

    def leads_in(self, folder: str) -> bool:
        """Say whether a pattern spells out `folder` on its way to what it includes."""
        start = folder.rstrip("/") + "/"
        spelt = not is_glob(folder) and any(pattern.startswith(start) for pattern in self.include)
        return spelt and not self._excluded.loosely(folder)

    @cached_property
    def _included(self) -> _Globs:
        return _Globs(self.include)

    @cached_property
    def _excluded(self) -> _Globs:
        return _Globs(self.exclude)


class _Globs:
    """Path globs, each beside a piece of text that any match contains, to skip most of them quickly."""

    def __init__(self, patterns: tuple[str, ...]) -> None:
        self._exact = [(_needed_text(pattern), pattern) for pattern in patterns]
        self._folded = [(_needed_text(pattern), pattern) for pattern in map(fold_path, patterns)]

    def exactly(self, path: str) -> bool:
        return _any_covers(self._exact, path)

    def loosely(self, path: str) -> bool:
        return bool(self._exact) and (self.exactly(path) or _any_covers(self._folded, fold_path(path)))


def _needed_text(pattern: str) -> str:
    return max((text for part in pattern.split("/") for text in _WILDCARD.split(part)), key=len)


def _any_covers(globs: list[tuple[str, str]], path: str) -> bool:
    return any(glob_matches(pattern, path) for text, pattern in globs if text in path)
