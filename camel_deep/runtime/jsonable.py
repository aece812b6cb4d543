"""Turns a call's arguments into what strict JSON can hold, for `--json` and for ADK events."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from typing import Any

_DEEPEST = 40
_LARGEST_INTEGER_BITS = 2_000  # Python refuses to write or read much longer ones in decimal.


def jsonable(value: Any, depth: int = 0) -> Any:
    """Keep what JSON has a type for, and describe the rest in a string."""
    if isinstance(value, Enum):
        return jsonable(value.value, depth)
    if isinstance(value, str):
        # A lone surrogate, as from a file name that is not UTF-8, is an error to most JSON libraries.
        return value if value.isascii() else value.encode("utf-8", "backslashreplace").decode()
    if isinstance(value, int):
        return value if value.bit_length() <= _LARGEST_INTEGER_BITS else hex(value)
    if value is None or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, type):
        return value.__name__
    if depth >= _DEEPEST:
        return "..."
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        value = {name: getattr(value, name) for name in names if not name.startswith("_")}
    elif hasattr(type(value), "model_fields"):
        value = dict(value)
    if isinstance(value, Mapping):
        return {str(jsonable(key, depth + 1)): jsonable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item, depth + 1) for item in value]
    return jsonable(str(value))
