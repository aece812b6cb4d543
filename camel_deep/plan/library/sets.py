"""Sets and frozensets, which keep the order of insertion."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from camel_deep.labels import CLEAN, join
from camel_deep.plan.heap import NONE, Set, Value
from camel_deep.plan.library.mappings import finish, insert
from camel_deep.plan.library.table import constructor, method
from camel_deep.plan.lift import lift_key
from camel_deep.plan.site import Site
from camel_deep.plan.values import Does

_SETS = (set, frozenset)
Members = dict[Any, None]


def collect(site: Site, items: Iterable[Value], kind: type = set) -> Set:
    """Return a new set. The caller labels the shape."""
    made = Set(site.home.containers, {}, kind)
    for item in items:
        insert(site, made, item, NONE)
    return made


def _as_set(site: Site, iterable: Value) -> Set:
    """Return the members of any iterable, for reading only."""
    value, label = iterable
    if not isinstance(site.look(iterable), Set):
        return collect(site, site.iterate(iterable))
    site.vm.depend(join(label, value.extent()))
    view = Set(site.home.containers, value.items, value.kind)
    view.key_label = join(label, value.key_label)
    return view


def _constructor(kind: type) -> None:
    def run(site: Site, iterable: Value = ((), CLEAN), /) -> Value:
        return finish(site, collect(site, site.iterate(iterable), kind))

    constructor(kind, Does.HOLDS)(run)


_constructor(set)
_constructor(frozenset)

_ALGEBRA: dict[str, Callable[[Members, Members], Members]] = {
    "union": lambda left, right: left | right,
    "intersection": lambda left, right: {key: None for key in left if key in right},
    "difference": lambda left, right: {key: None for key in left if key not in right},
    "symmetric_difference": lambda left, right: {
        key: None for key in left | right if (key in left) != (key in right)
    },
}


def combine(site: Site, name: str, first: Value, *others: Value) -> Value:
    """Apply one operation of set algebra. Filtering the first set is a selection; adding to it is not."""
    if name == "symmetric_difference" and len(others) != 1:
        raise TypeError("symmetric_difference() takes exactly one argument")
    start = _as_set(site, first)
    made = Set(site.home.containers, dict(start.items), start.kind)
    made.key_label = start.key_label
    for iterable in others:
        other, decided = site.perform(_as_set, iterable)
        site.vm.spend((len(made.items) + len(other.items)) >> 2)
        made.items = _ALGEBRA[name](made.items, other.items)
        site.vm.depend(join(decided, other.key_label).selected)
        if name in ("union", "symmetric_difference"):
            made.key_label = join(made.key_label, other.key_label)
            site.vm.depend(site.vm.local.computed)
    site.vm.reserve(64 * len(made.items))
    return finish(site, made)


def combine_in_place(site: Site, name: str, self: Value, *others: Value) -> Value:
    """Like `combine`, changing the first set."""
    target: Set = self[0]
    if name == "union":
        result = collect(site, (item for other in others for item in site.iterate(other)))
    else:
        result = combine(site, name, self, *others)[0]
        target.items.clear()
    site.mutate(target)
    target.items.update(result.items)
    target.key_label = join(target.key_label, result.key_label)
    return NONE


def _algebra(name: str) -> None:
    def make(site: Site, self: Value, /, *others: Value) -> Value:
        return combine(site, name, self, *others)

    def change(site: Site, self: Value, /, *others: Value) -> Value:
        return combine_in_place(site, name, self, *others)

    method(_SETS, name, Does.HOLDS)(make)
    method(set, "update" if name == "union" else f"{name}_update", Does.MUTATES | Does.HOLDS)(change)


def _relation(kinds: Iterable[type], name: str, holds: Callable[[Any, Any], bool]) -> None:
    def run(site: Site, self: Value, other: Value, /) -> Value:
        left, right = _as_set(site, self), _as_set(site, other)
        if isinstance(self[0], Set):
            site.vm.depend(self[0].extent())  # Reading `other` may have changed it.
        site.vm.spend(min(len(left.items), len(right.items)) >> 3)
        return site.computed(holds(left.items.keys(), right.items.keys()))

    method(kinds, name)(run)


for _name in _ALGEBRA:
    _algebra(_name)
_relation(_SETS, "issubset", lambda left, right: left <= right)
_relation(_SETS, "issuperset", lambda left, right: left >= right)
_relation(
    (*_SETS, type({}.keys()), type({}.items())), "isdisjoint", lambda left, right: left.isdisjoint(right)
)


@method(set, "add", Does.MUTATES | Does.KEEPS)
def _add(site: Site, self: Value, item: Value, /) -> Value:
    insert(site, self[0], item, NONE)
    site.mutate(self[0])
    return NONE


def member_key(site: Site, item: Value) -> Any:
    """Return the key under which a set would hold `item`. As in CPython, a set finds its frozen twin."""
    return frozenset(site.plain(item)) if isinstance(site.look(item), Set) else site.key(item)[0]


@method(set, "discard", Does.MUTATES)
def _discard(site: Site, self: Value, item: Value, /) -> Value:
    key = member_key(site, item)
    site.mutate(self[0])
    self[0].items.pop(key, None)
    return NONE


@method(set, "remove", Does.MUTATES)
def _remove(site: Site, self: Value, item: Value, /) -> Value:
    key = member_key(site, item)
    site.vm.depend(self[0].extent().selected)
    site.mutate(self[0])
    del self[0].items[key]
    return NONE


@method(set, "pop", Does.MUTATES | Does.PICKS)
def _pop(site: Site, self: Value, /) -> Value:
    target: Set = self[0]
    site.vm.depend(target.extent().selected)
    site.mutate(target)
    if not target.items:
        raise KeyError("pop from an empty set")
    key = next(iter(target.items))
    del target.items[key]
    return lift_key(site.vm, key, join(target.key_label, self[1]))
