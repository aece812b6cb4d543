"""The classes that a plan can define: schemas, enums, named tuples and exceptions."""

from __future__ import annotations

import collections.abc
import enum
import keyword
import typing
import warnings
from collections.abc import Sequence
from enum import Enum, IntEnum, StrEnum
from typing import Any, NamedTuple

import pydantic
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from camel_deep.labels import CLEAN, join
from camel_deep.plan.grammar import LONGEST_NAME
from camel_deep.plan.heap import Dict, Value
from camel_deep.plan.library.mappings import finish
from camel_deep.plan.library.table import entry, function, members, method, properties
from camel_deep.plan.library.weights import WEIGHTS, weigh_schema
from camel_deep.plan.lift import row_class
from camel_deep.plan.plain import SCALARS, Exporter
from camel_deep.plan.site import CONSTRUCTORS, OWN_CONSTRUCTORS, Site, within
from camel_deep.plan.typeforms import GENERICS, require_type, uncached
from camel_deep.plan.values import Does, Row

_ENUMS = (Enum, IntEnum, StrEnum)
_CLASS_STEPS = 200
_MOST_MEMBERS = 2_000
_FIELD_OPTIONS = {
    *(
        "default",
        "default_factory",
        "description",
        "title",
        "examples",
        "gt",
        "ge",
        "lt",
        "le",
        "multiple_of",
    ),
    *("min_length", "max_length", "pattern", "max_digits", "decimal_places", "strict", "allow_inf_nan"),
}
_FACTORIES = (list, dict, set, tuple, str, int, float, bool)


class Member(NamedTuple):
    """One line of a class statement."""

    name: str
    annotation: Value | None
    value: Value | None


members("typing").update(GENERICS, NamedTuple=type("NamedTuple", (), {}))
members("collections.abc").update(Sequence=collections.abc.Sequence, Mapping=collections.abc.Mapping)
members("collections.abc").update({name: GENERICS[name] for name in ("Callable", "Iterable", "Iterator")})
members("enum").update({kind.__name__: kind for kind in _ENUMS})
members("pydantic").update(
    {name: getattr(pydantic, name) for name in ("BaseModel", "EmailStr", "ValidationError")}
)
members("__future__")["annotations"] = None
properties(Enum, "name value")
NAMED_TUPLE = members("typing")["NamedTuple"]


class _Declared(Exporter):
    """Copies the parts of a class statement, which may also hold `Field(...)` and `auto()`."""

    __slots__ = ()

    def _active(self, value: Any, depth: int) -> Any:
        self.site.vm.depend(self.label.selected)
        raise TypeError("a class or a Field() cannot hold a function or an iterator")

    def _refuse(self, value: Any) -> Any:
        return (
            value if value is Ellipsis or isinstance(value, FieldInfo | enum.auto) else super()._refuse(value)
        )


def _declared(site: Site, value: Value) -> Any:
    exporter = _Declared(site)
    (plain,) = exporter.each((value,))
    site.vm.depend(exporter.label.selected)
    return plain


@function("enum.auto")
def _auto(site: Site) -> Value:
    return enum.auto(), CLEAN


@function("pydantic.Field")
def _field(site: Site, default: Value = (..., CLEAN), **options: Value) -> Value:
    if not set(options) <= _FIELD_OPTIONS:
        raise TypeError(f"Field() takes only: {', '.join(sorted(_FIELD_OPTIONS))}")
    if site.look(options.get("default_factory", (list, CLEAN))) not in _FACTORIES:
        raise TypeError("default_factory must be a built-in type such as list or dict")
    settings = {name: _declared(site, value) for name, value in {"default": default, **options}.items()}
    return pydantic.Field(**settings), site.vm.local.computed


def define(site: Site, name: str, bases: list[Value], lines: list[Member], doc: str | None) -> Value:
    """Run a class statement. The class is computed from all that it mentions."""
    site.vm.spend(_CLASS_STEPS + len(lines))
    parents = tuple(site.look(base) for base in bases)
    known = site.vm.own_classes
    if not all(isinstance(parent, type) for parent in parents):
        raise TypeError("a base class must be a class")
    if parents[-1] in _ENUMS and parents[:-1] in ((), (str,), (int,)):
        made = _enum(site, name, parents, [(line.name, line.value) for line in lines])
    elif parents == (NAMED_TUPLE,):
        made = _row_class(
            site, name, [line.name for line in lines], [line.value for line in lines if line.value]
        )
    elif all(
        parent is BaseModel or (parent in known and issubclass(parent, BaseModel)) for parent in parents
    ):
        made = _schema(site, name, parents, lines, doc)
    elif all(
        issubclass(parent, Exception) and (parent in known or parent in CONSTRUCTORS) for parent in parents
    ):
        if lines:
            raise TypeError("an exception class has no fields: pass details as its arguments")
        made = type(name, parents, {"__module__": "__main__"})
    else:
        raise TypeError("a class must derive from BaseModel, Enum, NamedTuple or an exception")
    return _own(site, made)


def _own(site: Site, made: type) -> Value:
    site.vm.own_classes.add(made)
    return made, site.vm.local.computed


def _schema(site: Site, name: str, parents: tuple[Any, ...], lines: list[Member], doc: str | None) -> Any:
    fields: dict[str, Any] = {}
    for line in lines:
        if line.annotation is None:
            raise TypeError(f"the field {line.name} needs a type, as in `{line.name}: str`")
        annotation = require_type(site.plain(line.annotation))
        _check_classes(site, annotation)
        fields[line.name] = annotation, ... if line.value is None else _declared(site, line.value)
    weight = weigh_schema(site, parents, fields.values())
    with warnings.catch_warnings(), uncached():
        warnings.simplefilter("ignore")  # A field called `json` or `copy` is fine here.
        made = pydantic.create_model(name, __base__=parents, __module__="__main__", __doc__=doc, **fields)
    WEIGHTS[made] = weight
    return made


def _check_classes(site: Site, annotation: Any) -> None:
    """Refuse a tool's model as a field's type, since validating it would run the host's code."""
    if typing.get_origin(annotation) is typing.Literal:
        return
    if typing.get_origin(annotation) is typing.Annotated:
        inner, *notes = typing.get_args(annotation)
        if not all(isinstance(note, FieldInfo | str) for note in notes):
            raise TypeError("Annotated takes a type, then Field(...) or text")
        return _check_classes(site, inner)
    if typing.get_origin(annotation) in _NOT_DATA:
        raise TypeError("a field holds data: use list[...]")
    for argument in typing.get_args(annotation):
        _check_classes(site, argument)
    known = (site.vm.own_classes, CONSTRUCTORS, _LEAVES)
    if isinstance(annotation, type) and not any(annotation in classes for classes in known):
        raise TypeError(f"{annotation.__name__} cannot be the type of a field")


_NOT_DATA = (collections.abc.Iterable, collections.abc.Iterator, collections.abc.Callable, type)
_LEAVES = (Any, object, type(None), pydantic.EmailStr)


def _enum(site: Site, name: str, parents: tuple[Any, ...], lines: Sequence[tuple[Any, Value | None]]) -> Any:
    if len(lines) > _MOST_MEMBERS:
        raise TypeError(f"an enum may have at most {_MOST_MEMBERS} members")
    if not _is_name(name.lstrip("_") if isinstance(name, str) else name) or len(name) > LONGEST_NAME:
        raise TypeError("an enum needs a plain name")
    values = []
    for member, value in lines:
        plain = enum.auto() if value is None else _declared(site, value)
        parts = plain if type(plain) is tuple else (plain,)
        if not _is_name(member) or not all(
            type(part) in SCALARS or type(part) is enum.auto for part in parts
        ):
            raise TypeError("an enum's members need plain names, and text or numbers as values")
        if len(parts) > 1 and issubclass(parents[0], str | int):
            raise TypeError("each member of this enum needs one value")
        # Python writes the member's value into an `auto()`, which the plan may still hold.
        fresh = tuple(enum.auto() if type(part) is enum.auto else part for part in parts)
        values.append((member, fresh if type(plain) is tuple else fresh[0]))
    return parents[-1](name, values, module="__main__", type=parents[0] if len(parents) > 1 else None)


def _is_name(name: Any) -> bool:
    plain = isinstance(name, str) and len(name) <= LONGEST_NAME and name.isidentifier()
    return plain and name[0] != "_" and not keyword.iskeyword(name)


def _names(site: Site, names: Value) -> list[Any]:
    plain = site.plain(names)
    if isinstance(plain, str):
        return plain[: 100 * _MOST_MEMBERS].replace(",", " ").split()
    return site.plain_each(site.items(names))


def _functional_enum(base: type) -> None:
    def run(site: Site, value: Value, names: Value) -> Value:
        site.vm.spend(_CLASS_STEPS)
        entries = (
            list(site.plain(names).items()) if isinstance(site.look(names), Dict) else _names(site, names)
        )
        lines = [
            (item, None) if isinstance(item, str) else (item[0], site.computed(item[1])) for item in entries
        ]
        return _own(site, _enum(site, site.plain(value), (base,), lines))

    CONSTRUCTORS[base] = entry(base.__name__, run, Does.MAKES_CLASS)


for _base in _ENUMS:
    _functional_enum(_base)


def _enum_member(site: Site, kind: Value, value: Value, /) -> Value:
    return kind[0](site.plain(value)), CLEAN


def _row_class(site: Site, name: Any, fields: list[Any], defaults: list[Value]) -> Any:
    if (
        len(fields) > _MOST_MEMBERS
        or not all(map(_is_name, [name, *fields]))
        or len(set(fields)) < len(fields)
    ):
        raise ValueError("a named tuple needs distinct, plain names")
    made = row_class(name, tuple(fields))
    plain = site.plain_each(defaults)
    if len(plain) > len(fields) or not all(type(item) in SCALARS or isinstance(item, Enum) for item in plain):
        raise TypeError(
            "the defaults of a named tuple must be text, numbers or None, one for each last field"
        )
    made._field_defaults = dict(zip(fields[len(fields) - len(plain) :], plain, strict=True))
    return made


@function("collections.namedtuple", Does.MAKES_CLASS)
def _namedtuple(site: Site, typename: Value, field_names: Value, *, defaults: Value = ((), CLEAN)) -> Value:
    site.vm.spend(_CLASS_STEPS)
    return _own(site, _row_class(site, site.plain(typename), _names(site, field_names), site.items(defaults)))


def _row(kind: Any, entries: dict[str, Value]) -> Row:
    if set(entries) != set(kind._fields):
        raise TypeError(f"{kind.__name__}() takes the fields {', '.join(kind._fields)}")
    row = Row(entries[name] for name in kind._fields)
    row.kind = kind
    return row


def _new_row(site: Site, kind: Value, /, *args: Value, **named: Value) -> Value:
    given = dict(zip(kind[0]._fields, args, strict=False))
    if len(given) < len(args) or not given.keys().isdisjoint(named):
        raise TypeError(f"{kind[0].__name__}() got too many values")
    defaults = {name: (item, CLEAN) for name, item in kind[0]._field_defaults.items()}
    return _row(kind[0], defaults | given | named), CLEAN


@method(Row, "_replace", Does.HOLDS)
def _replace(site: Site, self: Value, /, **changes: Value) -> Value:
    if not set(changes) <= set(self[0].kind._fields):
        raise ValueError("got unexpected field names")
    return _row(self[0].kind, dict(zip(self[0].kind._fields, within(*self), strict=True)) | changes), CLEAN


@method(Row, "_asdict", Does.HOLDS)
def _asdict(site: Site, self: Value, /) -> Value:
    made = Dict(site.home.containers, {}, dict)
    made.key_label = join(self[1], site.vm.local).computed
    for name, item in zip(self[0].kind._fields, within(*self), strict=True):
        made.put(name, item)
    return finish(site, made)


OWN_CONSTRUCTORS.append((Enum, entry("Enum", _enum_member)))
OWN_CONSTRUCTORS.append((tuple, entry("namedtuple", _new_row, Does.HOLDS | Does.KEEPS)))
