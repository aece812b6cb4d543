"""A plan's values as a flat table, and back. Shared parts and cycles stay as they are.

A cell is a `Part` that holds a scalar, or `[n]` for row n of the table. A row is a list that starts
with its sort. docs/formats.md lists them.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from enum import Enum
from typing import Any

from camel_deep.labels import CLEAN, Label, Part, Shaped, join
from camel_deep.plan.heap import Deque, Dict, Home, Keyed, List, Record, Set, Value
from camel_deep.plan.lift import row_class
from camel_deep.plan.machine import Machine
from camel_deep.plan.plain import SCALARS
from camel_deep.plan.values import Row

_KINDS: dict[str, type] = {kind.__name__: kind for kind in (dict, Counter, OrderedDict, set, frozenset)}
_BYTES_PER_CELL = 16
_DEEPEST_KEY = 20

NOT_DATA = "it held a function, a class, an iterator or something else that is not data"
TOO_LARGE = "it was too large"


class Unfit(Exception):
    """A value cannot be kept. The message quotes none of it."""


class Writer:
    """Adds values to one table, until they take up `room` bytes."""

    def __init__(self, room: int) -> None:
        self.rows: list[list[Any]] = []
        self.room = room
        self._objects: list[Any] = []
        self._places: dict[int, int] = {}

    def add(self, value: Value) -> Part:
        """Return the cell for `value`. If that raises `Unfit`, the table is as it was."""
        first, room = len(self.rows), self.room
        try:
            cell = self._cell(value)
            while len(self.rows) < len(self._objects):
                self.rows.append(self._row(self._objects[len(self.rows)]))
        except Unfit:
            for dropped in self._objects[first:]:
                del self._places[id(dropped)]
            del self.rows[first:], self._objects[first:]
            self.room = room
            raise
        return cell

    def _cell(self, value: Value) -> Part:
        held, label = value
        if not isinstance(held, List | Keyed | tuple) or isinstance(held, Enum):
            return Part(self._atom(held), label)
        self._spend(0)
        if id(held) not in self._places:
            self._places[id(held)] = len(self._objects)
            self._objects.append(held)
        return Part([self._places[id(held)]], label)

    def _atom(self, held: Any) -> Any:
        if type(held) not in SCALARS and not isinstance(held, Enum):
            raise Unfit(NOT_DATA)
        self._spend(len(held) if isinstance(held, str | bytes) else held.__sizeof__())
        return held

    def _key(self, key: Any, depth: int = 0) -> Any:
        if type(key) is tuple and depth < _DEEPEST_KEY:
            self._spend(0)
            return tuple(self._key(part, depth + 1) for part in key)
        return self._atom(key)

    def _spend(self, size: int) -> None:
        self.room -= _BYTES_PER_CELL + size
        if self.room < 0:
            raise Unfit(TOO_LARGE)

    def _cells(self, values: Iterable[Value]) -> list[Part]:
        return [self._cell(value) for value in values]

    def _row(self, held: Any) -> list[Any]:
        if isinstance(held, Row):
            return ["row", self._cells(held), held.kind.__name__, list(held.kind._fields)]
        if isinstance(held, tuple):
            return ["tuple", self._cells(held)]
        if isinstance(held, Deque):
            return ["deque", self._cells(held.items), Part(held.queue.maxlen, held.shape())]
        if isinstance(held, List):
            return ["list", self._cells(held.items), Part(None, held.shape())]
        labels = [Part(None, label) for label in (held.shape(), held.presence, held.key_label)]
        entries = [self._cells(map(held.get, held.items)), [self._key(key) for key in held.items], labels]
        if isinstance(held, Record):
            return ["record", *entries, Shaped({}, CLEAN, held.kind), held.original]
        # A defaultdict's factory is code, so it comes back as a dict.
        return [held.kind.__name__ if held.kind in _KINDS.values() else "dict", *entries]


class Reader:
    """Makes the objects of one table, all in one region."""

    def __init__(self, vm: Machine, rows: list[list[Any]], home: Home) -> None:
        self._vm, self._rows = vm, rows
        self._made: list[Any] = [self._empty(row, home) for row in rows]
        for index in range(len(rows)):
            self._make_tuples(index)
        for row, made in zip(rows, self._made, strict=True):
            if isinstance(made, List):
                made.items.extend(map(self.value, row[1]))
            elif isinstance(made, Keyed):
                for key, cell in zip(row[2], row[1], strict=True):
                    made.put(key, self.value(cell))

    def value(self, cell: Part) -> Value:
        """Return what a cell stands for."""
        held = cell.value
        return self._made[held[0]] if type(held) is list else held, self._received(cell)

    def _received(self, cell: Part) -> Label:
        self._vm.received = join(self._vm.received, cell.label)
        return cell.label

    def _empty(self, row: list[Any], home: Home) -> List | Keyed | None:
        sort, region = row[0], home.containers
        if sort in ("tuple", "row"):
            return None
        if sort == "list":
            return List(region, [], self._received(row[2]))
        if sort == "deque":
            return Deque(region, deque(maxlen=row[2].value), self._received(row[2]))
        made: Keyed
        if sort == "record":
            made = Record(region, {}, row[4].record)
            made.original = row[5]
            self._vm.host_records.add(made.kind)
        else:
            made = (Set if sort in ("set", "frozenset") else Dict)(region, {}, _KINDS[sort])
        made.label, made.presence, made.key_label = map(self._received, row[3])
        return made

    def _make_tuples(self, start: int) -> None:
        """A tuple needs those inside it first. They can nest deeper than Python recurses."""
        waiting = [start]
        while waiting:
            index = waiting.pop()
            if self._made[index] is not None:
                continue
            row = self._rows[index]
            inner = [cell.value[0] for cell in row[1] if type(cell.value) is list]
            if unmade := [each for each in inner if self._made[each] is None]:
                waiting += [index, *unmade]
            elif row[0] == "tuple":
                self._made[index] = tuple(map(self.value, row[1]))
            else:
                made = self._made[index] = Row(map(self.value, row[1]))
                made.kind = row_class(row[2], tuple(row[3]))
