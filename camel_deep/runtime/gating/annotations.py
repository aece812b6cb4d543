"""Fits a plan's value to a parameter's annotation.

Text, numbers and booleans never turn into one another. A value is converted only into a type that a
plan has no other way to write, such as a date, an enum or a model of the host's.
"""

from __future__ import annotations

import collections.abc as abc
import dataclasses
import inspect
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NewType, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter

Fit = Callable[[Any], Any]
"""Returns the value itself if it fits, or a converted one, or raises."""

_MOST_WITH_ONE_HASH = 64
_COLLECTIONS = (list, tuple, set, frozenset)
_BUILT_AS: dict[Any, type] = {
    **{kind: kind for kind in _COLLECTIONS},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}


class Misfit(Exception):
    """A value is not of the annotated type."""


def fit_for(annotation: Any) -> Fit:
    """Return the function that fits values to `annotation`."""
    try:
        hash(annotation)
    except TypeError:
        return _build(annotation)
    # Unions are equal whatever their order, but the order decides which conversion is tried first.
    return _remembered(annotation, get_args(annotation))


def enums_in(annotation: Any) -> tuple[type, ...]:
    """Return the enum classes that `annotation` names."""
    kind = type(annotation) if isinstance(annotation, Enum) else annotation
    if isinstance(kind, type) and issubclass(kind, Enum):
        return (kind,)
    return tuple(found for inner in get_args(annotation) for found in enums_in(inner))


@lru_cache(maxsize=1024)
def _remembered(annotation: Any, order: tuple[Any, ...]) -> Fit:
    return _build(annotation)


def _build(annotation: Any) -> Fit:
    if annotation in (Any, object, inspect.Parameter.empty) or isinstance(annotation, TypeVar):
        return _anything
    if isinstance(annotation, NewType):
        return _build(annotation.__supertype__)
    if annotation is None or annotation in (NoneType, str, bytes, bool, int):
        return _exactly(annotation or NoneType)
    if annotation is float:
        return _number
    origin, inner = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        plain, constrained = _build(inner[0]), _by_pydantic(annotation)
        if inner[0] in (str, bytes, bool, int, float) or get_origin(inner[0]) is not None:
            return lambda value: constrained(plain(value))
        return constrained
    if origin is Literal:
        return _one_of(inner)
    if origin is Union or origin is UnionType:
        return _either([_build(choice) for choice in inner])
    if origin in (dict, abc.Mapping, abc.MutableMapping):
        return _mapping(*map(_build, inner or (Any, Any)))
    if origin is tuple and inner and inner[-1] is not ...:
        return _row([_build(kind) for kind in inner])
    if origin in _BUILT_AS:
        return _collection(origin, _build(inner[0] if inner else Any))
    return _by_pydantic(annotation)


def _anything(value: Any) -> Any:
    return value


def _exactly(kind: type) -> Fit:
    def fit(value: Any) -> Any:
        if type(value) is kind:
            return value
        if isinstance(value, Enum):
            return fit(value.value)
        if isinstance(value, kind) and not isinstance(value, bool):
            return value
        raise Misfit

    return fit


def _number(value: Any) -> Any:
    if type(value) is float or type(value) is int:
        return value
    if isinstance(value, Enum):
        return _number(value.value)
    if isinstance(value, Decimal):
        return float(value)
    raise Misfit


def _one_of(choices: tuple[Any, ...]) -> Fit:
    def fit(value: Any) -> Any:
        for choice in choices:
            given, listed = _bare(value), _bare(choice)
            if type(given) is type(listed) and given == listed:
                return value if type(value) is type(choice) else choice
        raise Misfit

    return fit


def _bare(value: Any) -> Any:
    return value.value if isinstance(value, Enum) else value


def _either(choices: list[Fit]) -> Fit:
    def fit(value: Any) -> Any:
        converted = []
        for choice in choices:
            try:
                result = choice(value)
            except (Misfit, ValueError, TypeError):
                continue
            if result is value:
                return value
            converted.append(result)
        if not converted:
            raise Misfit
        return converted[0]

    return fit


def _unchanged(before: abc.Iterable[Any], after: abc.Iterable[Any]) -> bool:
    return all(old is new for old, new in zip(before, after, strict=True))


def _collection(kind: Any, fit_item: Fit) -> Fit:
    def fit(value: Any) -> Any:
        if not isinstance(value, _COLLECTIONS):
            raise Misfit
        items = [fit_item(item) for item in value]
        if isinstance(value, kind) and _unchanged(value, items):
            return value
        if issubclass(_BUILT_AS[kind], abc.Set):
            _check_hashes(items)
        # A set's order changes from one process to the next.
        return _BUILT_AS[kind](sorted(items, key=repr) if isinstance(value, abc.Set) else items)

    return fit


def _check_hashes(items: list[Any]) -> None:
    """Python compares each pair of keys that share a hash, and no limit of the plan's applies here."""
    alike: dict[int, list[Any]] = {}
    for item in items:
        if item not in (others := alike.setdefault(hash(item), [])):
            others.append(item)
            if len(others) > _MOST_WITH_ONE_HASH:
                raise Misfit


def _row(fits: list[Fit]) -> Fit:
    def fit(value: Any) -> Any:
        if not isinstance(value, list | tuple) or len(value) != len(fits):
            raise Misfit
        items = tuple(fit_item(item) for fit_item, item in zip(fits, value, strict=True))
        return value if isinstance(value, tuple) and _unchanged(value, items) else items

    return fit


def _mapping(fit_key: Fit, fit_item: Fit) -> Fit:
    def fit(value: Any) -> Any:
        if not isinstance(value, dict):
            raise Misfit
        keys, items = [fit_key(key) for key in value], [fit_item(item) for item in value.values()]
        if _unchanged(value, keys) and _unchanged(value.values(), items):
            return value
        _check_hashes(keys)
        return dict(zip(keys, items, strict=True))

    return fit


def _check_records(value: Any) -> None:
    """Pydantic takes an instance on trust, but a plan can assign to the fields of one that a tool gave it."""
    inside: abc.Iterable[Any] = ()
    if isinstance(value, BaseModel):
        fields = dict(BaseModel.__iter__(value))
        given = fields["root"] if isinstance(value, RootModel) else fields
        if (
            dict(BaseModel.__iter__(type(value).model_validate(given, by_alias=False, by_name=True)))
            != fields
        ):
            raise Misfit
        inside = fields.values()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        hints: dict[str, Any] = {}
        with suppress(NameError):
            hints = get_type_hints(type(value), include_extras=True)
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            if item is not field.default:
                fitted = fit_for(hints.get(field.name, Any))(item)
                if fitted is not item and fitted != item:
                    raise Misfit
    elif isinstance(value, (*_COLLECTIONS, dict)):
        inside = value.values() if isinstance(value, dict) else value
    for item in inside:
        _check_records(item)


def _by_pydantic(annotation: Any) -> Fit:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
    except PydanticUserError:
        kind = get_origin(annotation) or annotation
        if kind is Annotated or not isinstance(kind, type):
            raise TypeError(f"values cannot be checked against {annotation!r}") from None
        return _exactly(dict if issubclass(kind, dict) else kind)

    def fit(value: Any) -> Any:
        _check_records(value)
        # A plan cannot name the host's model, so it passes a dict, or a model of its own like it.
        return adapter.validate_python(value, from_attributes=isinstance(value, BaseModel) or None)

    return fit
