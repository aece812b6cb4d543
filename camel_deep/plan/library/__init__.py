"""The built-ins, methods and modules of the plan language. Importing a module below registers it."""

from __future__ import annotations

import ast
from typing import Any

from camel_deep.plan.library import (  # noqa: F401
    classes,
    copies,
    core,
    dates,
    files,
    formatting,
    iterators,
    json_text,
    mappings,
    numbers,
    patterns,
    records,
    sequences,
    sets,
    text,
)
from camel_deep.plan.library.table import BUILTINS, CLASS_MEMBERS, METHODS, MODULES
from camel_deep.plan.site import CONSTRUCTORS
from camel_deep.plan.values import Builtin, Does

__all__ = ["BUILTINS", "COPIED_ATTRIBUTES", "DOES_BY_NAME", "MODULES", "files", "imported"]

_WITHOUT_IMPORT = {
    "pydantic": "BaseModel Field EmailStr ValidationError",
    "typing": "Any Optional Union Literal List Dict",
    "enum": "Enum",
    "datetime": "date datetime timedelta timezone",
    "decimal": "Decimal",
    "collections": "Counter defaultdict",
}
for _module, _names in _WITHOUT_IMPORT.items():
    BUILTINS.update({name: MODULES[_module].members[name] for name in _names.split()})
for _module in (
    "math",
    "json",
    "re",
    "csv",
    "io",
    "statistics",
    "collections",
    "itertools",
    "string",
    "copy",
):
    BUILTINS[_module] = MODULES[_module]
MODULES["collections"].members["abc"] = MODULES["collections.abc"]

COPIED_ATTRIBUTES = frozenset({"args", "value", "fieldnames", "filename", "errno", "strerror"})
"""Attributes whose value may be a fresh container."""


def _does_by_name() -> dict[str, int]:
    """Return all that `x.name(...)` might do, whatever `x` is."""
    named = [(name, known) for name, table in METHODS.items() for known in table.values()]
    for table in (*CLASS_MEMBERS.values(), *(module.members for module in MODULES.values())):
        named += table.items()
    does: dict[str, int] = {}
    for name, member in named:
        known = CONSTRUCTORS.get(member, member) if isinstance(member, type) else member
        if isinstance(known, Builtin | type):
            does[name] = does.get(name, Does.NOTHING) | getattr(known, "does", Does.NOTHING)
    return does


DOES_BY_NAME = _does_by_name()


def imported(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> Any:
    """Return what a checked import binds."""
    if isinstance(statement, ast.ImportFrom):
        return MODULES[statement.module or ""].members[alias.name]
    return MODULES[alias.name if alias.asname else alias.name.partition(".")[0]]
