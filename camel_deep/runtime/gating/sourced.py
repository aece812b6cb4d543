"""`from`: whether an argument is a whole, unaltered value from a named source.

Each leaf of a source's result is replaced by a new object, which is remembered with its label. A plan
can pass that object along, but nothing that it writes, extracts or computes is that object. A container
is known by the objects in it.
"""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from pydantic import BaseModel

from camel_deep.audit.values import ordinary
from camel_deep.labels import Label, Labeled, Part, Shaped, Trust, join, join_all
from camel_deep.policy import Policy, Request
from camel_deep.policy.conditions import elements

_MOST_NODES = 2_000_000
_RENEW: dict[type, Any] = {
    str: lambda text: (text + " ")[:-1],
    bytes: lambda data: (data + b" ")[:-1],
    int: lambda number: number + 1 - 1,
    float: lambda number: float.fromhex(number.hex()),
    Decimal: lambda number: Decimal(number.as_tuple()),
    timedelta: lambda span: span + timedelta(),
    **dict.fromkeys((date, datetime, time), lambda moment: moment.replace()),
}


class _Node:
    """Mirrors one part of a result, so that the policy can pick fields without losing their labels."""

    token: Hashable
    label: Label
    inside: Iterable[_Node] = ()


class _Sequence(_Node, list[_Node]):
    pass


class _Fields(_Node, dict[Any, _Node]):
    pass


class _Seen(NamedTuple):
    source: str
    label: Label
    call: int


class Sourced:
    """What the sources that some `from` names have returned in one run."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        arguments = (each for rule in policy._document.rules for each in (rule.args or {}).values())
        named = {name for argument in arguments for name in argument.sources or ()}
        self._tools = [source.tools for source in policy._document.sources if source.name in named]
        self._seen: dict[Hashable, set[_Seen]] = {}
        self._kept: list[Any] = []
        """The objects whose ids are in tokens. While they live, no other object has those ids."""

    def remember(self, request: Request, result: Part | Shaped, call: int) -> Part | Shaped:
        """Return the copy of a result that the plan must get."""
        if not any(tools is None or tools.has(request.tool.name) for tools in self._tools):
            return result
        copier = _Copier()
        try:
            renewed, mirror = copier.visit(result, result.label)
        except RecursionError:
            return result  # Too deep or too large, so nothing in it is from a source.
        picked = list(self._policy._source_values(request, Part(mirror, result.label)))
        if not picked:
            return result
        self._kept += copier.leaves
        while picked:
            source, node = picked.pop()
            self._seen.setdefault(node.token, set()).add(_Seen(source, node.label, call))
            picked += [(source, inner) for inner in node.inside]
        copied: Part | Shaped = renewed
        return copied

    def sources(self, arguments: Mapping[str, Part]) -> dict[str, frozenset[str]]:
        """Name the sources that hold every element of each argument, as the plan passed it."""
        found = {}
        for name, (value, label) in arguments.items() if self._seen else ():
            each = [self._holding(element, label) for element in elements(value)]
            if each and (common := frozenset.intersection(*each)):
                found[name] = common
        return found

    def _holding(self, value: Any, label: Label) -> frozenset[str]:
        # Python has only one 7 and one "a". Without the tests of the label, a literal would pass for the
        # source's, and would tell the plan what a secret result holds.
        return frozenset(
            seen.source
            for seen in self._seen.get(_token(value), ())
            if label.covers(seen.label)
            and (label.more_origins or any(origin.call == seen.call for origin in label.origins))
        )


class _Copier:
    """Copies a result with new leaves, so that it shares none with the host, the record or another."""

    def __init__(self) -> None:
        self.leaves: list[Any] = []
        self._room = _MOST_NODES

    def visit(self, value: Any, label: Label) -> tuple[Any, _Node]:
        self._room -= 1
        if self._room < 0:
            raise RecursionError
        if isinstance(value, Part | Shaped):
            inner, node = self.visit(value.value, value.label)
            return value._replace(value=inner), node
        if isinstance(value, Labeled):
            marked = join(label, Label.make(Trust.UNTRUSTED, value.classes, value.readers))
            inner, node = self.visit(value.value, marked)
            return Labeled(inner, classes=value.classes, readers=value.readers), node
        if (fields := _fields(value)) is not None:
            renewed, node = self._keyed(fields, label, keys_are_data=False)
            return _with_fields(value, renewed), node
        if not isinstance(value, Enum) and not hasattr(value, "_fields"):
            value = ordinary(value)
            if type(value) is dict:
                return self._keyed(value, label, keys_are_data=True)
        if isinstance(value, list | tuple | set | frozenset) and not isinstance(value, Enum):
            return self._sequence(value, label)
        self.leaves.append(_RENEW[type(value)](value) if type(value) in _RENEW else value)
        node = _Node()
        node.token, node.label = id(self.leaves[-1]), label
        return self.leaves[-1], node

    def _sequence(self, value: Any, label: Label) -> tuple[Any, _Node]:
        visited = [self.visit(item, label) for item in value]
        node = _Sequence(inner for _, inner in visited)
        node.inside, node.token = list(node), _collected(value, (inner.token for inner in node))
        node.label = join_all([label, *(inner.label for inner in node)])
        items = [item for item, _ in visited]
        return tuple.__new__(type(value), items) if isinstance(value, tuple) else type(value)(items), node

    def _keyed(self, value: Mapping[Any, Any], label: Label, keys_are_data: bool) -> tuple[Any, _Node]:
        renewed, node, keys = {}, _Fields(), []
        for key, item in value.items():
            if keys_are_data:
                key, inner = self.visit(key, label)
                keys.append(inner)
            renewed[key], node[key] = self.visit(item, label)
        node.inside = [*keys, *node.values()]
        node.token = "fields", frozenset((key, inner.token) for key, inner in node.items())
        node.label = join_all([label, *(inner.label for inner in node.values())])
        return renewed, node


def _token(value: Any) -> Hashable:
    fields = value if isinstance(value, dict) else _fields(value)
    if fields is not None:
        return "fields", frozenset((key, _token(item)) for key, item in fields.items())
    if isinstance(value, list | tuple | set | frozenset) and not isinstance(value, Enum):
        return _collected(value, map(_token, value))
    return id(value)


def _collected(container: object, tokens: Iterable[Hashable]) -> Hashable:
    return "items", frozenset(tokens) if isinstance(container, set | frozenset) else tuple(tokens)


def _fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of a record that a plan can see."""
    if isinstance(value, BaseModel):
        fields = dict(BaseModel.__iter__(value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | Enum):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        return None
    return {n: v for n, v in fields.items() if n[0] != "_" and not hasattr(type(v), "get_secret_value")}


def _with_fields(record: Any, fields: dict[str, Any]) -> Any:
    record = copy.copy(record)
    extra = getattr(record, "__pydantic_extra__", None) or {}
    for name, item in fields.items():
        if name in extra:
            extra[name] = item
        else:
            object.__setattr__(record, name, item)
    return record
