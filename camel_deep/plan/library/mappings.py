"""Dicts, with `defaultdict`, `Counter` and `OrderedDict`."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any

from camel_deep.labels import CLEAN, Label, join
from camel_deep.plan.heap import NONE, DefaultDict, Dict, Keyed, Record, Value
from camel_deep.plan.library.table import CLASS_MEMBERS, constructor, entry, method
from camel_deep.plan.lift import lift_key
from camel_deep.plan.site import Site, type_name
from camel_deep.plan.values import Bound, Builtin, Does, Function, View

DICTS = (dict, defaultdict, Counter, OrderedDict)
_PLAIN_DICTS = (dict, defaultdict, OrderedDict)


def empty_like(site: Site, original: Keyed) -> Any:
    """Return an empty container with the kind and the shape labels of `original`."""
    region = site.home.filled if isinstance(original, DefaultDict) else site.home.containers
    if region is None:
        raise site.unforeseen()
    result: Any = type(original)(region, {}, original.kind, original.shape())
    result.presence, result.key_label = original.presence, original.key_label
    if isinstance(original, DefaultDict):
        result.factory, result.site = original.factory, site
    if isinstance(original, Record):
        result.original = original.original
    return result


def insert(site: Site, target: Keyed, key: Value, value: Value) -> None:
    """Set one entry. The caller labels the shape."""
    plain, label = site.key(key)
    target.key_label = join(target.key_label, label)
    target.put(plain, value)


def finish(site: Site, made: Keyed) -> Value:
    """Return a new dict or set, whose shape depends on all that has been looked at."""
    made.label = join(made.label, site.vm.local)
    return made, CLEAN


def _pairs(site: Site, source: Value | None, named: dict[str, Value]) -> Iterator[tuple[Value, Value]]:
    # Names can come from a `**` operand, whose keys are then all that has been looked at.
    names_label = site.vm.local
    if source is not None and isinstance(site.look(source), Dict):
        for pair, label in list(site.iterate((View(source[0], "items"), source[1]))):
            yield (pair[0][0], join(pair[0][1], label)), (pair[1][0], join(pair[1][1], label))
    elif source is not None:
        for index, item in enumerate(site.iterate(source)):
            pair, length = site.perform(Site.items, item)
            site.vm.depend(length.selected)
            if len(pair) != 2:
                raise ValueError(
                    f"dictionary update sequence element #{index} has length {len(pair)}; 2 is required"
                )
            yield pair[0], pair[1]
    for name, value in named.items():
        yield (name, names_label), value


def update(site: Site, self: Value, other: Value | None = None, /, **named: Value) -> Value:
    """Add the entries of a dict, or of a sequence of pairs."""
    target: Dict = self[0]
    try:
        for key, value in _pairs(site, other, named):
            insert(site, target, key, value)
            site.mutate(target)
    finally:
        site.mutate(target)
    return NONE


def build(site: Site, made: Dict, source: Value | None, named: dict[str, Value]) -> Value:
    """Fill a dict that nothing else can see yet."""
    for key, value in _pairs(site, source, named):
        insert(site, made, key, value)
    return finish(site, made)


def _constructor(kind: type) -> None:
    def run(site: Site, source: Value | None = None, /, **named: Value) -> Value:
        return build(site, Dict(site.home.containers, {}, kind), source, named)

    def fromkeys(site: Site, keys: Value, value: Value = NONE, /) -> Value:
        made = Dict(site.home.containers, {}, kind)
        for key in site.iterate(keys):
            insert(site, made, key, value)
        return finish(site, made)

    constructor(kind, Does.HOLDS)(run)
    CLASS_MEMBERS[kind] = {"fromkeys": entry("fromkeys", fromkeys, Does.HOLDS | Does.KEEPS)}


_constructor(dict)
_constructor(OrderedDict)
method(_PLAIN_DICTS, "update", Does.MUTATES | Does.HOLDS)(update)


@constructor(defaultdict, Does.HOLDS | Does.CALLS | Does.FILLS)
def _defaultdict(site: Site, factory: Value = NONE, source: Value | None = None, /, **named: Value) -> Value:
    if not isinstance(site.look(factory), Function | Builtin | Bound | type | None):
        raise TypeError("first argument must be callable or None")
    if site.home.filled is None:
        raise site.unforeseen()
    made = DefaultDict(site.home.filled, {}, defaultdict)
    made.factory, made.site = factory, site
    return build(site, made, source, named)


def entry_of(self: Value, key: Any) -> Value:
    """Return the entry of a dict or record under the label of the whole."""
    value, label = self[0].get(key)
    return value, join(label, self[1])


def _find(site: Site, self: Value, key: Value) -> tuple[Any, Label, bool]:
    """Look for a key on behalf of a change, which therefore depends on whether it is there."""
    plain, label = site.key(key)
    site.vm.depend(self[0].extent().selected)
    site.mutate(self[0])
    return plain, label, plain in self[0].items


@method(DICTS, "get", Does.PICKS)
def _get(site: Site, self: Value, key: Value, default: Value = NONE, /) -> Value:
    target: Dict = self[0]
    plain = site.key(key)[0]
    found = plain in target.items
    if site.vm.guarded:
        site.vm.risk(target.extent())
    site.vm.depend((target.shape() if found else target.extent()).selected)
    return entry_of(self, plain) if found else default


@method(DICTS, "setdefault", Does.MUTATES | Does.KEEPS | Does.PICKS)
def _setdefault(site: Site, self: Value, key: Value, default: Value = NONE, /) -> Value:
    plain, label, found = _find(site, self, key)
    self[0].key_label = join(self[0].key_label, label)
    if not found:
        self[0].put(plain, default)
    return entry_of(self, plain)


@method(DICTS, "pop", Does.MUTATES | Does.PICKS)
def pop(site: Site, self: Value, key: Value, default: Value | None = None, /) -> Value:
    """Remove one entry."""
    plain, _, found = _find(site, self, key)
    if found:
        value, label = self[0].take(plain)
        return value, join(label, self[1])
    if default is None:
        raise KeyError(plain)
    return default


def _pop_item(site: Site, self: Value, last: bool) -> Value:
    target: Dict = self[0]
    site.vm.depend(target.extent().selected)
    site.mutate(target)
    if not target.items:
        raise KeyError("popitem(): dictionary is empty")
    key = next(reversed(target.items) if last else iter(target.items))
    return (lift_key(site.vm, key, target.key_label), target.take(key)), self[1]


@method((dict, defaultdict, Counter), "popitem", Does.MUTATES | Does.HOLDS)
def _popitem(site: Site, self: Value, /) -> Value:
    return _pop_item(site, self, True)


@method(OrderedDict, "popitem", Does.MUTATES | Does.HOLDS)
def _ordered_popitem(site: Site, self: Value, /, last: Value = (True, CLEAN)) -> Value:
    return _pop_item(site, self, site.is_true(last))


@method(OrderedDict, "move_to_end", Does.MUTATES)
def _move_to_end(site: Site, self: Value, /, key: Value, last: Value = (True, CLEAN)) -> Value:
    to_end = site.is_true(last)
    items = self[0].items
    plain, label, _ = _find(site, self, key)
    # The given key takes the old one's place, and equal keys can look different.
    self[0].key_label = join(self[0].key_label, label)
    moved = {plain: items.pop(plain)}
    if not to_end:
        site.vm.spend(len(items) >> 3)
        moved.update(items)
        items.clear()
    items.update(moved)
    return NONE


@method((*DICTS, set), "clear", Does.MUTATES)
def _clear(site: Site, self: Value, /) -> Value:
    site.mutate(self[0])
    self[0].items.clear()
    self[0].labels = None
    return NONE


def _view(part: str) -> None:
    def run(site: Site, self: Value, /) -> Value:
        return View(self[0], part), self[1]

    method(DICTS, part, Does.HOLDS)(run)


for _part in ("keys", "values", "items"):
    _view(_part)


def count(site: Site, target: Dict, source: Value, named: dict[str, Value], sign: int = 1) -> None:
    """Add to the counts of a `Counter`. The caller labels the shape."""
    if isinstance(site.look(source), Dict | None):
        pairs = _pairs(site, None if source[0] is None else source, {})
    else:
        pairs = ((item, (1, CLEAN)) for item in site.items(source))
    changes = (*pairs, *_pairs(site, None, named))
    # Only now, since reading `source` may have changed which keys there are.
    site.vm.depend(target.extent().selected)
    for key, amount in changes:
        plain, label = site.key(key)
        before, change = site.plain_each((target.get(plain) if plain in target.items else (0, CLEAN), amount))
        if isinstance(change, str | list | tuple | bytes):
            raise TypeError(f"a count must be a number, not a {type_name(change)}")
        target.key_label = join(target.key_label, label)
        target.put(plain, site.computed(before + change if sign > 0 else before - change))


@constructor(Counter)
def _counter(site: Site, source: Value = NONE, /, **named: Value) -> Value:
    made = Dict(site.home.containers, {}, Counter)
    count(site, made, source, named)
    return finish(site, made)


def _counting(name: str, sign: int) -> None:
    def run(site: Site, self: Value, source: Value = NONE, /, **named: Value) -> Value:
        try:
            count(site, self[0], source, named, sign)
        finally:
            site.mutate(self[0])
        return NONE

    method(Counter, name, Does.MUTATES)(run)


_counting("update", 1)
_counting("subtract", -1)


@method(Counter, "most_common", Does.HOLDS)
def _most_common(site: Site, self: Value, /, n: Value = NONE) -> Value:
    """Like a sort, the counts only select the order."""
    counts, most = site.plain_each((self, n))
    site.vm.depend(join(self[1], self[0].extent()))
    keys = (key for key, _ in counts.most_common(most))
    return site.new_list(list(site.entries(self[0], self[1], "items", keys)))


@method(Counter, "total")
def _total(site: Site, self: Value, /) -> Value:
    return site.computed(sum(site.plain(self).values()))


@method(Counter, "elements", Does.DEFERS)
def _elements(site: Site, self: Value, /) -> Value:
    elements = site.plain(self).elements()
    label = site.vm.local.computed
    return site.new_iterator("chain", (lift_key(site.vm, key, label) for key in elements))
