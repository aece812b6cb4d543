"""Instances of schemas. Each field keeps its own label."""

from __future__ import annotations

from enum import Enum
from itertools import pairwise
from typing import Any

import pydantic_core
from pydantic import BaseModel, ValidationError

from camel_deep.labels import CLEAN, Label, join, join_all
from camel_deep.plan.heap import NONE, Dict, Home, Keyed, List, Record, Value
from camel_deep.plan.library.attributes import field_existence
from camel_deep.plan.library.copies import deep_copy, shallow_copy
from camel_deep.plan.library.table import CLASS_MEMBERS, FALSE, entry, method
from camel_deep.plan.library.weights import WEIGHTS, has_choice
from camel_deep.plan.lift import Lifter
from camel_deep.plan.plain import SCALARS, Exporter, Flattener
from camel_deep.plan.site import OWN_CONSTRUCTORS, Site
from camel_deep.plan.values import Does, Row


def _validate(site: Site, kind: Value, given: dict[str, Value]) -> Value:
    """Validate with pydantic, then give each field the label of what it was made from."""
    model, vm = kind[0], site.vm
    plain: dict[str, Any] = {}
    labels: dict[str, Label] = {}
    exporter = Exporter(site)
    # Fields whose source an iterator may have changed since, so that it no longer tells their labels.
    stale: set[str] = set()
    for name, value in given.items():
        plain[name], labels[name] = exporter.export(value)
        if exporter.ran_code:
            stale.update(plain)
    everything = join_all(labels.values())
    vm.risk(everything)
    WEIGHTS[model].pay(vm, exporter.elements, exporter.size, exporter.longest_key)
    try:
        instance = model.model_validate(plain)
    except Exception:
        vm.depend(everything)
        raise
    record = Record(site.home.containers, {}, model)
    record.original = None
    for name, field in model.model_fields.items():
        result = getattr(instance, name)
        if name not in given:
            record.put(name, _fresh(site, result, site.home.inner, CLEAN))
        elif type(given[name][0]) not in SCALARS and (
            has_choice(field.annotation) or (name in stale and not _is_kept(given[name][0], result))
        ):
            record.put(name, _fresh(site, result, site.home.inner, labels[name].computed))
        else:
            record.put(name, _relabel(site, result, given[name], site.home.inner))
    return record, CLEAN


def _fresh(site: Site, plain: Any, home: Home, label: Label) -> Value:
    return Lifter(site.vm).lift(plain, home)[0], label


def _is_kept(value: Any, result: Any) -> bool:
    """Say whether validation took a record or an enum's member as it is."""
    if isinstance(value, Record):
        return isinstance(result, value.kind)
    return value is result and isinstance(value, Enum)


def _relabel(site: Site, result: Any, source: Value, home: Home) -> Value:
    """Lift what validation made of `source`. A part that it left alone keeps its label."""
    value, label = source
    if _is_kept(value, result):
        return source
    if type(value) is List and type(result) is list:
        pairs = zip(result, value.items, strict=True)
        items = [_relabel(site, new, old, home.inner) for new, old in pairs]
        return List(home.containers, items, value.shape()), label
    if type(value) is Dict and (made := _relabel_entries(site, result, value, home)):
        return made, label
    if type(value) is type(result) and type(value) in SCALARS and value == result:
        return source
    flattener = Flattener(site)
    flattener.each((source,))
    return _fresh(site, result, home, flattener.label.computed)


def _relabel_entries(site: Site, result: Any, source: Dict, home: Home) -> Keyed | None:
    """Relabel a dict or a nested record that was made from a dict with literal keys."""
    if not join(source.extent(), source.key_label).is_open:
        return None
    made: Keyed
    if isinstance(result, BaseModel):
        entries, made = dict(result), Record(home.containers, {}, type(result))
        made.original = None
    elif type(result) is dict and all(type(key) is str for key in (*result, *source.items)):
        entries, made = result, Dict(home.containers, {}, dict)
    else:
        return None
    if type(result) is dict and entries.keys() != source.items.keys():
        return None
    for name, item in entries.items():
        given = name in source.items
        made.put(
            name,
            _relabel(site, item, source.get(name), home.inner)
            if given
            else _fresh(site, item, home.inner, CLEAN),
        )
    return made


def _construct(site: Site, kind: Value, /, **fields: Value) -> Value:
    return _validate(site, kind, fields)


OWN_CONSTRUCTORS.append((BaseModel, entry("BaseModel", _construct, Does.HOLDS)))


def _own_schema(site: Site, kind: Value) -> Any:
    if site.look(kind) not in site.vm.own_classes:
        raise TypeError(f"a plan cannot make a '{kind[0].__name__}'")
    return kind[0]


def _model_validate(site: Site, kind: Value, obj: Value) -> Value:
    model, source = _own_schema(site, kind), site.look(obj)
    if not isinstance(source, Dict):
        exporter = Exporter(site)
        plain, label = exporter.export(obj)
        site.vm.depend(label.selected)
        WEIGHTS[model].pay(site.vm, exporter.elements, exporter.size, exporter.longest_key)
        return site.computed(model.model_validate(plain))
    site.vm.depend(source.extent().selected)
    fields = {name: source.get(name) for name in model.model_fields if name in source.items}
    made, _ = _validate(site, kind, {name: (item, join(own, obj[1])) for name, (item, own) in fields.items()})
    return made, kind[1]


def _model_validate_json(site: Site, kind: Value, json_data: Value) -> Value:
    model, text = _own_schema(site, kind), site.plain(json_data)
    if not isinstance(text, str):
        raise TypeError("model_validate_json() takes a string")
    site.vm.reserve(64 * text.count('"'))
    pieces = text.split('"')
    longest_key = max(
        (len(key) for key, after in pairwise(pieces) if after.lstrip().startswith(":")), default=0
    )
    WEIGHTS[model].pay(site.vm, 1 + sum(map(text.count, ",[{")), len(text), longest_key)
    return site.computed(model.model_validate_json(text))


CLASS_MEMBERS[BaseModel] = {
    "model_validate": entry("model_validate", _model_validate, Does.HOLDS),
    "model_validate_json": entry("model_validate_json", _model_validate_json, Does.DEEP),
}


@method(ValidationError, "errors", Does.DEEP)
def _errors(site: Site, self: Value, /) -> Value:
    found = site.look(self).errors(include_url=False, include_context=False, include_input=False)
    return site.computed(found)


@method(ValidationError, "error_count")
def _error_count(site: Site, self: Value, /) -> Value:
    return site.computed(site.look(self).error_count())


def _dumped(site: Site, source: Value, exclude_none: bool, depth: int = 0) -> Value:
    """Copy a value, with dicts in place of records."""
    value, label = source
    vm = site.vm
    vm.spend(1)
    if depth > vm.limits.nesting:
        raise vm.too_nested()
    if isinstance(value, List):
        items = [_dumped(site, item, exclude_none, depth + 1) for item in value.items]
        return List(site.home.containers, items, value.shape()), label
    if isinstance(value, Keyed):
        is_record = isinstance(value, Record)
        kind = value.kind if not is_record and not isinstance(value, Dict) else dict
        made: Keyed = (Dict if kind is dict else type(value))(site.home.containers, {}, kind, value.shape())
        made.presence, made.key_label = value.presence, value.key_label
        for key in value.items:
            item = value.get(key)
            if is_record and exclude_none:
                made.presence = join(made.presence, item[1].selected)
            if not (is_record and exclude_none and item[0] is None):
                made.put(key, _dumped(site, item, exclude_none, depth + 1))
        return made, label
    if type(value) in (tuple, Row):
        return tuple(_dumped(site, item, exclude_none, depth + 1) for item in value), label
    return source


@method(BaseModel, "model_dump", Does.NESTS | Does.HOLDS)
def _model_dump(
    site: Site,
    self: Value,
    /,
    *,
    mode: Value = ("python", CLEAN),
    include: Value = NONE,
    exclude: Value = NONE,
    exclude_none: Value = FALSE,
    **others: Value,
) -> Value:
    if others:
        raise TypeError("model_dump() takes only mode, include, exclude and exclude_none")
    style, kept, dropped = site.plain_each((mode, include, exclude))
    if not isinstance(kept, set | list | None) or not isinstance(dropped, set | list | None):
        raise TypeError("include and exclude take a set of field names")
    made, label = _dumped(site, self, site.is_true(exclude_none))
    for name in list(made.items):
        if (kept is not None and name not in kept) or name in (dropped or ()):
            made.take(name)
    return (
        site.computed(pydantic_core.to_jsonable_python(site.plain((made, label))))
        if style == "json"
        else (made, label)
    )


method(BaseModel, "dict", Does.NESTS | Does.HOLDS)(_model_dump)


@method(BaseModel, "model_dump_json")
def _model_dump_json(site: Site, self: Value, /, *, indent: Value = NONE, **options: Value) -> Value:
    width, flattener = site.plain(indent), Flattener(site)
    (plain,) = flattener.each((_model_dump(site, self, **options),))
    site.vm.depend(flattener.label.selected)
    site.vm.reserve(flattener.size * (1 + (width or 0)))
    return site.computed(pydantic_core.to_json(plain, indent=width, inf_nan_mode="null").decode())


@method(BaseModel, "model_copy", Does.HOLDS | Does.CALLS | Does.NESTS)
def _model_copy(site: Site, self: Value, /, *, update: Value = NONE, deep: Value = FALSE) -> Value:
    made, label = deep_copy(site, self) if site.is_true(deep) else shallow_copy(site, self)
    changes = site.look(update)
    if changes is not None:
        if not isinstance(changes, Dict):
            raise TypeError("update takes a dict")
        site.vm.depend(changes.extent().selected)
        site.vm.depend(join_all(field_existence(made, name) for name in changes.items))
        if not changes.items.keys() <= made.items.keys():
            raise ValueError("update names a field that the record lacks")
        for name in changes.items:
            item, own = changes.get(name)
            made.put(name, (item, join(own, update[1])))
    return made, label
