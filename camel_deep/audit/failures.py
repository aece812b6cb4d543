"""A tool's exception as JSON, and back: its name, its text, and the classes that can catch it."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import PydanticCustomError, ValidationError

from camel_deep.audit.classes import loaded
from camel_deep.audit.values import Codec, Unrecordable

_NAMEABLE = frozenset(
    {"builtins", "_csv", "decimal", "json.decoder", "re", "statistics", "camel_deep.models.errors"}
)
"""The modules of the exceptions that a plan can name. No other class is ever made from a record."""
_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    json.JSONDecodeError: ("msg", "pos", "lineno", "colno"),
}


def pack_error(error: Exception, codec: Codec) -> dict[str, Any]:
    """Return all that a plan can learn from `error`."""
    kind = type(error)
    names = [name for base, names in _ATTRIBUTES.items() if isinstance(error, base) for name in names]
    state = {name: getattr(error, name) for name in names if getattr(error, name, None) is not None}
    if isinstance(error, ValidationError):
        problems = [(each["type"], each["loc"], each["msg"], each["input"]) for each in error.errors()]
        state = {"title": error.title, "problems": problems}
    texts = {"str": _attempt(str, error), "repr": _attempt(repr, error)}
    try:
        details = codec.pack(texts | {"args": error.args, "state": state})
    except Unrecordable:
        details = codec.pack(texts | {"args": (texts["str"],), "state": {}})
    nameable = [base for base in kind.__mro__ if base.__module__ in _NAMEABLE and issubclass(base, Exception)]
    return {
        "name": kind.__name__,
        "module": kind.__module__,
        "declared": getattr(sys.modules.get(kind.__module__), "__dict__", {}).get(kind.__name__) is kind,
        "bases": [[base.__module__, base.__qualname__] for base in nameable],
        "details": details,
    }


def _attempt(show: Any, error: Exception) -> str:
    with suppress(Exception):
        return str(show(error))
    return ""


def unpack_error(packed: dict[str, Any], codec: Codec) -> Exception:
    """Return an exception that reads as the original did. None of the host's code runs."""
    details = codec.unpack(packed["details"])
    state = details["state"]
    if "problems" in state:
        problems: Any = [
            {"type": PydanticCustomError(sort, "{text}", {"text": text}), "loc": place, "input": given}
            for sort, place, text, given in state["problems"]
        ]
        return ValidationError.from_exception_data(state["title"], problems)
    found = (loaded(module, path) for module, path in packed["bases"] if module in _NAMEABLE)
    bases: Any = tuple(base for base in found if base is not None and issubclass(base, Exception))
    if packed["bases"][0] == [packed["module"], packed["name"]]:
        with suppress(Exception):
            error = _made(bases[0], details)
            if (str(error), repr(error)) == (details["str"], details["repr"]):
                return error
    error = _made(_stand_in(packed["module"], packed["name"], packed["declared"], bases), details)
    vars(error)["recorded"] = details["str"], details["repr"]
    return error


def _made(kind: Any, details: dict[str, Any]) -> Exception:
    error: Exception = kind.__new__(kind)
    error.args = details["args"]
    for name, value in details["state"].items():
        setattr(error, name, value)
    return error


@lru_cache(maxsize=1024)
def _stand_in(module: str, name: str, declared: bool, bases: tuple[type, ...]) -> type:
    body = {
        "__module__": module,
        "__str__": lambda error: error.recorded[0],
        "__repr__": lambda error: error.recorded[1],
        "_stands_for_declared": declared,
    }
    # A group cannot be made without its members, which no plan can reach.
    return type(name, tuple(base for base in bases if base is not ExceptionGroup), body)
