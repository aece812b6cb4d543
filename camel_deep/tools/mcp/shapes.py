"""One pinned tool as a plan sees it: its name and signature, and its values in each direction."""

from __future__ import annotations

import builtins
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from inspect import Signature
from typing import Any

from pydantic import TypeAdapter, ValidationError

from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.errors import quoted
from camel_deep.tools.mcp.client import Reply
from camel_deep.tools.mcp.declared import Declared
from camel_deep.tools.mcp.definitions import Definition, visible
from camel_deep.tools.mcp.endpoints import McpError
from camel_deep.tools.schemas import Schema, identifier

BUILT_IN_TOOLS = frozenset(
    {
        *("ls", "glob", "grep", "read_file", "write_file", "edit_file", "delete_file"),
        *("execute", "run_python", "fetch_url", "http_request"),
        *("extract", "query_ai_assistant", "observe", "task", "edit_lines", "remember"),
        *("use_skill", "read_reference", "run_script", *TODO_TOOLS),
    }
)
"""Taken whether or not a run has them, since the policy's rules and sources for them still stand."""

_PLAN_NAMES = frozenset({*dir(builtins), "stdin"})
_WRAPPERS = (["result"], ["content"])
"""A structured result had to be an object, so servers wrap a plain value in one of these."""


def shapes_of(declared: Declared, definitions: list[Definition]) -> list[Shape]:
    """Raises PolicyError for tools that plans could not safely be given."""
    shapes: dict[str, Shape] = {}
    prefix = declared.server.prefix
    filter_key, prefix_key = (
        ("tool_filter", "tool_name_prefix") if declared.from_host else ("tools", "prefix")
    )
    leave_out = f"leave it out of {filter_key}"
    for definition in definitions:
        wire = definition["name"]
        name = identifier(f"{prefix}_{wire}" if prefix else wire)
        if name in BUILT_IN_TOOLS or name in _PLAN_NAMES or name.startswith("browser_"):
            problem = f"its tool {quoted(wire)} would be named {name}, which is kept for a built-in"
            raise declared.fail(problem, f"give the server another {prefix_key}, or {leave_out}")
        if name in shapes:
            raise declared.fail(f"two of its tools would be named {name}", leave_out)
        try:
            shapes[name] = Shape(name, definition)
        except ValueError:
            problem = f"two parameters of its tool {quoted(wire)} have the same name in Python"
            raise declared.fail(problem, leave_out) from None
    return list(shapes.values())


class Shape:
    def __init__(self, name: str, definition: Definition) -> None:
        self.name = name
        self.definition = definition
        self._input = Schema(definition["inputSchema"], name, records=True)
        self._parameters = self._input.parameters()
        self._wrapper: str | None = None
        self._returns: Any = str
        if (schema := definition.get("outputSchema")) is not None:
            output = Schema(schema, name, records=True)
            if list(output.properties) in _WRAPPERS and output.required == set(output.properties):
                ((self._wrapper, schema),) = output.properties.items()
            self._returns = output.annotation(schema, f"{name}_result")
        self.signature = Signature(list(self._parameters.values()), return_annotation=self._returns)

    @property
    def description(self) -> str:
        """With hidden characters escaped, as the reviewer saw them."""
        lines = [self.definition.get("description") or self.definition.get("title") or ""]
        for wire, parameter in self._parameters.items():
            if isinstance(note := self._input.keyword(wire, "description"), str) and note.strip():
                lines.append(f"{parameter.name}: {note.strip()}")
        return visible("\n".join(lines)).strip()

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return what to send. Defaults are sent too, since the policy judged them."""
        return {
            wire: _as_json(values[parameter.name])
            for wire, parameter in self._parameters.items()
            if values[parameter.name] is not None or parameter.default is not None
        }

    def result(self, reply: Reply) -> Any:
        """Return a value of the pinned type, so that the pins and not the reply decide its shape."""
        if "outputSchema" not in self.definition:
            if not reply.content and reply.structured is not None:
                return json.dumps(reply.structured, ensure_ascii=False)
            return "\n".join(map(_as_text, reply.content))
        try:
            value = reply.structured if self._wrapper is None else reply.structured[self._wrapper]
            self._adapter.validate_python(value, strict=True)
        except (KeyError, TypeError, ValidationError):
            raise McpError(f"{self.name} ran, but its result does not fit its pinned schema") from None
        return value

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._returns)


def _as_json(value: Any) -> Any:
    """Convert nothing that the server could read otherwise than the policy did."""
    if isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) == value:
        return float(value)
    if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is str:
        value.encode()  # A lone surrogate cannot be sent.
        return value
    if type(value) in (list, tuple):
        return list(map(_as_json, value))
    if type(value) is dict and all(type(key) is str for key in value):
        return {_as_json(key): _as_json(item) for key, item in value.items()}
    raise TypeError(f"an MCP tool takes only JSON values, and this {type(value).__name__} is not one")


def _as_text(block: dict[str, Any]) -> str:
    """A link is never followed. Images, sound and other bytes become `data:` URLs."""
    block = block.get("resource", block)
    if "text" in block:
        return str(block["text"])
    if (data := block.get("data", block.get("blob"))) is not None:
        return f"data:{block.get('mimeType', 'application/octet-stream')};base64,{data}"
    return str(block.get("uri", ""))
