"""The atoms that speak of one value: its kind, its size, and the patterns that it matches."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from typing import Literal

from camel_deep.paths import canonical_host, fold_path
from camel_deep.policy.approval import fold_name
from camel_deep.policy.conditions import MAIL_ADDRESS, as_number
from camel_deep.policy.patterns import Names, Paths, is_glob
from camel_deep.verify.automata import Pattern
from camel_deep.verify.formula import Formula, both, either, holds, no

View = Literal["text", "folded", "folded text", "host", "domain", "person"]
"""What patterns are matched against: the text itself, a path as a file system may read it (by its
names, or as text), the host of a URL, the domain of a mail address, or a person's name
as an exclusion reads it."""


_kept = lru_cache(maxsize=4096)


def seen(view: View, text: str) -> str | None:
    """Return a view of some text, or None if it has none."""
    if view == "host":
        try:
            return canonical_host(text)
        except ValueError:
            return None
    if view == "domain":
        address = MAIL_ADDRESS.fullmatch(text)
        return None if address is None else address[1].lower()
    if view == "person":
        return fold_name(text)
    return text if view == "text" else fold_path(text)


@dataclass(frozen=True)
class Matches:
    """It is text, and one of the patterns matches a view of it."""

    view: View
    patterns: tuple[Pattern, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.view, self.patterns))

    def holds(self, value: object) -> bool:
        text = seen(self.view, value) if isinstance(value, str) else None
        return text is not None and any(pattern.matches(text) for pattern in self.patterns)


@dataclass(frozen=True)
class Between:
    """It is a finite number, and within these bounds."""

    least: Decimal | None = None
    most: Decimal | None = None

    def holds(self, value: object) -> bool:
        number = as_number(value)
        if number is None:
            return False
        return (self.least is None or number >= self.least) and (self.most is None or number <= self.most)


@dataclass(frozen=True)
class Is:
    flag: bool

    def holds(self, value: object) -> bool:
        return value is self.flag


@dataclass(frozen=True)
class Short:
    """It is text or bytes, and no longer than this."""

    most: int | None = None
    folded: bool = False
    """It is a path, and is measured once folded."""

    def holds(self, value: object) -> bool:
        if self.folded and isinstance(value, str):
            value = fold_path(value)
        return isinstance(value, str | bytes) and (self.most is None or len(value) <= self.most)


Test = Matches | Between | Is | Short

ANY_TEXT = (Pattern("name", "*"),)
TEXT = Matches("text", ANY_TEXT)
ADDRESS = Matches("domain", ANY_TEXT)
NUMBER = Between()
FLAG = either(Is(True), Is(False))
SIZED = Short()


def passes(formula: Formula, value: object) -> bool:
    """Apply a formula over these atoms to a real value."""
    plain = value.value if isinstance(value, Enum) else value
    return holds(formula, lambda test: test.holds(plain))


def matching(view: View, style: Literal["exact", "prefix", "name", "path"], texts: Iterable[str]) -> Formula:
    patterns = tuple(Pattern(style, text) for text in sorted(set(texts)))
    return Matches(view, patterns) if patterns else False


def exactly(*texts: str) -> Formula:
    return matching("text", "exact", texts)


@_kept
def named(names: Names, view: View = "text") -> Formula:
    """`Names.has`."""
    return both(matching(view, "name", names.include), no(matching(view, "name", names.exclude)))


def _spelt(globs: tuple[str, ...]) -> Formula:
    return matching("text", "path", globs)


def _loosely(globs: tuple[str, ...]) -> Formula:
    return either(_spelt(globs), matching("folded", "path", map(fold_path, globs)))


@_kept
def surely_in(paths: Paths) -> Formula:
    """`Paths.surely_has`."""
    return both(_spelt(paths.include), no(_loosely(paths.exclude)))


@_kept
def maybe_in(paths: Paths) -> Formula:
    """`Paths.may_have`."""
    return both(_loosely(paths.include), no(_spelt(paths.exclude)))


@_kept
def leading_in(paths: Paths) -> Formula:
    """`Paths.leads_in`."""
    folders = (glob[:at] or "/" for glob in paths.include for at, char in enumerate(glob) if char == "/")
    return both(exactly(*(f for f in folders if not is_glob(f))), no(_loosely(paths.exclude)))
