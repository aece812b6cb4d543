"""Reading and assigning attributes. Only fields and what the table lists can be reached."""

from __future__ import annotations

from datetime import tzinfo
from enum import Enum, EnumType
from typing import Any

from pydantic import BaseModel

from camel_deep.labels import CLEAN, Label, Origin, join
from camel_deep.plan.heap import Record, Value, picked
from camel_deep.plan.library.table import CLASS_MEMBERS, METHODS, PROPERTIES, entry
from camel_deep.plan.lift import Importer, may_be_secret, written_type_may_be_secret
from camel_deep.plan.site import Site, type_name, type_of
from camel_deep.plan.values import Bound, Builtin, Does, Function, Module, Row

_ATTRIBUTE = Origin("an attribute")


def find_method(value: Any, name: str) -> Builtin | None:
    """Return the method `name` of a value."""
    table = METHODS.get(name)
    if table is None:
        return None
    if type(value) in table:
        return table[type(value)]
    return next((table[kind] for kind in type_of(value).__mro__ if kind in table), None)


def has_method(value: Any, name: str) -> bool:
    """Say whether `name` is a method, or a member of a module or class."""
    return find_method(value, name) is not None or _member((value, CLEAN), name) is not None


def field_existence(record: Record, name: str) -> Label:
    """Return what decided whether a record has the field `name`.

    A tool's model can allow extra ones, and a field is left out while it holds a secret.
    """
    if record.presence is CLEAN:
        return CLEAN
    kind = record.kind
    field: Any
    if issubclass(kind, BaseModel):
        field, is_open = kind.model_fields.get(name), kind.model_config.get("extra") == "allow"
        declared = field and field.annotation
    else:
        field, is_open = getattr(kind, "__dataclass_fields__", {}).get(name), False
        declared = field and field.type
    if field is None:
        is_certain = not is_open and name not in record.items
    elif isinstance(declared, str):
        is_certain = name in record.items and not written_type_may_be_secret(declared, kind.__module__)
    else:
        is_certain = name in record.items and not may_be_secret(declared)
    return CLEAN if is_certain else record.presence.selected


def get_data(site: Site, source: Value, name: str) -> Value | None:
    """Return a field or a property, or None if there is none."""
    value, label = site.look(source), source[1]
    if isinstance(value, Record):
        site.vm.depend(field_existence(value, name))
        if name in value.items:
            item, own = picked(value.get(name), value.shape())
            return item, join(own, label)
    if isinstance(value, Row) and name in value.kind._fields:
        item, own = value[value.kind._fields.index(name)]
        return item, join(own, label)
    if name == "_fields" and (
        isinstance(value, Row) or (isinstance(value, type) and issubclass(value, tuple))
    ):
        kind: Any = getattr(value, "kind", value)
        return site.computed(kind._fields)
    if isinstance(value, EnumType) and name in value.__members__:
        return value.__members__[name], label
    if name == "__name__" and isinstance(value, type | Function | Builtin):
        return (value.__name__ if isinstance(value, type) else value.name), label
    if any(name in PROPERTIES.get(kind, ()) for kind in type(value).__mro__):
        plain = getattr(value, name)
        if isinstance(plain, tzinfo):
            return site.computed(plain)
        # An error or an enum member can come from a tool, and hold the host's objects.
        item, own = Importer(site.vm, _ATTRIBUTE).lift(plain, site.home)
        return item, join(own, label if isinstance(value, Enum) else label.computed)
    return None


def _member(source: Value, name: str) -> Value | None:
    value, label = source
    if isinstance(value, Module):
        return (value.members[name], label) if name in value.members else None
    if not isinstance(value, type | Builtin):
        return None
    if name in CLASS_MEMBERS.get(value, ()):
        return CLASS_MEMBERS[value][name], label
    if isinstance(value, Builtin):
        return None
    if issubclass(value, BaseModel) and name in CLASS_MEMBERS[BaseModel]:
        return Bound(CLASS_MEMBERS[BaseModel][name], source), label
    method = METHODS.get(name, {}).get(value)
    return None if method is None or method.does & Does.MUTATES else (_unbound(value, method), label)


def _unbound(kind: type, method: Builtin) -> Builtin:
    def run(site: Site, receiver: Value, /, *args: Value, **kwargs: Value) -> Value:
        if not issubclass(type_of(site.look(receiver)), kind):
            raise TypeError(f"{kind.__name__}.{method.name}() does not apply to a '{type_name(receiver[0])}'")
        return method.run(site, receiver, *args, **kwargs)

    return entry(method.name, run, method.does)


def get_attribute(site: Site, source: Value, name: str) -> Value:
    """Return `source.name`."""
    found = get_data(site, source, name) or _member(source, name)
    if found is not None:
        return found
    value, label = source
    method = find_method(value, name)
    if method is not None:
        return Bound(method, source), label
    if isinstance(value, type | Module):
        owner = value.__name__ if isinstance(value, type) else value.name
        raise AttributeError(f"{owner}.{name} is not available in a plan")
    if not isinstance(value, Record) and hasattr(type_of(value), name):
        raise AttributeError(f"{type_name(value)}.{name} is not available in a plan")
    raise AttributeError(f"'{type_name(value)}' object has no attribute '{name}'")


def set_attribute(site: Site, target: Value, name: str, value: Value | None) -> None:
    """Assign a field of a record. Nothing else has attributes that can change."""
    record = site.look(target)
    if value is None or not isinstance(record, Record):
        raise AttributeError(f"a plan cannot change the attribute '{name}' of a '{type_name(record)}'")
    site.vm.depend(field_existence(record, name))
    if name not in record.items:
        raise ValueError(f'"{type_name(record)}" object has no field "{name}"')
    if site.vm.pc is not CLEAN:
        site.check_foreseen(record)
    record.put(name, picked(value, site.vm.pc))
