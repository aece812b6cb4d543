"""Writes tools as Python stubs. The planner never sees a value, so every record class is spelled out."""

from __future__ import annotations

import dataclasses
import inspect
import textwrap
import types
import typing
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import AnyUrl, BaseModel
from typing_extensions import is_typeddict


class ToolStub(NamedTuple):
    name: str
    signature: inspect.Signature
    description: str


def write_stubs(tools: Iterable[tuple[str, inspect.Signature, str]]) -> str:
    """The same tools always give the same text."""
    writer = _Writer()
    functions = [writer.function(ToolStub(*tool)) for tool in sorted(tools, key=lambda tool: tool[0])]
    return "\n".join([*writer.classes, *functions])


class _Writer:
    def __init__(self) -> None:
        self.classes: list[str] = []
        self._names: dict[type, str] = {}

    def function(self, tool: ToolStub) -> str:
        parameters = [
            parameter.replace(
                annotation=self._verbatim(parameter.annotation),
                default=parameter.empty
                if parameter.default is parameter.empty
                else _Text(_value(parameter.default)),
            )
            for parameter in tool.signature.parameters.values()
        ]
        returns = self._verbatim(tool.signature.return_annotation)
        head = f"def {tool.name}{inspect.Signature(parameters, return_annotation=returns)}:"
        text = textwrap.indent(inspect.cleandoc(tool.description).replace('"""', "'''"), "    ").strip()
        return f'{head}\n    """{text}"""' if text else f"{head} ..."

    def _verbatim(self, annotation: Any) -> Any:
        return annotation if annotation is inspect.Parameter.empty else _Text(self._type(annotation))

    def _type(self, kind: Any) -> str:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if kind is None or kind is type(None):
            return "None"
        if kind is Ellipsis:
            return "..."
        if isinstance(kind, str | typing.ForwardRef):
            return kind if isinstance(kind, str) else kind.__forward_arg__
        if origin in (typing.Annotated, typing.Required, typing.NotRequired):
            return self._type(arguments[0])
        if origin is typing.Literal:
            return f"Literal[{', '.join(map(_value, arguments))}]"
        if origin in (typing.Union, types.UnionType):
            return " | ".join(dict.fromkeys(map(self._type, arguments)))
        if origin is not None:
            inner = f"[{', '.join(map(self._type, arguments))}]" if arguments else ""
            return self._type(origin) + inner
        if isinstance(kind, typing.NewType):
            return self._type(kind.__supertype__)
        if not isinstance(kind, type):
            return "Any"
        if issubclass(kind, PurePath | UUID | AnyUrl):
            return "str"  # They reach a plan as text.
        if issubclass(kind, Enum | BaseModel) or dataclasses.is_dataclass(kind) or is_typeddict(kind):
            return self._define(kind)
        return kind.__name__

    def _define(self, kind: type) -> str:
        if kind in self._names:
            return self._names[kind]
        name = "".join(filter(lambda letter: letter.isalnum() or letter == "_", kind.__name__))
        while name in self._names.values():
            name += "_"
        self._names[kind] = name  # Before its fields, which may refer back to it.
        if issubclass(kind, Enum):
            base, lines = "(Enum)", [f"{member.name} = {_value(member.value)}" for member in kind]
        else:
            base = "(TypedDict)" if is_typeddict(kind) else ""
            lines = [
                f"{field}: {self._type(annotation)}" + (f"  # {' '.join(note.split())}" if note else "")
                for field, annotation, note in _fields(kind)
                if not field.startswith("_")
            ]
        self.classes.append("\n    ".join([f"class {name}{base}:", *(lines or ["..."])]))
        return name


class _Text(str):
    """Shows as itself inside a signature."""

    def __repr__(self) -> str:
        return str(self)


def _fields(kind: type) -> list[tuple[str, Any, str | None]]:
    if issubclass(kind, BaseModel):
        return [(name, field.annotation, field.description) for name, field in kind.model_fields.items()]
    try:
        hints = typing.get_type_hints(kind)
    except NameError:  # A class defined in a function can name types that are out of reach.
        hints = dict(kind.__annotations__)
    names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else hints
    return [(name, hints.get(name, Any), None) for name in names]


def _value(value: Any) -> str:
    """A default as source. Any other object's repr could hold an address, the time or a secret."""
    if isinstance(value, Enum):
        return _value(value.value)
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, str) and value.isprintable() and not {'"', "\\"} & set(value):
        return f'"{value}"'
    if isinstance(value, date | time | timedelta):
        return "..."
    if value is None or isinstance(value, str | int | float | Decimal):
        return repr(value)
    return repr(value) if type(value) in (list, tuple, dict) and not value else "..."
