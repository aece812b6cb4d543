"""Values and labels as JSON, and back.

A packed value is `{"value": node, "labels": [...], "classes": [...]}`. A node is a JSON scalar or a
list that starts with a tag. Unpacking imports nothing and calls no constructor or validator of a
record: a class is one that this process already has, or else a stand-in with its name and fields.
"""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, MappingView
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, get_origin
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from camel_deep.audit.classes import Classes, Missing, TypeText, describe_class, missing
from camel_deep.labels import CLEAN, Label, Labeled, Origin, Part, Shaped, Trust

Packed = dict[str, Any]

_DEEPEST = 200
_MOST_NODES = 20_000_000
_EXACT_INTEGERS = 1 << 53
_TEXTUAL_MODULES = ("pydantic.networks", "pydantic_core", "ipaddress")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+(?=>)")
_BASES: tuple[type, ...] = (int, float, bytes, Decimal, tuple, set, frozenset)


class Unrecordable(Exception):
    """A value is too large or too deep to keep, or holds itself. The message quotes none of it."""


def pack_label(label: Label) -> dict[str, Any] | None:
    """Return a label as JSON. None is the label of what a plan wrote itself."""
    if label is CLEAN:
        return None
    origins = [
        [o.tool, o.line, o.call, o.place, o.trusted, sorted(o.classes), _listed(o.readers)]
        for o in label.origins
    ]
    return {
        "trust": str(label.trust),
        "classes": sorted(label.classes),
        "readers": _listed(label.readers),
        "origins": origins,
        "more": label.more_origins,
    }


def unpack_label(packed: Mapping[str, Any] | None) -> Label:
    """Undo `pack_label`."""
    if packed is None:
        return CLEAN
    origins = [
        Origin(tool, line, call, place, trusted, frozenset(classes), None if who is None else frozenset(who))
        for tool, line, call, place, trusted, classes, who in packed["origins"]
    ]
    trust = Trust[packed["trust"].upper()]
    return Label.make(trust, packed["classes"], packed["readers"], origins, packed["more"])


def _listed(readers: frozenset[str] | None) -> list[str] | None:
    return None if readers is None else sorted(readers)


def canonical(packed: Any) -> str:
    """Return text that is equal only for equal JSON. To Python, 1, 1.0 and True are all equal."""
    return json.dumps(packed, sort_keys=True, separators=(",", ":"))


class Codec:
    """Packs and unpacks the values of one run, and remembers the classes that it has met."""

    def __init__(self) -> None:
        self.classes = Classes()

    def pack(self, value: Any) -> Packed:
        """Return `value`, which may hold `Part`, `Shaped` and `Labeled`, as JSON. Raises `Unrecordable`."""
        return _Packer(self.classes).whole(value)

    def unpack(self, packed: Packed) -> Any:
        """Return a new value. What was not data comes back as a `Missing`."""
        kinds = [self.classes.find(description, self.unpack) for description in packed.get("classes", ())]
        return _Unpacker(packed, kinds, None).node(packed["value"])

    def snapshot(self, value: Any) -> tuple[Packed, Any]:
        """Pack `value`, and return with it the copy that `unpack` would make.

        A plan that is given the copy sees exactly what was recorded, whatever the host does to
        `value` afterwards. What is not data stays in the copy, for the host's tools.
        """
        packer = _Packer(self.classes)
        packed = packer.whole(value)
        return packed, _Unpacker(packed, list(packer.kinds), packer.kept).node(packed["value"])


class _Packer:
    """Keeps what a plan can see of a value, as plan/lift.py does, and the plain data hidden in records."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._labels: dict[Label, int] = {}
        self._distinct: dict[str, int] = {}
        self._packed_labels: list[Any] = []
        self._room = _MOST_NODES
        self._hidden = False
        self.kinds: dict[type, int] = {}
        self.kept: list[Any] = []

    def whole(self, value: Any) -> Packed:
        try:
            packed = {"value": self.node(value, 0)}
            if self.kinds:
                packed["classes"] = [describe_class(kind, self._member) for kind in self.kinds]
        except Unrecordable:
            raise
        except Exception as error:
            raise Unrecordable(f"reading it raised {type(error).__name__}") from error
        if self._labels:
            packed["labels"] = self._packed_labels
        return packed

    def _member(self, value: Any) -> Packed:
        # A member whose value is a member of the same enum would never end.
        return _Packer(self._classes).whole(value.name if isinstance(value, Enum) else value)

    def node(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            return value if value.isascii() else _text(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if abs(value) < _EXACT_INTEGERS else ["int", hex(value)]
        if kind is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        if depth > _DEEPEST:
            raise Unrecordable(f"it holds itself, or is nested over {_DEEPEST} deep")
        depth += 1
        if kind is Part:
            return ["part", self._label(value.label), self.node(value.value, depth - 1)]
        if kind is list or kind is tuple:
            return [kind.__name__, *self._each(value, depth)]
        if kind is dict:
            return ["dict", *self._each([side for pair in value.items() for side in pair], depth)]
        if kind is set or kind is frozenset:
            return [kind.__name__, *sorted(self._each(value, depth), key=canonical)]
        if kind is Shaped:
            record = None if value.record is None else self._kind(value.record)
            return ["shaped", self._label(value.label), record, self.node(value.value, depth - 1)]
        if kind is Labeled:
            return ["labeled", sorted(value.classes), _listed(value.readers), self.node(value.value, depth)]
        return _scalar(value) or self._other(value, depth)

    def _each(self, items: Any, depth: int) -> list[Any]:
        self._room -= len(items)
        if self._room < 0:
            raise Unrecordable(f"it has over {_MOST_NODES:,} elements")
        return [self.node(item, depth) for item in items]

    def _label(self, label: Label) -> int:
        if label not in self._labels:
            packed = pack_label(label)
            index = self._labels[label] = self._distinct.setdefault(repr(packed), len(self._distinct))
            if index == len(self._packed_labels):
                self._packed_labels.append(packed)
        return self._labels[label]

    def _kind(self, kind: type) -> int:
        if kind not in self.kinds:
            self._classes.learn(kind)
        return self.kinds.setdefault(kind, len(self.kinds))

    def _other(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, Enum):
            named = kind.__members__.get(value.name) is value
            return ["enum", self._kind(kind), value.name if named else int(value.value)]
        if self._hidden or isinstance(value, Missing) or hasattr(kind, "get_secret_value"):
            return self._opaque(value)
        if isinstance(value, TypeText):
            return ["type", value.text]
        if isinstance(value, type) or get_origin(value) is not None:
            self._classes.learn(value)
            return [
                "type",
                _text(value.__name__ if isinstance(value, type) else _ADDRESS.sub("", repr(value))),
            ]
        if isinstance(value, BaseModel):
            state = (vars(value), value.__pydantic_extra__, value.__pydantic_private__)
            fields, extra, private = (
                None if part is None else self._fields(part, part, depth) for part in state
            )
            return ["model", self._kind(kind), fields, extra, private, sorted(value.model_fields_set)]
        if dataclasses.is_dataclass(value):
            declared = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            everything = declared | getattr(value, "__dict__", {})
            return ["dataclass", self._kind(kind), self._fields(everything, declared, depth)]
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return ["row", self._kind(kind), *self._each(value, depth)]
        plain = ordinary(value)
        return self._opaque(value) if plain is value else self.node(plain, depth)

    def _fields(self, fields: Mapping[str, Any], declared: Mapping[str, Any], depth: int) -> list[Any]:
        packed = []
        for name, item in fields.items():
            shown = name in declared and not name.startswith("_")
            packed += [name, self._each([item], depth)[0] if shown else self._hidden_node(item, depth)]
        return packed

    def _hidden_node(self, item: Any, depth: int) -> Any:
        """No plan sees this, but a tool may get it back, so it is kept exactly or not at all."""
        self._hidden = True
        kept = len(self.kept)
        try:
            node = self.node(item, depth)
            if len(self.kept) == kept:
                return node
        except Unrecordable:
            pass
        finally:
            self._hidden = False
        del self.kept[kept:]
        return self._opaque(item)

    def _opaque(self, value: Any) -> list[Any]:
        self.kept.append(value)
        sort = "iterator" if isinstance(value, Iterator) else "object"
        sort = "secret" if hasattr(type(value), "get_secret_value") else sort
        return ["opaque", type(value).__name__, sort, len(self.kept) - 1]


def _text(text: str) -> Any:
    try:
        text.encode()
    except UnicodeEncodeError:  # JSON would fuse two lone surrogates into one character.
        return ["str", text.encode("utf-8", "surrogatepass").hex()]
    return text


def _scalar(value: Any) -> list[Any] | None:
    kind = type(value)
    if kind is bytes:
        return ["bytes", value.hex()]
    if kind is Decimal or kind is complex:
        return [kind.__name__.lower(), str(value)]
    if kind is date:
        return ["date", value.isoformat()]
    if kind is datetime or kind is time:
        zone = _zone(value.tzinfo, value.utcoffset())
        return [kind.__name__, value.replace(tzinfo=None).isoformat(), value.fold, zone]
    if kind is timedelta:
        return ["timedelta", value.days, value.seconds, value.microseconds]
    if kind is timezone:
        return _zone(value, value.utcoffset(None))
    if kind is range:
        return ["range", hex(value.start), hex(value.stop), hex(value.step)]
    return None


def _zone(zone: tzinfo | None, offset: timedelta | None) -> list[Any] | None:
    if isinstance(zone, ZoneInfo) and zone.key:
        return ["zone", zone.key]
    if offset is None:
        return None
    named = isinstance(zone, timezone) and zone.tzname(None) != timezone(offset).tzname(None)
    return ["timezone", offset.total_seconds(), zone.tzname(None) if zone and named else None]


def ordinary(value: Any) -> Any:
    """Return the built-in equal of a subclass or a near relative, or else `value` itself."""
    if isinstance(value, str):
        return str.__str__(value)
    for base in _BASES:
        if isinstance(value, base):
            return base(value)
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | deque | MappingView):
        return list(value)  # type: ignore[arg-type]
    for moment in (datetime, date):
        if isinstance(value, moment):
            return moment.fromisoformat(moment.isoformat(value))
    if isinstance(value, UUID | PurePath) or type(value).__module__.startswith(_TEXTUAL_MODULES):
        return str(value)
    return value


_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_SCALARS: dict[str, Any] = {
    "str": lambda digits: bytes.fromhex(digits).decode("utf-8", "surrogatepass"),
    "int": lambda digits: int(digits, 16),
    "float": float,
    "complex": complex,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "timedelta": timedelta,
    "range": lambda *bounds: range(*(int(bound, 16) for bound in bounds)),
    "zone": ZoneInfo,
    "timezone": lambda seconds, name: timezone(timedelta(seconds=seconds), *([] if name is None else [name])),
}


class _Unpacker:
    def __init__(self, packed: Packed, kinds: list[Any], kept: list[Any] | None) -> None:
        self._labels = [unpack_label(label) for label in packed.get("labels", ())]
        self._kinds = kinds
        self._kept = kept

    def node(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        tag, *rest = node
        if tag == "part":
            return Part(self.node(rest[1]), self._labels[rest[0]])
        if tag == "dict":
            return self._pairs(rest)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](map(self.node, rest))
        if tag in _SCALARS:
            return _SCALARS[tag](*rest)
        return self._other(tag, rest)

    def _pairs(self, sides: Iterable[Any]) -> dict[Any, Any]:
        values = map(self.node, sides)
        return dict(zip(values, values, strict=True))

    def _other(self, tag: str, rest: list[Any]) -> Any:
        match tag, rest:
            case "shaped", [label, record, value]:
                return Shaped(
                    self.node(value), self._labels[label], None if record is None else self._kinds[record]
                )
            case "labeled", [classes, readers, value]:
                return Labeled(self.node(value), classes=classes, readers=readers)
            case "datetime" | "time", [text, fold, zone]:
                moment = datetime.fromisoformat(text) if tag == "datetime" else time.fromisoformat(text)
                return moment.replace(fold=fold, tzinfo=self.node(zone))
            case "enum", [kind, member]:
                return self._kinds[kind][member] if isinstance(member, str) else self._kinds[kind](member)
            case "row", [kind, *items]:
                return tuple.__new__(self._kinds[kind], map(self.node, items))
            case "dataclass", [kind, fields]:
                return self._record(kind, self._pairs(fields))
            case "model", [kind, fields, extra, private, given]:
                state = {
                    "__dict__": self._pairs(fields),
                    "__pydantic_extra__": None if extra is None else self._pairs(extra),
                    "__pydantic_private__": None if private is None else self._pairs(private),
                    "__pydantic_fields_set__": set(given),
                }
                return self._record(kind, state)
            case "type", [text]:
                return TypeText(self.node(text))
            case "opaque", [name, sort, index]:
                return missing(name, sort) if self._kept is None else self._kept[index]
        raise ValueError(f"a stored value has the unknown tag {tag!r}")

    def _record(self, kind: int, state: dict[str, Any]) -> Any:
        record = object.__new__(self._kinds[kind])
        for name, item in state.items():
            object.__setattr__(record, name, item)
        return record
