"""Finds the class that a stored value names among those already loaded, or makes a stand-in for it."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, Flag
from functools import lru_cache
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel

_Key = tuple[str, str, str, tuple[str, ...]]
_MIXINS: dict[str, type] = {"str": str, "int": int, "float": float}


class Missing:
    """Stands for a part of a value that was not data, such as a connection, or that was a secret."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, not recorded>"


@dataclasses.dataclass(frozen=True, repr=False)
class TypeText:
    """Stands for a type that was an argument, such as the schema of `extract`."""

    text: str

    def __repr__(self) -> str:
        return self.text


@lru_cache(maxsize=1024)
def missing(name: str, sort: str) -> Missing:
    """Return a `Missing` that a plan refuses, or leaves out, in the same words as the original."""
    marks = {"secret": ("get_secret_value",), "iterator": ("__iter__", "__next__")}.get(sort, ())
    made: Missing = type(name, (Missing,), dict.fromkeys(marks, _not_recorded))()
    return made


def _not_recorded(self: Missing) -> None:
    raise ValueError(f"this {type(self).__name__} was not recorded")


def _key(kind: type) -> _Key | None:
    if issubclass(kind, Enum):
        sort, names = "enum", tuple(kind.__members__)
    elif issubclass(kind, BaseModel):
        sort, names = "model", tuple(kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        sort, names = "dataclass", tuple(field.name for field in dataclasses.fields(kind))
    elif issubclass(kind, tuple) and hasattr(kind, "_fields"):
        sort, names = "row", tuple(kind._fields)
    else:
        return None
    return sort, kind.__module__, kind.__qualname__, names


def describe_class(kind: type, pack: Callable[[Any], Any]) -> dict[str, Any]:
    """Return what `Classes.find` needs, as JSON."""
    key = _key(kind)
    assert key is not None
    described = {"sort": key[0], "module": key[1], "path": key[2], "name": kind.__name__, "fields": [*key[3]]}
    if not issubclass(kind, Enum):
        return described
    members = list(kind.__members__.values())
    return described | {
        "values": [pack(member.value) for member in members],
        "texts": [str(member) for member in members],
        "mixin": next((name for name, base in _MIXINS.items() if issubclass(kind, base)), None),
        "flag": issubclass(kind, Flag),
    }


def loaded(module: str, path: str) -> type | None:
    """Return a class of a module that is already imported. No module's `__getattr__` runs."""
    found: Any = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found if isinstance(found, type) else None


class Classes:
    """The record and enum classes of one run. Of two with the same name and fields, the later wins."""

    def __init__(self) -> None:
        self._known: dict[_Key, type] = {}
        self._inner: dict[type, list[Any]] = {}
        self.stand_ins: set[type] = set()

    def learn(self, annotation: Any) -> None:
        """Remember each class that a type names, through its fields too."""
        waiting, seen = [annotation], set()
        while waiting:
            kind = waiting.pop()
            if id(kind) in seen:
                continue
            seen.add(id(kind))
            waiting += get_args(kind)
            if isinstance(kind, Enum):  # In a Literal.
                waiting.append(type(kind))
            elif isinstance(kind, type) and (key := _key(kind)):
                self._known[key] = kind
                if kind not in self._inner:
                    self._inner[kind] = _field_types(kind)
                waiting += self._inner[kind]

    def find(self, described: dict[str, Any], unpack: Callable[[Any], Any]) -> type:
        """Return the class with this name and these fields."""
        key = (described["sort"], described["module"], described["path"], tuple(described["fields"]))
        if key not in self._known:
            kind = loaded(key[1], key[2])
            if kind is None or _key(kind) != key:
                kind = stand_in(described, unpack)
                kind.__module__, kind.__qualname__ = key[1], key[2]
                self.stand_ins.add(kind)
            self._known[key] = kind
        return self._known[key]


def _field_types(kind: type) -> list[Any]:
    if issubclass(kind, BaseModel):
        return [field.annotation for field in kind.model_fields.values()]
    with suppress(Exception):  # A class made in a function can name types that are out of reach.
        return [] if issubclass(kind, Enum) else list(get_type_hints(kind).values())
    return []


def stand_in(described: dict[str, Any], unpack: Callable[[Any], Any]) -> type:
    """Make a class with the described name and fields, and none of the original's code."""
    name, fields = described["name"], tuple(described["fields"])
    if described["sort"] == "enum":
        make: Any = Flag if described["flag"] else Enum
        members = zip(fields, map(unpack, described["values"]), strict=True)
        kind: Any = make(name, list(members), type=_MIXINS.get(described["mixin"]))
        texts = dict(zip(fields, described["texts"], strict=True))
        kind.__str__ = lambda member: texts.get(member.name) or Enum.__str__(member)
        kind.__format__ = lambda member, spec: format(str(member), spec)
        return kind  # type: ignore[no-any-return]
    if described["sort"] == "model":
        # No field is declared, so that no stored name reaches pydantic's code generation.
        model: Any = type(name, (BaseModel,), {"__module__": described["module"]})
        from pydantic.fields import FieldInfo

        model.__pydantic_fields__ = {field: FieldInfo(annotation=object) for field in fields}
        return model  # type: ignore[no-any-return]

    def show(record: Any) -> str:
        values = record if isinstance(record, tuple) else (getattr(record, field) for field in fields)
        listed = (
            f"{field}={value!r}" for field, value in zip(fields, values, strict=True) if field[0] != "_"
        )
        return f"{name}({', '.join(listed)})"

    if described["sort"] == "row":
        return type(name, (tuple,), {"__slots__": (), "_fields": fields, "__repr__": show})
    # With no method to generate, `dataclass` compiles nothing from the stored names.
    body = {"__annotations__": dict.fromkeys(fields, object), "__repr__": show, "__doc__": name}
    return dataclasses.dataclass(init=False, repr=False, eq=False, match_args=False)(type(name, (), body))
