"""Compares and shows arguments by what they hold. A record's own `==` or `repr` may leave fields out."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum
from typing import Any

from camel_deep.labels import Labeled
from camel_deep.runtime.gating.arguments import Opaque

_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    set: ("{", "}"),
    frozenset: ("frozenset({", "})"),
}


def same(a: Any, b: Any) -> bool:
    """Say whether two values are alike. Each attempt defines its classes anew, so those go by name."""
    if a is b:
        return True
    if isinstance(a, bool) or isinstance(b, bool):
        return False
    one_kind = type(a).__name__ == type(b).__name__
    if isinstance(a, Enum) or isinstance(b, Enum):
        return one_kind and same((a.name, a.value), (b.name, b.value))
    if (fields := _fields(a)) is not None:
        return one_kind and same(fields, _fields(b))
    if isinstance(a, type):
        return isinstance(b, type) and a.__name__ == b.__name__
    if hasattr(a, "get_secret_value"):
        return one_kind and same(a.get_secret_value(), b.get_secret_value())
    if isinstance(a, dict) and isinstance(b, dict):
        if all(type(key) is str for key in a):
            return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
        return same(_in_order(a.items()), _in_order(b.items()))
    if isinstance(a, set | frozenset) and isinstance(b, set | frozenset):
        return same(_in_order(a), _in_order(b))
    if isinstance(a, list | tuple):
        return one_kind and len(a) == len(b) and all(map(same, a, b))
    if _is_nan(a) or _is_nan(b):
        return _is_nan(a) and _is_nan(b)
    return bool(a == b)


def shown(value: Any) -> str:
    """Write a value as `repr` does, with every field. Raises ValueError for an integer too long to print."""
    if isinstance(value, Enum):
        return f"<{type(value).__name__}.{value.name}: {shown(value.value)}>"
    if isinstance(value, Opaque):
        return shown(value.value)
    if (fields := _fields(value)) is not None:
        return f"{type(value).__name__}({', '.join(f'{k}={shown(v)}' for k, v in fields.items())})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{shown(key)}: {shown(item)}" for key, item in value.items()) + "}"
    for kind, (start, end) in _BRACKETS.items():
        if isinstance(value, kind) and value:
            items: Any = value
            comma = "," if kind is tuple and len(items) == 1 else ""
            return f"{start}{', '.join(map(shown, items))}{comma}{end}"
    return value.__name__ if isinstance(value, type) else repr(value)


def marks_in(values: tuple[Any, ...]) -> Iterator[Labeled]:
    """Yield every `Labeled` among some values, at any depth."""
    waiting, seen = list(values), {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Labeled):
            yield value
        if isinstance(value, BaseException):
            waiting += [*value.args, *vars(value).values()]
        elif isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list | tuple | set | frozenset):
            waiting += value
        else:
            waiting += (_fields(value) or {}).values()


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_fields"):
        return {**vars(value), **(getattr(value, "__pydantic_extra__", None) or {})}
    return None


def _in_order(items: Any) -> list[Any]:
    return sorted(items, key=shown)


def _is_nan(value: Any) -> bool:
    return value.is_nan() if isinstance(value, Decimal) else isinstance(value, float) and value != value
