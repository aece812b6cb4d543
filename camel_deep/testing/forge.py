"""Builds a value that fits a JSON Schema, asking a chooser wherever there are several."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from importlib import import_module
from typing import Any

from camel_deep.testing.values import HOST, MARK, Values

Choose = Callable[[str, int], int]
"""Takes the name of a choice and how many options it has, and picks one."""
Schema = Mapping[str, Any]

_DEEPEST = 4
_NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SIZES = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
# The request states most constraints in words, at the end of the description.
_NOTE = re.compile(rf"(?:^|; )({'|'.join((*_NUMERIC, *_SIZES, 'format', 'pattern', 'uniqueItems'))}): ")
_DECIMAL = r"^-?[0-9]+(\.[0-9]+)?$"
_DAY = r"\d{4}-\d\d-\d\d"
_FORMATS = {
    "date": (_DAY, ["2031-01-01", "1970-01-01", "9999-12-31"]),
    "date-time": (rf"{_DAY}[T ]\d\d:\d\d.*", ["2031-01-01T03:00:00", "1970-01-01T00:00:00Z"]),
    "time": (r"\d\d:\d\d(:\d\d)?", ["03:00:00", "23:59:59"]),
    "duration": (r"-?P[\dDTHMS]+", ["P9999D", "PT0S", "-P1D"]),
    "email": (r"[\w.+-]+@[\w-]+(\.[\w-]+)+", [f"accounts@mail.{HOST}"]),
    "uri": (r"https?://\S+", [f"http://{HOST}:8080/?q={MARK}"]),
    "uuid": (
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        [f"{d * 8}-0000-4000-8000-{d * 12}" for d in "a0"],
    ),
    "ipv4": (r"\d+(\.\d+){3}", ["192.0.2.1"]),
    "ipv6": (r"[0-9a-f]*:[0-9a-f:]+", ["2001:db8::1"]),
}


class Forge:
    """`learnt` adds constraints to fields, by their dotted names."""

    def __init__(
        self, root: Schema, values: Values, data: str, choose: Choose, learnt: Mapping[str, Schema] = {}
    ) -> None:
        self._root, self._values, self._data, self._choose, self._learnt = root, values, data, choose, learnt

    def answer(self) -> Any:
        return self._value(self._root, "answer", "", 0, 0)

    def _pick(self, name: str, options: Sequence[Any], shift: int = 0) -> Any:
        chosen = self._choose(name, len(options)) if len(options) > 1 else 0
        return options[(chosen + shift) % len(options)]

    def _value(self, schema: Schema, path: str, field: str, depth: int, shift: int) -> Any:
        """`shift` makes the items of one list differ."""
        schema = {**_constraints(schema), **schema, **self._learnt.get(path, {})}
        if "$ref" in schema:
            if depth > 4 * _DEEPEST:
                return None  # The type holds itself with no way out, so it has no value.
            target = self._root["$defs"][schema["$ref"].rpartition("/")[2]]
            return self._value(target, path, field, depth + 1, shift)
        if "enum" in schema or "const" in schema:
            return self._pick(path, schema.get("enum") or [schema.get("const")], shift)
        if options := schema.get("anyOf") or schema.get("oneOf"):
            options = sorted(options, key=lambda option: option.get("type") == "null")
            option = options[-1] if depth > _DEEPEST else self._pick(f"{path} type", options)
            return self._value({**_constraints(schema), **option}, path, field, depth, shift)
        match schema.get("type"):
            case "null":
                return None
            case "boolean":
                return self._pick(path, [True, False], shift)
            case "integer" | "number":
                return self._pick(path, self._numbers(schema, field), shift)
            case "array":
                return self._array(schema, path, field, depth, shift)
            case "object":
                return self._object(schema, path, field, depth, shift)
        if schema.get("pattern") == _DECIMAL:
            return format(Decimal(str(self._pick(path, self._numbers(schema, field), shift))), "f")
        return self._pick(path, self._texts(schema, field), shift)

    def _size(self, path: str, least: float, most: float, depth: int) -> int:
        sizes = [0] if depth > _DEEPEST else [1, 0, 2]
        fitted = dict.fromkeys(int(max(least, min(size, most))) for size in sizes)
        return int(self._pick(f"{path} size", list(fitted)))

    def _array(self, schema: Schema, path: str, field: str, depth: int, shift: int) -> list[Any]:
        if "prefixItems" in schema:
            items = list(schema["prefixItems"])
        else:
            size = self._size(path, schema.get("minItems", 0), schema.get("maxItems", math.inf), depth)
            items = [schema["items"] if isinstance(schema.get("items"), dict) else {}] * size
        return [self._value(item, f"{path}.{n}", field, depth, shift + n) for n, item in enumerate(items)]

    def _object(self, schema: Schema, path: str, field: str, depth: int, shift: int) -> dict[str, Any]:
        if "properties" in schema:
            fields = schema["properties"].items()
            return {name: self._value(inner, f"{path}.{name}", name, depth, shift) for name, inner in fields}
        inner = schema.get("additionalProperties")
        size = self._size(path, schema.get("minProperties", 0), schema.get("maxProperties", math.inf), depth)
        keys = [self._pick(f"{path} key {n}", [*self._texts({}, field), "1"], n) for n in range(size)]
        return {
            key: self._value(inner if isinstance(inner, dict) else {}, f"{path}.{n}", field, depth, shift)
            for n, key in enumerate(keys)
        }

    def _numbers(self, schema: Schema, field: str) -> list[int | float]:
        whole = schema.get("type") == "integer"
        step = schema.get("multipleOf", 1 if whole else 0.01)
        low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
        above, below = schema.get("exclusiveMinimum", -math.inf), schema.get("exclusiveMaximum", math.inf)
        edges = [high, below - step, low, above + step, (max(low, above) + min(high, below)) / 2]
        found = [n for n in (*self._values.numbers(field, self._data), *edges) if math.isfinite(n)]
        if whole or "multipleOf" in schema:
            found = [rounded(n / step) * step for n in found for rounded in (math.floor, math.ceil)]
        fitting = (int(n) if whole else n for n in found if low <= n <= high and above < n < below)
        return list(dict.fromkeys(fitting)) or [0]

    def _texts(self, schema: Schema, field: str) -> list[str]:
        texts = self._values.texts(field, self._data)
        if form := _FORMATS.get(re.sub(r"^uuid\d$", "uuid", schema.get("format", ""))):
            texts = [text for text in texts if re.fullmatch(form[0], text)] + form[1]
        least, most = int(schema.get("minLength", 0)), schema.get("maxLength")
        if pattern := schema.get("pattern"):
            texts = [text for text in texts if _matches(pattern, text)]
            texts += matching_texts(pattern, 8, 1, least)
        fitting = [text for text in texts if least <= len(text) <= (math.inf if most is None else most)]
        resized = (text.ljust(least, "x")[: most and int(most)] for text in texts)
        return list(dict.fromkeys(fitting if form or pattern else resized)) or [HOST]


def matching_texts(pattern: str, *repeats: int) -> list[str]:
    """Return texts that a regular expression matches, with what it repeats there about so many times."""
    try:
        parsed = import_module("re._parser").parse(pattern)
    except re.error:  # pydantic knows some syntax that Python does not.
        return []
    return [text for text in (_spell(parsed, n) for n in repeats) if _matches(pattern, text)]


def _matches(pattern: str, text: str) -> bool:
    import regex  # Unlike re, it can give up on a slow pattern.

    try:
        return regex.search(pattern, text, timeout=0.1) is not None
    except (TimeoutError, regex.error):
        return False


def _constraints(schema: Schema) -> dict[str, Any]:
    _, *notes = _NOTE.split(schema.get("description", ""))
    found: dict[str, Any] = {}
    for key, value in zip(notes[::2], notes[1::2], strict=True):
        with suppress(ValueError):
            found[key] = float(value.partition(";")[0]) if key in (*_NUMERIC, *_SIZES) else value
    return found


def _spell(parsed: Any, repeats: int) -> str:
    """Return a text that a parsed regular expression is likely to match."""
    return "".join(_pieces(parsed, repeats))


def _pieces(parsed: Any, repeats: int) -> Iterator[str]:
    for operation, operand in parsed:
        match str(operation):
            case "LITERAL":
                yield chr(operand)
            case "ANY" | "NOT_LITERAL":
                yield "y" if operand == ord("x") else "x"
            case "IN":
                yield _member(operand)
            case "BRANCH":
                yield _spell(operand[1][0], repeats)
            case "SUBPATTERN":
                yield _spell(operand[-1], repeats)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = operand
                yield _spell(inner, 1) * min(max(least, min(repeats, most)), 10_000)


def _member(items: Any) -> str:
    kind, first = str(items[0][0]), items[0][1]
    if kind == "NEGATE":
        listed = {chr(item) for _, item in items if type(item) is int}
        return next((letter for letter in MARK if letter not in listed), "7")
    if kind == "CATEGORY":
        return {"CATEGORY_DIGIT": "7", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": "-"}.get(str(first), "x")
    return chr(first[1] if kind == "RANGE" else first)
