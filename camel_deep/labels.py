"""Labels: where a value came from, who may read it, and how far it can be trusted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

Readers = frozenset[str] | None
"""Who may read a value. None means anyone, and the empty set nobody."""

KEPT_ORIGINS = 8
"""Beyond this many, an origin is kept only if it explains something that no kept one does."""


class Trust(IntEnum):
    """What part untrusted data had in a value. Larger is worse."""

    TRUSTED = 0
    CHOSEN = 1
    UNTRUSTED = 2

    def __str__(self) -> str:
        return self.name.lower()


class Origin(NamedTuple):
    """One tool result, or part of one. `place` is data: never show it to a planner."""

    tool: str
    line: int | None = None
    call: int | None = None
    place: str | None = None
    trusted: bool = False
    classes: frozenset[str] = frozenset()
    readers: Readers = None


class Label:
    """An immutable label. Decisions use `trust`, `classes` and `readers`; `origins` only explains them.

    Labels come in families of three that differ in trust alone, so that `selected` and
    `computed` are attribute reads and most joins are identity checks.
    """

    __slots__ = (
        "_family",
        "_last_merge",
        "classes",
        "computed",
        "is_open",
        "more_origins",
        "origins",
        "readers",
        "selected",
        "trust",
    )

    trust: Trust
    classes: frozenset[str]
    readers: Readers
    origins: tuple[Origin, ...]
    more_origins: bool
    """Whether origins were left out to keep the label small."""
    is_open: bool
    """Whether it restricts nothing: it is trusted, has no class, and anyone may read it."""
    selected: Label
    """What this label adds to a value that it only helped to pick."""
    computed: Label
    """The label of a value computed from one with this label."""
    _family: tuple[Label, ...]
    _last_merge: tuple[object, tuple[Label, ...]]

    @staticmethod
    def of(origin: Origin) -> Label:
        """Return the label of data that has just arrived from `origin`."""
        family = _family(origin.classes, origin.readers, (origin,), False)
        return family[Trust.TRUSTED if origin.trusted else Trust.UNTRUSTED]

    @staticmethod
    def make(
        trust: Trust,
        classes: Iterable[str] = (),
        readers: Iterable[str] | None = None,
        origins: Iterable[Origin] = (),
        more_origins: bool = False,
    ) -> Label:
        """Build a label from its parts, for example from a stored one."""
        known = None if readers is None else frozenset(readers)
        return _family(frozenset(classes), known, tuple(origins), more_origins)[trust]

    @property
    def untrusted(self) -> Label:
        """This label with the lowest trust."""
        return self._family[Trust.UNTRUSTED]

    def covers(self, other: Label) -> bool:
        """Say whether data labelled `other` may be kept under this label with nothing lost."""
        return (
            self.trust >= other.trust
            and self.classes >= other.classes
            and _within(self.readers, other.readers)
        )

    def __repr__(self) -> str:
        readers = "anyone" if self.readers is None else sorted(self.readers)
        return f"Label({self.trust!s}, classes={sorted(self.classes)}, readers={readers})"


_LEVELS = tuple(Trust)
_NO_MERGE = (None, ())
_WHERE = Origin._fields.index("classes")
_NOBODY: frozenset[str] = frozenset()


def _family(
    classes: frozenset[str], readers: Readers, origins: tuple[Origin, ...], more: bool
) -> tuple[Label, ...]:
    family = trusted, chosen, untrusted = Label(), Label(), Label()
    for trust, label in zip(_LEVELS, family, strict=True):
        label.trust = trust
        label.classes = classes
        label.readers = readers
        label.origins = origins
        label.more_origins = more
        label.is_open = False
        label.selected = chosen
        label.computed = untrusted
        label._family = family
        label._last_merge = _NO_MERGE
    trusted.selected = trusted.computed = trusted
    trusted.is_open = not classes and readers is None
    return family


CLEAN = Label.make(Trust.TRUSTED)
"""The label of what a plan wrote itself."""


def join(a: Label, b: Label) -> Label:
    """Return the least label that covers both. It is `a` itself when `b` adds nothing."""
    if a is b or b is CLEAN:
        return a
    if a is CLEAN:
        return b
    if a._family is b._family:
        return a if a.trust >= b.trust else b
    other, family = a._last_merge
    if other is not b._family:
        family = _merge(a, b)
        a._last_merge = (b._family, family)
    return family[a.trust if a.trust >= b.trust else b.trust]


def join_all(labels: Iterable[Label]) -> Label:
    """Join any number of labels."""
    result = CLEAN
    for label in labels:
        if label is not result:
            result = join(result, label)
    return result


def _merge(a: Label, b: Label) -> tuple[Label, ...]:
    classes, readers = _union(a.classes, b.classes), _shared(a.readers, b.readers)
    origins, more = a.origins, a.more_origins or b.more_origins
    if a.more_origins and classes == a.classes and readers == a.readers and a.trust:
        return a._family
    if not more and len(origins) == len(b.origins) == 1 and origins[0][:_WHERE] == b.origins[0][:_WHERE]:
        # A record and the list that it came in: the stricter one explains both.
        for label in (a, b):
            only = label.origins[0]
            if (classes, readers) == (label.classes, label.readers) == (only.classes, only.readers):
                return label._family
    for origin in b.origins:
        if origin in origins:
            continue
        if len(origins) < KEPT_ORIGINS or _explains_more(origin, origins):
            origins += (origin,)
        else:
            more = True
    for label in (a, b):
        # What is kept includes all of a's origins, and all of b's unless some were left out.
        whole = len(origins) == len(label.origins) and (label is a or not more)
        if whole and more == label.more_origins and classes == label.classes and readers == label.readers:
            return label._family
    return _family(classes, readers, origins, more)


# These two reuse a set where they can, so that a label for each of many records holds no new ones.


@lru_cache(maxsize=4096)
def _union(classes: frozenset[str], others: frozenset[str]) -> frozenset[str]:
    return classes | others


def _shared(readers: Readers, others: Readers) -> Readers:
    if readers is None or others is None:
        return others if readers is None else readers
    return _intersection(readers, others) if readers and others else _NOBODY


@lru_cache(maxsize=4096)
def _intersection(readers: frozenset[str], other_readers: frozenset[str]) -> frozenset[str]:
    return readers & other_readers


def _explains_more(origin: Origin, kept: tuple[Origin, ...]) -> bool:
    classes, trusted, readers = origin.classes, origin.trusted, origin.readers
    for other in kept:
        classes -= other.classes
        trusted = trusted or not other.trusted
        if other.readers is not None:
            readers = None
    return bool(classes) or not trusted or readers is not None


def _within(readers: Readers, others: Readers) -> bool:
    return others is None or (readers is not None and readers <= others)


class Part(NamedTuple):
    """Plain Python data under one label, which holds for everything inside it."""

    value: Any
    label: Label


class Shaped(NamedTuple):
    """A list, tuple or dict whose elements are each a `Part` or a `Shaped`.

    `label` covers the length, order and keys. With `record`, `value` is a dict of the fields of
    that pydantic model or dataclass.
    """

    value: Any
    label: Label
    record: type | None = None


@dataclass(frozen=True, init=False)
class Labeled:
    """A value that host code marks as untrusted, with extra classes or fewer readers.

    A tool may return one, whole or inside its result. It can only tighten what the policy says.
    """

    value: Any
    classes: frozenset[str]
    readers: Readers

    def __init__(
        self, value: Any, *, classes: Iterable[str] = (), readers: Iterable[str] | None = None
    ) -> None:
        object.__setattr__(self, "value", value)
        object.__setattr__(self, "classes", _names("classes", classes))
        object.__setattr__(self, "readers", None if readers is None else _names("readers", readers))


def _names(argument: str, names: Iterable[str]) -> frozenset[str]:
    if isinstance(names, str):
        raise TypeError(f"{argument} takes a list of names, not one string: write {argument}=[{names!r}]")
    result = frozenset(names)
    if not all(isinstance(name, str) for name in result):
        raise TypeError(f"{argument} takes a list of strings")
    return result


def origin_words(origin: Origin) -> str:
    """For a person only, since the place is data."""
    place = "" if origin.place is None else f" {origin.place!r}"
    return f"{origin.tool}{place}{'' if origin.line is None else f' on line {origin.line}'}"


def label_as_json(label: Label) -> dict[str, Any]:
    """Leave out the origins, which name files and hosts."""
    readers = None if label.readers is None else sorted(label.readers)
    return {"trust": str(label.trust), "classes": sorted(label.classes), "readers": readers}
