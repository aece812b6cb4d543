"""Functions that make or consume iterators, `itertools` among them.

Python's own iterator tools only pass elements along, so they run on labelled values as they are.
"""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Callable, Iterator
from enum import Enum, EnumType
from typing import Any

from camel_deep.labels import CLEAN, Label, join, join_all
from camel_deep.plan.heap import NONE, Dict, List, Value, picked
from camel_deep.plan.library.operators import binary
from camel_deep.plan.library.table import CLASS_MEMBERS, FALSE, entry, function, members
from camel_deep.plan.machine import Machine
from camel_deep.plan.site import Site, type_name, within
from camel_deep.plan.values import Does, Iter, View

_LAZY = Does.HOLDS | Does.DEFERS
_CALLING = _LAZY | Does.CALLS
ZERO: Value = (0, CLEAN)


def _tuples(source: Iterator[tuple[Value, ...]]) -> Iterator[Value]:
    return zip(source, itertools.repeat(CLEAN))


@function("iter", _CALLING)
def _iter(site: Site, source: Value, sentinel: Value | None = None, /) -> Value:
    if sentinel is None:
        if isinstance(site.look(source), Iter):
            return source
        return site.new_iterator("iterator", site.iterate(source))

    def calls(stop: Value) -> Iterator[Value]:
        while operator.ne(*site.plain_each((item := site.invoke(source), stop))):
            site.vm.depend(site.vm.local.computed)
            yield item

    return site.new_iterator("callable_iterator", calls(sentinel))


@function("next", Does.PICKS)
def _next(site: Site, iterator: Value, default: Value | None = None, /) -> Value:
    if not isinstance(site.look(iterator), Iter):
        raise TypeError(f"'{type_name(iterator[0])}' object is not an iterator")
    site.check_advance(iterator[0])
    item = next(iterator[0], None)
    if item is not None:
        return item[0], join(item[1], iterator[1])
    if default is None:
        raise StopIteration
    return default


@function("reversed", _LAZY)
def _reversed(site: Site, sequence: Value, /) -> Value:
    value, label = sequence
    site.vm.depend(label)
    if isinstance(value, Dict | View):
        source, part = (value.source, value.part) if isinstance(value, View) else (value, "keys")
        site.vm.depend(source.extent())
        return site.new_iterator("reversed", site.entries(source, label, part, reversed(source.items)))
    if isinstance(value, List):
        site.vm.depend(value.shape())
        return site.new_iterator("reversed", site.watch(value, label, reversed(value.items)))
    if isinstance(value, tuple) and not isinstance(value, Enum):
        return site.new_iterator("reversed", site.watch(None, label, reversed(value)))
    if isinstance(value, str | bytes | range | EnumType):
        return site.new_iterator("reversed", zip(reversed(value), itertools.repeat(label)))
    raise TypeError(f"'{type_name(value)}' object is not reversible")


@function("enumerate", _LAZY)
def _enumerate(site: Site, iterable: Value, start: Value = ZERO) -> Value:
    numbered = enumerate(site.iterate(iterable), operator.index(site.plain(start)))
    vm = site.vm
    return site.new_iterator(
        "enumerate", _tuples(((index, vm.local.computed), item) for index, item in numbered)
    )


@function("zip", _LAZY)
def _zip(site: Site, /, *iterables: Value, strict: Value = FALSE) -> Value:
    width = site.vm.local
    rows = zip(*map(site.iterate, iterables), strict=site.is_true(strict))
    return site.new_iterator("zip", _rows(site, rows, width))


class _Picked:
    """Puts what picked each element onto it, for a function that will compute with it.

    What only the consumer has looked at is left out, so a filter after a `map` still just selects.
    """

    def __init__(self, vm: Machine, source: Iterator[Value]) -> None:
        self.vm = vm
        self.source = source
        self.by = CLEAN

    def __iter__(self) -> Iterator[Value]:
        return self

    def __next__(self) -> Value:
        vm = self.vm
        outer, vm.local = vm.local, CLEAN
        try:
            item = next(self.source)
        finally:
            self.by = join(self.by, vm.local)
            vm.local = join(outer, vm.local)
        return picked(item, self.by)


@function("map", _CALLING)
def _map(site: Site, callee: Value, first: Value, /, *others: Value) -> Value:
    sources = [_Picked(site.vm, site.iterate(iterable)) for iterable in (first, *others)]
    return site.new_iterator("map", map(_caller(site, callee), *sources))


def _caller(site: Site, callee: Value) -> Callable[..., Value]:
    def call(*args: Value) -> Value:
        return site.invoke(callee, *args)

    return call


def _filtering(path: str, python: Callable[..., Iterator[Value]]) -> None:
    def run(site: Site, predicate: Value, iterable: Value, /) -> Value:
        plain_test = site.look(predicate) is None and "while" not in path

        def test(item: Value) -> bool:
            return site.is_true(item if plain_test else site.invoke(predicate, item))

        return site.new_iterator(python.__name__, python(test, site.iterate(iterable)))

    function(path, _CALLING)(run)


_filtering("filter", filter)
for _name in ("filterfalse", "takewhile", "dropwhile"):
    _filtering(f"itertools.{_name}", getattr(itertools, _name))


@function("any")
def _any(site: Site, iterable: Value, /) -> Value:
    return site.computed(any(map(site.is_true, site.iterate(iterable))))


@function("all")
def _all(site: Site, iterable: Value, /) -> Value:
    return site.computed(all(map(site.is_true, site.iterate(iterable))))


@function("sum", Does.HOLDS | Does.PICKS)
def _sum(site: Site, iterable: Value, /, start: Value = ZERO) -> Value:
    if isinstance(site.look(start), str | bytes):
        raise TypeError("sum() can't sum strings [use ''.join(seq) instead]")
    source = site.look(iterable)
    # The sum takes on the list's own label as a whole, so its elements need not.
    items = site.items((source, CLEAN) if isinstance(source, List) else iterable)
    if isinstance(start[0], int | float) and _NUMBERS.issuperset([type(item[0]) for item in items]):
        first, *numbers = site.plain_each((start, *items))
        return site.computed(sum(numbers, first))
    total, items = start, within(items, iterable[1])
    site.vm.depend(join_all(label for _, label in items).selected)
    for item in items:
        site.vm.spend(1)
        total = binary(site, ast.Add, total, item)
    return total[0], join(total[1], site.vm.local.computed)


_NUMBERS = frozenset({int, float, bool})


def _extreme(name: str, better: Callable[[Any, Any], Any]) -> None:
    def run(
        site: Site, first: Value, /, *others: Value, key: Value = NONE, default: Value | None = None
    ) -> Value:
        if others and default is not None:
            raise TypeError(f"Cannot specify a default for {name}() with multiple positional arguments")
        keyed = site.look(key) is not None
        best, best_rank = None, None
        for item in (first, *others) if others else site.iterate(first):
            rank = site.plain(site.invoke(key, item) if keyed else item)
            if best is None or better(rank, best_rank):
                best, best_rank = item, rank
        best = best or default
        if best is None:
            raise ValueError(f"{name}() arg is an empty sequence")
        return best

    function(name, Does.PICKS | Does.CALLS)(run)


_extreme("min", operator.lt)
_extreme("max", operator.gt)


def _joined(site: Site, name: str, iterables: Iterator[Value]) -> Value:
    """Chain iterables. That grows a sequence, which is computing."""

    def items() -> Iterator[Value]:
        for iterable in iterables:
            site.vm.spend(1)
            for item in site.iterate(iterable):
                site.vm.depend(site.vm.local.computed)
                yield item

    return site.new_iterator(name, items())


@function("itertools.chain", _LAZY)
def _chain(site: Site, /, *iterables: Value) -> Value:
    return _joined(site, "chain", iter(iterables))


def _from_iterable(site: Site, iterables: Value, /) -> Value:
    return _joined(site, "chain", site.iterate(iterables))


CLASS_MEMBERS[members("itertools")["chain"]] = {
    "from_iterable": entry("from_iterable", _from_iterable, _LAZY)
}


@function("itertools.islice", _LAZY)
def _islice(site: Site, iterable: Value, /, *bounds: Value) -> Value:
    return site.new_iterator("islice", itertools.islice(site.iterate(iterable), *site.plain_each(bounds)))


@function("itertools.count", Does.DEFERS)
def _count(site: Site, start: Value = ZERO, step: Value = (1, CLEAN)) -> Value:
    return site.new_iterator("count", map(site.computed, itertools.count(*site.plain_each((start, step)))))


@function("itertools.repeat", _LAZY | Does.KEEPS)
def _repeat(site: Site, object: Value, times: Value | None = None) -> Value:
    counts = [] if times is None else [site.plain(times)]
    site.vm.depend(site.vm.local.computed)
    return site.new_iterator("repeat", itertools.repeat(object, *counts))


@function("itertools.cycle", _LAZY)
def _cycle(site: Site, iterable: Value, /) -> Value:
    return site.new_iterator("cycle", itertools.cycle(site.iterate(iterable)))


@function("itertools.pairwise", _LAZY)
def _pairwise(site: Site, iterable: Value, /) -> Value:
    return site.new_iterator("pairwise", _rows(site, itertools.pairwise(site.iterate(iterable)), CLEAN))


@function("itertools.batched", _LAZY)
def _batched(site: Site, iterable: Value, n: Value) -> Value:
    size, source = site.plain(n), site.iterate(iterable)
    if operator.index(size) < 1:
        raise ValueError("n must be at least one")
    batches = iter(lambda: tuple(itertools.islice(source, size)), ())
    return site.new_iterator("batched", map(site.new_tuple, batches))


@function("itertools.zip_longest", _LAZY)
def _zip_longest(site: Site, /, *iterables: Value, fillvalue: Value = NONE) -> Value:
    width = site.vm.local
    rows = itertools.zip_longest(*map(site.iterate, iterables), fillvalue=fillvalue)
    return site.new_iterator("zip_longest", _rows(site, rows, width))


@function("itertools.compress", _LAZY)
def _compress(site: Site, data: Value, selectors: Value) -> Value:
    kept = itertools.compress(site.iterate(data), map(site.is_true, site.iterate(selectors)))
    return site.new_iterator("compress", kept)


@function("itertools.starmap", _CALLING)
def _starmap(site: Site, callee: Value, iterable: Value, /) -> Value:
    rows = map(site.items, site.iterate(iterable))
    return site.new_iterator("starmap", (site.invoke(callee, *row, spread=site.vm.local) for row in rows))


@function("itertools.accumulate", _CALLING | Does.NESTS)
def _accumulate(site: Site, iterable: Value, func: Value = NONE, *, initial: Value = NONE) -> Value:
    def add(total: Value, item: Value) -> Value:
        return site.evaluate(binary, ast.Add, total, item)

    step = add if site.look(func) is None else _caller(site, func)
    first = None if site.look(initial) is None else initial

    def running(total: Value, item: Value) -> Value:
        return step(picked(total, site.vm.local), item)

    return site.new_iterator(
        "accumulate", itertools.accumulate(site.iterate(iterable), running, initial=first)
    )


@function("itertools.groupby", _CALLING)
def _groupby(site: Site, iterable: Value, key: Value = NONE) -> Value:
    keyed = site.look(key) is not None

    def rank(item: Value) -> _Rank:
        value = site.invoke(key, item) if keyed else item
        return _Rank(site.plain(value), value)

    def grouper(group: Iterator[Value]) -> Value:
        made = site.new_iterator("_grouper", group)
        made[0].readers += 1  # The next step of `groupby` uses it up.
        return made

    groups = itertools.groupby(_Picked(site.vm, site.iterate(iterable)), rank)
    return site.new_iterator("groupby", _tuples((first.value, grouper(group)) for first, group in groups))


class _Rank:
    """A group's key, which compares as its plain copy does."""

    def __init__(self, plain: Any, value: Value) -> None:
        self.plain = plain
        self.value = value

    def __eq__(self, other: Any) -> bool:
        return bool(self.plain is other.plain or self.plain == other.plain)


def _rows(site: Site, rows: Iterator[tuple[Value, ...]], width: Label) -> Iterator[Value]:
    """Label tuples whose length was decided by `width`, and pay for wide ones.

    Each also takes on what picked its elements, or joining them would give a trusted text of picked letters.
    """

    def row(items: tuple[Value, ...]) -> Value:
        site.vm.spend(len(items) >> 3)
        return items, join(width, site.vm.local.selected)

    return map(row, rows)


@function("itertools.product", _LAZY)
def _product(site: Site, /, *iterables: Value, repeat: Value = (1, CLEAN)) -> Value:
    times = operator.index(site.plain(repeat))
    site.vm.reserve(32 * times * max(1, len(iterables)))
    width = site.vm.local.computed
    rows = itertools.product(*map(site.items, iterables), repeat=times)
    return site.new_iterator("product", _rows(site, rows, width))


def _choosing(python: Callable[..., Iterator[tuple[Value, ...]]]) -> None:
    def run(site: Site, iterable: Value, r: Value = NONE) -> Value:
        size = site.plain(r)
        site.vm.reserve(32 * operator.index(size or 0))
        width = site.vm.local.computed
        pool = site.items(iterable)
        rows = python(pool, size)
        return site.new_iterator(python.__name__, _rows(site, rows, site.vm.local if size is None else width))

    function(f"itertools.{python.__name__}", _LAZY)(run)


for _python in (itertools.permutations, itertools.combinations, itertools.combinations_with_replacement):
    _choosing(_python)
