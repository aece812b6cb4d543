"""Turns plain Python into a plan's values. It copies, and admits only listed types."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import datetime
import re
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping, MappingView
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel

from camel_deep.labels import CLEAN, Label, Labeled, Origin, Part, Shaped, join
from camel_deep.plan.heap import Deque, Dict, Home, Keyed, List, Record, Set, Value
from camel_deep.plan.machine import Machine
from camel_deep.plan.plain import SMALL, WORD, ShownRecord
from camel_deep.plan.values import Row

K = TypeVar("K", bound=Keyed)

_BASES: tuple[type, ...] = (int, float, bytes, Decimal, tuple, set, frozenset)
_BITS_PER_DIGIT = 3.33
_LOWEST = -WORD
_NO_HOME = Home()
"""For the frozensets inside keys, which never change."""


def check_decimal(vm: Machine, number: Decimal) -> None:
    """Refuse a Decimal that would be a huge integer or a huge string."""
    _, digits, exponent = number.as_tuple()
    vm.check_bits((len(digits) + (abs(exponent) if isinstance(exponent, int) else 0)) * _BITS_PER_DIGIT)


class Lifter:
    """Lifts the results of Python's own functions."""

    __slots__ = ("vm",)

    def __init__(self, vm: Machine) -> None:
        self.vm = vm

    def lift(self, plain: Any, home: Home, depth: int = 0) -> Value:
        """Copy `plain`. The label is only what marks inside it add."""
        kind = type(plain)
        if kind in SMALL or (kind is int and _LOWEST < plain < WORD):
            return plain, CLEAN
        vm = self.vm
        if kind is str or kind is bytes:
            if len(plain) > 1024:
                vm.reserve(len(plain))
            return plain, CLEAN
        if depth > vm.limits.nesting:
            raise vm.too_nested()
        if kind is dict:
            return self._dict(plain, dict, home, depth), CLEAN
        if kind is list:
            return List(home.containers, self._each(plain, home, depth)), CLEAN
        if kind is tuple:
            return tuple(self._each(plain, home, depth)), CLEAN
        if kind is int:
            vm.check_bits(plain.bit_length())
            vm.reserve(plain.bit_length() >> 3)
            return plain, CLEAN
        if kind is Decimal:
            check_decimal(vm, plain)
            return plain, CLEAN
        return self._other(plain, home, depth)

    def _each(self, items: Iterable[Any], home: Home, depth: int) -> list[Value]:
        vm, inner, lifted = self.vm, home.inner, []
        depth += 1
        for item in items:
            vm.fuel -= 1
            if vm.fuel < 0:
                vm.refuel()
            kind = type(item)
            if kind is dict and depth <= vm.limits.nesting:
                lifted.append((self._dict(item, dict, inner, depth), CLEAN))
            elif (kind is str and len(item) <= 1024) or (kind is int and _LOWEST < item < WORD):
                lifted.append((item, CLEAN))
            else:
                lifted.append(self.lift(item, inner, depth))
        return lifted

    def _dict(self, plain: Mapping[Any, Any], kind: type, home: Home, depth: int) -> Dict:
        if len(plain) <= 32:
            for key, item in plain.items():
                held = type(item)
                if type(key) is not str or not (
                    held is str or (_LOWEST < item < WORD if held is int else held in SMALL)
                ):
                    break
            else:
                return Dict(home.containers, dict(plain), kind)
        return self._fill(Dict(home.containers, {}, kind), plain, home, depth)

    def _fill(self, target: K, plain: Mapping[Any, Any], home: Home, depth: int) -> K:
        for key, item in zip(plain, self._each(plain.values(), home, depth), strict=True):
            target.put(key if type(key) is str else self._key(key, depth), item)
        return target

    def _set(self, plain: Iterable[Any], kind: type, home: Home, depth: int) -> Set:
        result = Set(home.containers, {}, kind)
        for key in plain:
            self.vm.spend(1)
            result.items[self._key(key, depth)] = None
        return result

    def _key(self, key: Any, depth: int) -> Any:
        return key

    def _other(self, plain: Any, home: Home, depth: int) -> Value:
        if isinstance(plain, ShownRecord):
            return self._record(plain.kind, plain.fields, None, home, depth), CLEAN
        if type(plain) in self.vm.host_records:
            # A tool's record, back from validation with the fields that plans may not read.
            return self._record(type(plain), _public(_fields(plain)), plain, home, depth), CLEAN
        if isinstance(plain, BaseModel):
            return self._record(type(plain), dict(plain), None, home, depth), CLEAN
        if isinstance(plain, dict):
            kind = type(plain) if type(plain) in (Counter, OrderedDict) else dict
            return self._dict(plain, kind, home, depth), CLEAN
        if isinstance(plain, set | frozenset):
            # The order of Python's own sets changes from one process to the next, except for ints.
            is_unordered = type(plain) in (set, frozenset) and any(type(key) is not int for key in plain)
            members = sorted(plain, key=repr) if is_unordered else plain
            return self._set(members, set if isinstance(plain, set) else frozenset, home, depth), CLEAN
        if isinstance(plain, deque):
            return Deque(home.containers, deque(self._each(plain, home, depth), plain.maxlen)), CLEAN
        if isinstance(plain, tuple) and not isinstance(plain, Enum):
            row = Row(self._each(plain, home, depth))
            row.kind = type(plain)
            if type(plain).__name__ == "IsoCalendarDate":
                row.kind = _ISO_WEEK
            return (row if hasattr(row.kind, "_fields") else tuple(row)), CLEAN
        if isinstance(plain, MappingView):
            return List(home.containers, self._each(plain, home, depth)), CLEAN  # type: ignore[arg-type]
        return plain, CLEAN

    def _record(self, kind: type, fields: Mapping[str, Any], original: Any, home: Home, depth: int) -> Record:
        if kind not in self.vm.own_classes:
            self.vm.host_records.add(kind)
        record = Record(home.containers, {}, kind)
        record.original = original
        return self._fill(record, fields, home, depth)


def lift_key(vm: Machine, key: Any, label: Label) -> Value:
    """Return a dict's key or a set's member as a value."""
    if type(key) is str or not isinstance(key, tuple | frozenset):
        return key, label
    return Lifter(vm).lift(key, _NO_HOME)[0], label


class Importer(Lifter):
    """Lifts what the host hands over. No object of the host's gets through, only its data."""

    __slots__ = ("origin",)

    def __init__(self, vm: Machine, origin: Origin) -> None:
        self.vm = vm
        self.origin = origin

    def _received(self, value: Value, label: Label) -> Value:
        self.vm.received = join(self.vm.received, label)
        return value[0], join(label, value[1])

    def _key(self, key: Any, depth: int) -> Any:
        if depth > self.vm.limits.nesting:
            raise self.vm.too_nested()
        if isinstance(key, tuple | frozenset) and not isinstance(key, Enum):
            self.vm.spend(len(key))
            parts = [self._key(part, depth + 1) for part in key]
            return tuple(parts) if isinstance(key, tuple) else frozenset(parts)
        value, label = self.lift(key, _NO_HOME, depth)
        if label is not CLEAN or isinstance(value, List | Keyed):
            raise TypeError(f"a {type(key).__name__} cannot be a key or a set's member in {self._whole()}")
        return value

    def _whole(self) -> str:
        return "a tool's result"

    def _unfit(self, kind: str, hint: str) -> str:
        return f"{self.origin.tool} gave a {kind}: have it return {hint}"

    def _other(self, plain: Any, home: Home, depth: int) -> Value:
        kind = type(plain)
        if kind is Part:
            return self._received(self.lift(plain.value, home, depth), plain.label)
        if kind is Shaped:
            return self._shaped(plain, home, depth)
        if kind is Labeled:
            origin = self.origin._replace(trusted=False, classes=plain.classes, readers=plain.readers)
            return self._received(self.lift(plain.value, home, depth + 1), Label.of(origin))
        if isinstance(plain, Enum) or kind is range:
            return plain, CLEAN
        if isinstance(plain, BaseModel) or (dataclasses.is_dataclass(plain) and not isinstance(plain, type)):
            return self._record(kind, _public(_fields(plain)), copy.copy(plain), home, depth), CLEAN
        if isinstance(plain, tuple) and hasattr(plain, "_fields"):
            row = Row(self._each(plain, home, depth))
            row.kind = row_class(kind.__name__, tuple(plain._fields))
            return row, CLEAN
        if kind is set or kind is frozenset:
            # Sorted, since the host's order changes from one process to the next.
            return self._set(sorted(plain, key=repr), kind, home, depth), CLEAN
        return self.lift(self._ordinary(plain), home, depth + 1)

    def _ordinary(self, plain: Any) -> Any:
        """Return the built-in equal of a subclass or a near relative."""
        if isinstance(plain, str):
            return str.__str__(plain)
        for base in _BASES:
            if isinstance(plain, base):
                return base(plain)
        if isinstance(plain, bytearray):
            return bytes(plain)
        if isinstance(plain, Mapping):
            return dict(plain)
        if isinstance(plain, list | deque | MappingView):
            return list(plain)  # type: ignore[arg-type]
        for moment in (datetime.datetime, datetime.date):
            if isinstance(plain, moment):
                return moment.fromisoformat(moment.isoformat(plain))
        if isinstance(plain, UUID | PurePath) or type(plain).__module__.startswith(_TEXTUAL_MODULES):
            return str(plain)
        hint = (
            "list(...) of it"
            if isinstance(plain, Iterator)
            else "plain data, a dataclass or a pydantic model"
        )
        raise TypeError(self._unfit(type(plain).__name__, hint))

    def _shaped(self, shaped: Shaped, home: Home, depth: int) -> Value:
        self.vm.received = join(self.vm.received, shaped.label)
        if not isinstance(shaped.value, dict):
            items = self._each(shaped.value, home, depth)
            if isinstance(shaped.value, tuple):
                return tuple(items), shaped.label
            return List(home.containers, items, shaped.label), shaped.label.selected
        made: Keyed
        if shaped.record is not None:
            made = self._record(shaped.record, _public(shaped.value), None, home, depth)
        else:
            made = self._fill(Dict(home.containers, {}, dict), shaped.value, home, depth)
            made.key_label = shaped.label
        made.presence = shaped.label
        # That this is a dict or record at all is as open as its most open field.
        labels = [shaped.label, *(made.get(key)[1] for key in made.items)]
        least = labels[0]
        for label in labels:
            least = label if least.covers(label) else least
        return made, least.selected if all(label.covers(least.selected) for label in labels) else CLEAN


class InputImporter(Importer):
    """Lifts the variable that its origin names."""

    __slots__ = ()

    def _whole(self) -> str:
        return f"the input {self.origin.tool!r}"

    def _unfit(self, kind: str, hint: str) -> str:
        return f"{self._whole()} holds a {kind}, which a plan cannot use: pass {hint}"


_TEXTUAL_MODULES = ("pydantic.networks", "pydantic_core", "ipaddress")


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        return dict(BaseModel.__iter__(record))
    names = (field.name for field in dataclasses.fields(record))
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def _public(fields: Mapping[str, Any]) -> dict[str, Any]:
    def secret(item: Any) -> bool:
        return hasattr(type(item.value if type(item) is Part else item), "get_secret_value")

    return {name: item for name, item in fields.items() if not name.startswith("_") and not secret(item)}


@lru_cache(maxsize=1024)
def written_type_may_be_secret(text: str, module: str) -> bool:
    """Like `may_be_secret`, for a type given as text. Its names are looked up, and nothing is evaluated."""
    known = vars(builtins) | getattr(sys.modules.get(module), "__dict__", {})
    words = set(re.findall(r"\w+", text)) - {"None", "Optional", "Union"}
    return any(may_be_secret(known.get(word, Any)) for word in words)


def may_be_secret(declared: Any) -> bool:
    """Say whether `_public` could leave out a field of this type."""
    origin = get_origin(declared)
    if origin is Annotated:
        return may_be_secret(get_args(declared)[0])
    if origin in (Union, UnionType):
        return any(map(may_be_secret, get_args(declared)))
    if origin is Literal:
        return False
    kind = origin or declared
    return kind in (Any, object) or not isinstance(kind, type) or hasattr(kind, "get_secret_value")


def row_class(name: str, fields: tuple[str, ...]) -> Any:
    """Make the class of a named tuple, without the `eval` that `namedtuple` uses."""

    def show(row: tuple[Any, ...]) -> str:
        return f"{name}({', '.join(f'{field}={item!r}' for field, item in zip(fields, row, strict=True))})"

    return type(
        name, (tuple,), {"__slots__": (), "__module__": "__main__", "_fields": fields, "__repr__": show}
    )


_ISO_WEEK = row_class("datetime.IsoCalendarDate", ("year", "week", "weekday"))
