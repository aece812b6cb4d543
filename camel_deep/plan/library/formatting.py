"""f-strings, `%`, `format` and `str.format`, with widths that are paid for and no way to a host attribute."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import Any

from camel_deep.labels import CLEAN
from camel_deep.plan.heap import Value
from camel_deep.plan.library.table import PROPERTIES, function, method
from camel_deep.plan.machine import Machine
from camel_deep.plan.plain import DATES, SCALARS, Flattener, ShownRecord, width
from camel_deep.plan.site import Site

CONVERSIONS: dict[str, Any] = {"s": str, "r": repr, "a": ascii}
_MOST_DIGITS = 30
_LONGEST_SPEC = 1_000
_NUMBER = re.compile(r"\d+")
# No group is possessive: before Python 3.11.5, one that failed half way kept what it had read.
_DIRECTIVE = re.compile(r"%(?:\([^()]*+\))?[-#0 +]*+(\*|\d*+)(?:\.(\*|\d*+))?")
_ACCESS = re.compile(r"\.([^.\[]+)|\[([^\]]+)\]")


def _width(digits: str) -> int:
    # Python takes any script's digits, and any number of zeros in front.
    return int(digits or 0) if len(digits) <= _MOST_DIGITS else 10**_MOST_DIGITS


def joined(vm: Machine, pieces: list[str]) -> str:
    """Join pieces, which may all be one long string, within the memory limit."""
    vm.reserve(sum(map(len, pieces)) * max(map(width, pieces), default=1))
    return "".join(pieces)


def format_plain(vm: Machine, plain: Any, spec: Any) -> str:
    """Return `format(plain, spec)`."""
    if isinstance(spec, str):
        if len(spec) > _LONGEST_SPEC:
            raise ValueError("the format specifier is too long")
        widest = (
            256 * len(spec)
            if isinstance(plain, DATES)
            else max(map(_width, _NUMBER.findall(spec)), default=0)
        )
        vm.reserve(4 * widest)
    return format(plain, spec)


def percent(site: Site, left: Value, right: Value) -> Value:
    """Return `text % values`."""
    vm, flattener = site.vm, Flattener(site)
    template, values = flattener.each((left, right))
    vm.depend(flattener.label.selected)
    text = template if isinstance(template, str) else template.decode("latin-1")
    vm.spend(text.count("%"))
    given = values if isinstance(values, tuple) else ()
    starred = max((abs(item) for item in given if isinstance(item, int)), default=0)
    if "%(" in text.replace("%%", "") and not isinstance(values, dict):
        # Python would subscript anything with the name, and a type compiles such a subscript.
        raise TypeError("format requires a mapping")
    if isinstance(values, dict):
        # A name can be repeated, and can hold brackets that hide the width from the pattern.
        size = text.count("%(") * (flattener.size - len(text))
        if re.search(r"%\([^()]*+\(", text):
            size += 4 * sum(map(_width, _NUMBER.findall(text)))
        vm.reserve(size)
    widths = [part for directive in _DIRECTIVE.findall(text) for part in directive]
    vm.reserve(4 * sum(starred if part == "*" else _width(part) for part in widths))
    return site.computed(template % values)


@function("format")
def _format(site: Site, value: Value, spec: Value = ("", CLEAN), /) -> Value:
    return site.computed(format_plain(site.vm, *site.plain_each((value, spec))))


class _Formatter(string.Formatter):
    def __init__(self, vm: Machine) -> None:
        self.vm = vm

    def fill(self, template: str, args: Sequence[Any], named: Any, depth: int = 0) -> str:
        if depth > 1:
            raise ValueError("Max string recursion exceeded")
        pieces = []
        for literal, field, spec, conversion in self.parse(template):
            self.vm.spend(1)
            pieces.append(literal)
            if field is not None:
                value = self.convert_field(self._find(field, args, named), conversion)
                inner = self.fill(spec, args, named, depth + 1) if spec and "{" in spec else spec
                pieces.append(format_plain(self.vm, value, inner))
                self.vm.reserve(len(pieces[-1]))
        return joined(self.vm, pieces)

    _next_index: int | None = 0
    _counted = False

    def _find(self, field: str, args: Sequence[Any], named: Any) -> Any:
        first = re.split(r"[.\[]", field, maxsplit=1)[0]
        value = args[self._position(first, len(args))] if not first or first.isdecimal() else named[first]
        position = len(first)
        while position < len(field):
            self.vm.spend(1)
            access = _ACCESS.match(field, position)
            if access is None:
                raise ValueError("invalid field name in format string")
            name, key = access.groups()
            value = _attribute(value, name) if name else _item(value, int(key) if key.isdecimal() else key)
            position = access.end()
        return value

    def _position(self, digits: str, count: int) -> int:
        if self._counted if digits else self._next_index is None:
            raise ValueError("cannot mix automatic and manual field numbering")
        index = int(digits) if digits else self._next_index or 0
        self._next_index, self._counted = (None, False) if digits else (index + 1, True)
        if index >= count:
            raise IndexError(f"Replacement index {index} out of range for positional args tuple")
        return index


def _attribute(plain: Any, name: str) -> Any:
    if isinstance(plain, ShownRecord) and name in plain.fields:
        return plain.fields[name]
    if isinstance(plain, tuple) and name in getattr(plain, "_fields", ()):
        return plain[plain._fields.index(name)]  # type: ignore[attr-defined]
    if any(name in PROPERTIES.get(kind, ()) for kind in type(plain).__mro__):
        found = getattr(plain, name)
        # An error or an enum member can come from a tool, and hold the host's objects.
        if type(found) in SCALARS:
            return found
    raise AttributeError(f"'{type(plain).__name__}' object has no attribute '{name}' that a format can read")


def _item(plain: Any, key: int | str) -> Any:
    if not isinstance(plain, dict | list | tuple | str | bytes | range):
        raise TypeError(f"'{type(plain).__name__}' object is not subscriptable")
    return plain[key]  # type: ignore[index]


@method(str, "format")
def _str_format(site: Site, self: Value, /, *args: Value, **kwargs: Value) -> Value:
    template, *values = site.plain_each((self, *args, *kwargs.values()))
    named = dict(zip(kwargs, values[len(args) :], strict=True))
    return site.computed(_Formatter(site.vm).fill(template, values[: len(args)], named))


@method(str, "format_map")
def _format_map(site: Site, self: Value, mapping: Value, /) -> Value:
    template, named = site.plain_each((self, mapping))
    if not isinstance(named, dict):
        raise TypeError("format_map() takes a dict")
    return site.computed(_Formatter(site.vm).fill(template, (), named))
