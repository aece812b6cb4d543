"""Which values are types. A string never is: `typing` and pydantic would evaluate it as code."""

from __future__ import annotations

import threading
import types
import typing
from collections import abc
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

_MOST_CHARACTERS = 20_000
_MOST_ARGUMENTS = 2_000
_CACHES = threading.RLock()
_ALIASES = (types.GenericAlias, types.UnionType)

GENERICS: dict[str, Any] = {
    name: getattr(typing, name)
    for name in (
        *("Any", "Optional", "Union", "Literal", "Annotated", "List", "Dict", "Set", "FrozenSet", "Tuple"),
        *("Sequence", "Mapping", "Iterable", "Iterator", "Callable", "DefaultDict", "Type"),
    )
}
_FORMS = {id(form) for form in GENERICS.values()}
_SUBSCRIPTABLE = {list, dict, set, frozenset, tuple, abc.Sequence, abc.Mapping}


def is_type(value: Any) -> bool:
    """Say whether `value` is a class or a generic such as `list[str]`."""
    return (
        isinstance(value, (type, *_ALIASES))
        or id(value) in _FORMS
        or (type(value).__module__ == "typing" and typing.get_origin(value) is not None)
    )


def mentions(form: Any, classes: set[type]) -> bool:
    """Say whether a type is one of `classes`, or is built from one."""
    if isinstance(form, type) and form in classes:
        return True
    return any(mentions(argument, classes) for argument in typing.get_args(form) if is_type(argument))


def require_type(value: Any) -> Any:
    """Return `value` if it can be an annotation."""
    if value is None or is_type(value):
        return value
    raise TypeError(f"expected a type such as str or list[int], not a {type(value).__name__}")


@contextmanager
def uncached() -> Iterator[None]:
    """Empty `typing`'s caches, which would show which of two equal types was written first."""
    with _CACHES:
        for clear in typing._cleanups:  # type: ignore[attr-defined]
            clear()
        yield


def parameterize(generic: Any, index: Any) -> Any:
    """Return `generic[index]`."""
    arguments = index if isinstance(index, tuple) else (index,)
    if len(arguments) > _MOST_ARGUMENTS:
        raise TypeError("this type is too large")
    if generic is typing.Literal:
        if not all(item is None or isinstance(item, str | int | float | Enum) for item in arguments):
            raise TypeError("Literal takes strings, numbers, booleans, enum members or None")
    elif generic is typing.Annotated:
        require_type(arguments[0])
    elif id(generic) in _FORMS or generic in _SUBSCRIPTABLE:
        for item in arguments:
            if item is not Ellipsis:
                require_type(item)
    else:
        raise TypeError(f"type {generic!r} is not subscriptable")
    with uncached():
        return _bounded(generic[index])


def union(left: Any, right: Any) -> Any:
    """Return `left | right`."""
    with uncached():
        return _bounded(require_type(left) | require_type(right))


def _bounded(form: Any) -> Any:
    # Doubling a type in a loop would make one that takes for ever to hash or print.
    if len(repr(form)) > _MOST_CHARACTERS:
        raise TypeError("this type is too large")
    return form
