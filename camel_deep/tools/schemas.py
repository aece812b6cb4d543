"""Makes Python signatures from JSON schemas. It fetches nothing, and runs no pattern of a schema's."""

from __future__ import annotations

import keyword
import re
from inspect import Parameter
from types import GenericAlias
from typing import Any, Literal, NotRequired, Union
from urllib.parse import unquote

from pydantic import ConfigDict
from typing_extensions import TypedDict

_JSON_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict, "null": None}
_make_typed_dict: Any = TypedDict  # A type checker takes a direct call for a declaration.
_MAX_DEPTH = 24
_MAX_NODES = 2_000
"""References can make a short schema stand for a huge one. What lies beyond these limits is `Any`."""


def identifier(name: str) -> str:
    """Return the nearest name that a plan can write."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")
    if not name or name[0].isdigit():
        return f"arg_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


class Schema:
    """One schema, in its standard spelling or in Gemini's. With `records`, objects get their fields."""

    def __init__(self, root: Any, name: str, *, records: bool) -> None:
        self._root = root
        self._name = name
        self._records = records
        self._nodes = 0
        self._depth = 0
        self._made: dict[int, Any] = {}
        top = self._followed(root)
        self.properties: dict[str, Any] = _properties(top)
        self.required = _required(top)

    def parameters(self) -> dict[str, Parameter]:
        """Return the properties as parameters, by their names in the schema. Raises ValueError."""
        if len(set(map(identifier, self.properties))) < len(self.properties):
            raise ValueError(
                f"two parameters of the tool {self._name} have the same name in Python: rename one"
            )
        return {
            wire: Parameter(
                identifier(wire),
                Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if wire in self.required else self.keyword(wire, "default"),
                annotation=self.annotation(self.properties[wire], f"{self._name}_{wire}"),
            )
            for wire in sorted(self.properties, key=lambda wire: wire not in self.required)
        }

    def keyword(self, wire: str, key: str) -> Any:
        """Return what one property says under `key`, or None."""
        return self._followed(self.properties[wire]).get(key)

    def annotation(self, schema: Any, name: str) -> Any:
        """Return the type for a part of the schema. A record's class is named after `name`."""
        self._nodes += 1
        if self._nodes > _MAX_NODES or self._depth > _MAX_DEPTH:
            return Any
        self._depth += 1
        kind = self._annotation(self._followed(schema), name)
        self._depth -= 1
        return kind

    def _annotation(self, schema: dict[str, Any], name: str) -> Any:
        kind = schema.get("type")
        choices = schema.get("anyOf") or schema.get("any_of") or schema.get("oneOf")
        if schema.get("nullable"):
            choices = [{**schema, "nullable": False}, {"type": "null"}]
        elif isinstance(kind, list):
            choices = [{**schema, "type": str(each)} for each in kind]
        elif kind is not None and schema.get("properties"):
            choices = None  # They only say which of the properties go together.
        if choices and isinstance(choices, list):
            kinds = [self.annotation(choice, name) for choice in choices]
            return Any if Any in kinds else Union[tuple(kinds)]  # noqa: UP007
        kind = str(kind).lower()
        listed = [schema["const"]] if "const" in schema else schema.get("enum")
        if kind in ("string", "none") and isinstance(listed, list):
            texts = tuple(each for each in listed if isinstance(each, str))
            if texts and (kind == "string" or len(texts) == len(listed)):
                return Literal[texts]
        if kind == "array":
            items = None if "prefixItems" in schema else schema.get("items")
            return GenericAlias(list, self.annotation(items, name))
        if kind == "object" and self._records and _properties(schema):
            return self._record(schema, name)
        return _JSON_TYPES.get(kind, Any)

    def _record(self, schema: dict[str, Any], name: str) -> Any:
        properties, required = _properties(schema), _required(schema)
        if id(properties) not in self._made:
            self._made[id(properties)] = dict  # For a record that holds its own kind.
            if all(re.fullmatch(r"[\w$@.-]+", key, re.ASCII) for key in properties):
                fields = {key: self.annotation(each, f"{name}_{key}") for key, each in properties.items()}
                fields |= {key: NotRequired[kind] for key, kind in fields.items() if key not in required}
                record = _make_typed_dict(identifier(name).title().replace("_", ""), fields)
                closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
                record.__pydantic_config__ = ConfigDict(strict=True, extra="forbid" if closed else "allow")
                self._made[id(properties)] = record
        return self._made[id(properties)]

    def _followed(self, schema: Any) -> dict[str, Any]:
        """Resolve references into this document. Any other stands for anything."""
        for _ in range(_MAX_DEPTH):
            if not isinstance(schema, dict):
                break
            if isinstance(parts := schema.get("allOf"), list) and len(parts) == 1:
                key, target = "allOf", parts[0]
            elif "$ref" in schema:
                key, target = "$ref", self._target(schema["$ref"])
            else:
                return schema
            beside = {name: value for name, value in schema.items() if name != key}
            schema = {**target, **beside} if isinstance(target, dict) else beside
        return {}

    def _target(self, reference: Any) -> Any:
        if not isinstance(reference, str) or reference.partition("/")[0] != "#":
            return None
        found = self._root
        for step in reference.split("/")[1:]:
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        return found


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _required(schema: dict[str, Any]) -> frozenset[str]:
    required = schema.get("required")
    return (
        frozenset(name for name in required if isinstance(name, str))
        if isinstance(required, list)
        else frozenset()
    )
