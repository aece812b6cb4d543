"""Lists, tuples and deques. Moving an element keeps its own label."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from camel_deep.labels import CLEAN, join
from camel_deep.plan.heap import NONE, Deque, List, Value
from camel_deep.plan.library.table import FALSE, constructor, function, method, native
from camel_deep.plan.site import Site, within
from camel_deep.plan.values import Does

EMPTY: Value = ((), CLEAN)
_BOTH = (list, deque)
_ADDS = Does.MUTATES | Does.KEEPS
_TAKES = Does.MUTATES | Does.PICKS


@constructor(list, Does.HOLDS)
def _list(site: Site, iterable: Value = EMPTY, /) -> Value:
    return site.new_list(site.items(iterable))


@constructor(tuple, Does.HOLDS)
def _tuple(site: Site, iterable: Value = EMPTY, /) -> Value:
    return site.new_tuple(site.items(iterable))


@constructor(deque, Does.HOLDS)
def _deque(site: Site, iterable: Value = EMPTY, maxlen: Value = NONE) -> Value:
    items = deque(site.items(iterable), site.plain(maxlen))
    return Deque(site.home.containers, items, site.vm.local), CLEAN


def _ordered(site: Site, items: list[Value], key: Value, reverse: Value) -> list[Value]:
    """Sort. The keys only select the order."""
    descending = site.plain(reverse)
    keys = site.plain_each(items if site.look(key) is None else [site.invoke(key, item) for item in items])
    site.vm.spend(len(keys))
    return [items[index] for index in sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)]


@function("sorted", Does.HOLDS | Does.CALLS)
def _sorted(site: Site, iterable: Value, /, *, key: Value = NONE, reverse: Value = FALSE) -> Value:
    return site.new_list(_ordered(site, site.items(iterable), key, reverse))


@method(list, "sort", Does.MUTATES | Does.CALLS)
def _sort(site: Site, self: Value, /, *, key: Value = NONE, reverse: Value = FALSE) -> Value:
    target: List = self[0]
    site.mutate(target)
    site.vm.depend(target.shape())
    # As in CPython, the list looks empty to the key function.
    items = ordered = target.items.copy()
    target.items.clear()
    try:
        ordered = _ordered(site, within(items, self[1]), key, reverse)
    finally:
        changed = bool(target.items)
        site.vm.depend(target.shape())
        target.items[:] = ordered
        target.label = join(target.label, site.vm.local)
    if changed:
        raise ValueError("list modified during sort")
    return NONE


def _open(site: Site, self: Value) -> List:
    """Return the receiver, for a change whose outcome depends on what it holds."""
    target: List = self[0]
    site.mutate(target)
    site.vm.depend(target.shape().selected)
    site.vm.spend(len(target.items) >> 16)
    return target


def _simple(kinds: tuple[type, ...], name: str, does: int) -> None:
    """Register a method that cannot fail, and passes its arguments on untouched."""

    def run(site: Site, self: Value, /, *args: Value) -> Value:
        site.mutate(self[0])
        getattr(self[0].items, name)(*args)
        return NONE

    method(kinds, name, does)(run)


_simple(_BOTH, "append", _ADDS)
_simple((deque,), "appendleft", _ADDS)
_simple(_BOTH, "clear", Does.MUTATES)
_simple(_BOTH, "reverse", Does.MUTATES)


def extend(site: Site, self: Value, iterable: Value, /, name: str = "extend") -> Value:
    """Add all of `iterable` to a list."""
    target: List = self[0]
    source = site.iterate(iterable)
    try:
        if isinstance(iterable[0], List):
            getattr(target.items, name)(site.items(iterable))
        else:
            add = getattr(target.items, name.replace("extend", "append"))
            for item in source:
                # The iterator may read the list between two steps.
                site.mutate(target)
                add(item)
    finally:
        site.mutate(target)
    return NONE


@method(_BOTH, "extend", Does.MUTATES | Does.HOLDS)
def _extend(site: Site, self: Value, iterable: Value, /) -> Value:
    return extend(site, self, iterable)


@method(deque, "extendleft", Does.MUTATES | Does.HOLDS)
def _extendleft(site: Site, self: Value, iterable: Value, /) -> Value:
    return extend(site, self, iterable, "extendleft")


@method(_BOTH, "insert", _ADDS)
def _insert(site: Site, self: Value, index: Value, item: Value, /) -> Value:
    position = site.plain(index)
    _open(site, self).items.insert(position, item)
    return NONE


@method(deque, "rotate", Does.MUTATES)
def _rotate(site: Site, self: Value, steps: Value = (1, CLEAN), /) -> Value:
    count = site.plain(steps)
    site.mutate(self[0])
    self[0].queue.rotate(count)
    return NONE


def _taker(name: str) -> Callable[..., Value]:
    def run(site: Site, self: Value, /, *args: Value) -> Value:
        position = site.plain_each(args)
        value, label = getattr(_open(site, self).items, name)(*position)
        return value, join(label, self[1])

    return run


method(_BOTH, "pop", _TAKES)(_taker("pop"))
method(deque, "popleft", _TAKES)(_taker("popleft"))


@method(_BOTH, "remove", Does.MUTATES)
def _remove(site: Site, self: Value, item: Value, /) -> Value:
    items, wanted = site.plain_each((self, item))
    target = _open(site, self)
    if wanted not in items:
        raise ValueError(f"{type(items).__name__}.remove(x): x not in {type(items).__name__}")
    del target.items[items.index(wanted)]
    return NONE


method((list, deque, tuple), "index")(native(lambda items, /, *args: items.index(*args)))
method((list, deque, tuple), "count")(native(lambda items, item, /: items.count(item)))
