"""Turns a plan's values into plain Python, for Python's own functions and for the host.

Only copies leave, and nothing in them can run plan code. A shared part is copied each time it
occurs, so the cost of whatever then prints or compares the copy has been paid, within the limits.
"""

from __future__ import annotations

import copy
import dataclasses
import datetime
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from camel_deep.labels import CLEAN, Label, join, join_all
from camel_deep.plan.heap import DefaultDict, Deque, Dict, Keyed, List, Record, Set, Value
from camel_deep.plan.typeforms import is_type, mentions
from camel_deep.plan.values import Bound, Builtin, Function, Inert, Iter, Module, Row, View

if TYPE_CHECKING:
    from camel_deep.plan.site import Site

DATES = (datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone)
SMALL = frozenset({type(None), bool, float, complex, *DATES})
SCALARS = SMALL | {int, str, bytes, Decimal, range}
WORD = 1 << 64
_LOWEST = -WORD

_BYTES_PER_ELEMENT = 48
_BYTES_PER_CONTAINER = 256
_LONG_NUMBER_BITS = 1024
_BYTES_PER_WIDE_CHARACTER = 10
"""Enough for its escape in a `repr`."""


class _InOrder:
    """Makes a set iterate and print in insertion order, so that runs can be replayed."""

    order: tuple[Any, ...]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)

    def __repr__(self) -> str:
        inside = "{" + ", ".join(map(repr, self.order)) + "}" if self.order else ""
        return inside if inside and isinstance(self, set) else f"{type(self).__name__}({inside})"


_ORDERED: dict[type, Any] = {kind: type(kind.__name__, (_InOrder, kind), {}) for kind in (set, frozenset)}


class ShownRecord:
    """A record as Python's functions see it. None of its class's code can run."""

    __slots__ = ("fields", "kind")

    def __init__(self, kind: type, fields: dict[str, Any]) -> None:
        self.kind = kind
        self.fields = fields

    def _listed(self, separator: str) -> str:
        return separator.join(f"{name}={value!r}" for name, value in self.fields.items())

    def __repr__(self) -> str:
        return f"{self.kind.__name__}({self._listed(', ')})"

    def __str__(self) -> str:
        return self._listed(" ") if issubclass(self.kind, BaseModel) else repr(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShownRecord) and (self.kind, self.fields) == (other.kind, other.fields)


def width(text: object) -> int:
    """Return the most bytes that a character of `text` takes, and so of any string that includes it."""
    return 4 if isinstance(text, str) and not text.isascii() else 1


def describe(value: Any) -> str:
    """Name a value that has no plain form. Unlike CPython, give no address."""
    if isinstance(value, Bound):
        return f"<built-in method {value.method.name}>"
    if isinstance(value, Iter):
        return f"<{value.name} object>"
    kind = {Function: "function", Builtin: "built-in function", Module: "module"}[type(value)]
    return f"<{kind} {value.name}>"


class Flattener:
    """Copies values, and gathers their labels and their size."""

    __slots__ = ("_open", "bits", "elements", "label", "longest_key", "site", "size")

    def __init__(self, site: Site) -> None:
        self.site = site
        self.label = CLEAN
        self.size = self.elements = self.bits = self.longest_key = 0
        self._open: dict[int, Any] = {}

    def each(self, values: Iterable[Value], depth: int = 0) -> list[Any]:
        """Copy each of `values`."""
        copies = []
        size = _BYTES_PER_CONTAINER
        label = self.label
        for value, own in values:
            if own is not label and own is not CLEAN:
                self.label = label = join(label, own)
            kind = type(value)
            if kind is str:
                size += len(value) if value.isascii() else _BYTES_PER_WIDE_CHARACTER * len(value)
            elif kind is tuple and not depth:
                value = tuple(self.each(value, depth + 1))
                label = self.label
            elif not (_LOWEST < value < WORD if kind is int else kind in SMALL):
                value = self._copy(value, depth + 1)
                label = self.label
            copies.append(value)
        self._count(size + _BYTES_PER_ELEMENT * len(copies), len(copies))
        return copies

    def _count(self, size: int, elements: int) -> None:
        vm = self.site.vm
        self.size += size
        self.elements += elements
        if self.size > vm.memory_bytes:
            raise vm.out_of_memory()
        if self.bits > _LONG_NUMBER_BITS:
            # Comparing or converting a long number takes the square of its length, each time.
            vm.expect_work(self.elements * (self.bits // 12) ** 2)
        vm.fuel -= 1 + (elements >> 3)
        if vm.fuel < 0:
            vm.refuel()

    def _note(self, label: Label) -> None:
        self.label = join(self.label, label)

    def _copy(self, value: Any, depth: int) -> Any:
        if depth > self.site.vm.limits.nesting:
            raise self.site.vm.too_nested()
        if type(value) is tuple:
            return tuple(self.each(value, depth))
        if isinstance(value, List | Keyed):
            if id(value) in self._open:
                return self._cycle(self._open[id(value)])
            self._note(value.extent())
            result = self._list(value, depth) if isinstance(value, List) else self._keyed(value, depth)
            self._open.pop(id(value), None)
            return result
        if isinstance(value, Row):
            self.size += sum(map(len, value.kind._fields))
            return tuple.__new__(value.kind, self.each(value, depth))
        if isinstance(value, View):
            return self._view(value, depth)
        if isinstance(value, Iter | Function | Builtin | Bound | Module):
            return self._active(value, depth)
        self._measure(value, depth)
        return self._atom(value)

    def _list(self, value: List, depth: int) -> Any:
        result = self._open[id(value)] = (
            deque[Any]([], value.queue.maxlen) if isinstance(value, Deque) else []
        )
        # A copy, since an iterator inside may change the list after its label was read.
        result.extend(self.each(tuple(value.items), depth))
        return result

    def _keyed(self, value: Keyed, depth: int) -> Any:
        self._note(value.key_label)
        for key in value.items:
            before = self.size
            self._measure(key, depth)
            if self.size - before > self.longest_key:
                self.longest_key = self.size - before
        if isinstance(value, Set):
            return self._set(value)
        kind = value.kind if isinstance(value, Dict) else dict
        entries = self._default_dict(value) if isinstance(value, DefaultDict) else kind()
        self._open[id(value)] = entries
        if value.labels:
            self._note(join_all(value.labels.values()))
        keys = tuple(value.items)  # As for a list.
        copies = self.each([(item, CLEAN) for item in value.items.values()], depth)
        for key, item in zip(keys, copies, strict=True):
            entries[self._key(key)] = item
        return self._record(value, entries) if isinstance(value, Record) else entries

    def _measure(self, plain: Any, depth: int) -> None:
        """Count something that is already plain, such as a key."""
        if type(plain) is str:
            self.size += _BYTES_PER_ELEMENT + len(plain) * (
                1 if plain.isascii() else _BYTES_PER_WIDE_CHARACTER
            )
        elif type(plain) in SMALL:
            self.size += _BYTES_PER_ELEMENT
        elif depth > self.site.vm.limits.nesting:
            raise self.site.vm.too_nested()
        elif (parts := _parts(plain)) is not None:
            self._count(_BYTES_PER_CONTAINER, 8 * len(parts))
            for part in parts:
                self._measure(part, depth + 1)
        elif isinstance(plain, int):
            self.size += _BYTES_PER_ELEMENT + plain.bit_length()
            self.bits = max(self.bits, plain.bit_length())
        elif isinstance(plain, Decimal):
            self.size += _BYTES_PER_ELEMENT + len(str(plain))
            self.bits = max(self.bits, 4 * abs(plain.adjusted()), 4 * len(str(plain)))
        else:
            self._count(4 * len(plain if isinstance(plain, bytes) else repr(plain)), 0)

    def _default_dict(self, value: DefaultDict) -> Any:
        """Only the harmless built-in factories come along."""
        factory, label = value.factory
        self._note(label.selected)
        return defaultdict(factory if factory in (list, dict, set, int, float, str, bool, tuple) else None)

    def _cycle(self, unfinished: Any) -> Any:
        return unfinished

    def _key(self, key: Any) -> Any:
        return key

    def _atom(self, value: Any) -> Any:
        return value

    def _set(self, value: Set) -> Any:
        result = _ORDERED[value.kind](value.items)
        result.order = tuple(value.items)
        self._count(0, len(result))
        return result

    def _record(self, value: Record, fields: dict[str, Any]) -> Any:
        return ShownRecord(value.kind, fields)

    def _view(self, view: View, depth: int) -> Any:
        if view.part != "keys":
            return getattr(self._copy(view.source, depth), view.part)()
        self._note(join(view.source.extent(), view.source.key_label))
        self._measure(tuple(view.source.items), depth)
        return dict.fromkeys(view.source.items).keys()

    def _active(self, value: Any, depth: int) -> Any:
        return Inert(value, describe(value))


def _parts(plain: Any) -> list[Any] | None:
    if isinstance(plain, BaseException):
        return [*plain.args, *((plain.filename, plain.filename2) if isinstance(plain, OSError) else ())]
    if isinstance(plain, ShownRecord):
        return [plain.fields]
    if isinstance(plain, range | slice):
        return [plain.start, plain.stop, plain.step]
    if isinstance(plain, dict):
        return [*plain, *plain.values()]
    if isinstance(plain, tuple | list | set | frozenset | deque | type({}.keys()) | type({}.items())):
        return list(plain)
    return list(plain) if isinstance(plain, type({}.values())) else None


class Exporter(Flattener):
    """Copies values for the host: real sets and records, and lists in place of iterators."""

    __slots__ = ("ran_code",)

    ran_code: bool
    """Whether the last `export` read an iterator, which may have changed anything copied so far."""

    def export(self, value: Value) -> Value:
        """Return a copy, with the label of the whole."""
        self.label, self.ran_code = CLEAN, False
        (plain,) = self.each((value,))
        # In another run, any labelled part may be an iterator that this uses up.
        self.site.runs.taint([], self.label)
        return plain, self.label

    def _cycle(self, unfinished: Any) -> Any:
        raise self.site.vm.too_nested()

    def _key(self, key: Any) -> Any:
        if isinstance(key, tuple | frozenset):
            parts = [self._key(part) for part in key]
            return frozenset(parts) if isinstance(key, frozenset) else tuple(parts)
        return self._atom(key)

    def _atom(self, value: Any) -> Any:
        if type(value) is range and value:
            # Whoever gets it may well make a list of it.
            length = abs(value[-1] - value[0]) // abs(value.step) + 1
            self._count(_BYTES_PER_ELEMENT * length, length)
        if type(value) in SCALARS or isinstance(value, Enum):
            return value
        if is_type(value) and not mentions(value, self.site.vm.host_records):
            return value
        return self._refuse(value)

    def _refuse(self, value: Any) -> Any:
        self.site.vm.depend(self.label.selected)
        if is_type(value):
            raise TypeError("a tool's own class cannot be a schema: define one with the fields that you need")
        name = "function" if isinstance(value, Inert) else type(value).__name__
        raise TypeError(f"a {name} is not data: pass text, numbers, dates, lists, dicts or records")

    def _set(self, value: Set) -> Any:
        self._count(0, len(value.items))
        return value.kind(map(self._key, value.items))

    def _record(self, value: Record, fields: dict[str, Any]) -> Any:
        if value.original is not None:
            result = copy.copy(value.original)
        elif issubclass(value.kind, BaseModel):
            return value.kind.model_construct(**fields)
        else:
            result = object.__new__(value.kind)
        extra = getattr(result, "__pydantic_extra__", None) or {}
        for name, item in fields.items():
            if name in extra:
                extra[name] = item
            else:
                object.__setattr__(result, name, item)
        return result

    def _view(self, view: View, depth: int) -> Any:
        return [self._key(item) if view.part == "keys" else item for item in super()._view(view, depth)]

    def _active(self, value: Any, depth: int) -> Any:
        if not isinstance(value, Iter):
            return self._refuse(Inert(value, describe(value)))
        # Which iterator is used up depends on all that led to it.
        self.site.vm.depend(self.label.selected)
        self.ran_code = True
        items = list(self.site.iterate((value, CLEAN)))
        self._note(self.site.vm.local)
        return self.each(items, depth)


class AnswerExporter(Exporter):
    """Copies a plan's last expression. What is not data becomes its text."""

    __slots__ = ()

    def _refuse(self, value: Any) -> Any:
        return repr(value)

    def _record(self, value: Record, fields: dict[str, Any]) -> Any:
        # The answer is shown, and a dataclass would show the fields that plans may not read.
        hides_fields = dataclasses.is_dataclass(value.kind) and len(dataclasses.fields(value.kind)) > len(
            fields
        )
        return fields if hides_fields else super()._record(value, fields)
