"""Made-up results for the tools that a rehearsal does not call, shaped so that the plan can go on."""

from __future__ import annotations

import ast
import builtins
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from inspect import Signature
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from camel_deep.labels import Labeled
from camel_deep.policy import Policy
from camel_deep.testing.forge import Choose, Forge, Schema
from camel_deep.testing.values import MARK, Values, constants_in, nodes_of

_MOST_KEYS = 24
_SCALARS = ("string", "integer", "boolean", "null")
_ANYTHING = ("string", "array", "object", "integer", "boolean", "null")
_MOST_NESTING = 2


class Props:
    """What a trusted source gives is a sample, and the rest is the attacker's."""

    def __init__(self, policy: Policy, plan: str, values: Values) -> None:
        self.values, self._samples = values, _Samples((), policy, plan)
        self.first_sample = self._samples.texts("", "")[0]
        """A trusted source's text, until the search changes it."""
        nodes = nodes_of(plan)
        self._keys = list(dict.fromkeys(key for node in nodes for key in _keys_in(node)))[:_MOST_KEYS]
        self._errors = list(dict.fromkeys(kind for node in nodes for kind in _caught_by(node)))
        self._forms: dict[int, tuple[Any, TypeAdapter[Any], Schema]] = {}

    def value(
        self, kind: Any, choose: Choose, is_trusted: Callable[[str], bool] = lambda field: False
    ) -> Any:
        """Return a value of a type, or None if that cannot be made from JSON. A field is a dotted name."""
        if kind is Labeled:
            return Labeled(self.value(Any, choose))

        def values_at(path: str) -> Values:
            field = ".".join(step for step in path.split(".")[1:] if not step.isdigit())
            return self._samples if is_trusted(field) else self.values

        with suppress(PydanticUserError, ValueError):
            if id(kind) not in self._forms:
                made: TypeAdapter[Any] = TypeAdapter(Any if kind is Signature.empty else kind)
                self._forms[id(kind)] = kind, made, made.json_schema()
            _, adapter, schema = self._forms[id(kind)]
            with suppress(ValueError):  # A schema does not say that a dict's keys are numbers.
                return adapter.validate_json(
                    json.dumps(_Shaper(schema, values_at, choose, self._keys).answer())
                )
            return adapter.validate_json(json.dumps(_Shaper(schema, values_at, choose, None).answer()))
        return None

    def error(self, choose: Choose) -> Exception | None:
        """Return nothing, or an error that the plan catches."""
        chosen = choose("error", 1 + len(self._errors)) if self._errors else 0
        return self._errors[chosen - 1](self.values.texts("", "")[0]) if chosen else None


class _Samples(Values):
    """They suit the policy as the attacker's values do, and differ from them."""

    def texts(self, field: str, data: str) -> list[str]:
        return [text.replace(MARK, "sample") for text in super().texts(field, data)]


class _Shaper(Forge):
    """Fills in what a type leaves open: a dict gets the `keys` that the plan uses, and `Any` each shape."""

    def __init__(
        self, root: Schema, values_at: Callable[[str], Values], choose: Choose, keys: list[str] | None
    ) -> None:
        super().__init__(root, values_at(""), "", choose)
        self._values_at, self._keys, self._nesting = values_at, keys, 0

    def _value(self, schema: Schema, path: str, field: str, depth: int, shift: int) -> Any:
        self._values = self._values_at(path)
        if schema.keys() & {"type", "$ref", "enum", "const", "anyOf", "oneOf"}:
            return super()._value(schema, path, field, depth, shift)
        kind = self._pick(f"{path} shape", _ANYTHING if self._nesting < _MOST_NESTING else _SCALARS)
        self._nesting += 1
        value = super()._value({"type": kind}, path, field, depth, shift)
        self._nesting -= 1
        return value

    def _object(self, schema: Schema, path: str, field: str, depth: int, shift: int) -> dict[str, Any]:
        if "properties" in schema:
            return super()._object(schema, path, field, depth, shift)
        if not self._size(path, 0, 1, depth):
            return {}
        if "propertyNames" in schema:
            keys = [str(self._value({"type": "string", **schema["propertyNames"]}, path, field, depth, 0))]
        elif self._keys is None:
            keys = ["1"]
        else:
            keys = [self._pick(f"{path} key", self._texts({}, field)), *self._keys]
        inner = schema.get("additionalProperties")
        inner = inner if isinstance(inner, dict) else {}
        return {
            key: self._value(inner, f"{path}.{key if n else 0}", key, depth + 1, shift)
            for n, key in enumerate(keys)
        }


def _keys_in(node: ast.AST) -> Iterator[str]:
    """The members of a `Literal[...]` count too, since an answer may be used as a key."""
    match node:
        case ast.Subscript(slice=key) | ast.Call(func=ast.Attribute(attr="get" | "pop"), args=[key, *_]):
            yield from (each for each in constants_in(key) if isinstance(each, str))


def _caught_by(node: ast.AST) -> Iterator[type[Exception]]:
    if isinstance(node, ast.ExceptHandler):
        for name in ast.walk(node.type or ast.Name("Exception")):
            kind = getattr(builtins, name.id, None) if isinstance(name, ast.Name) else None
            if isinstance(kind, type) and issubclass(kind, Exception):
                yield kind
