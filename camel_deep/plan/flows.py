"""The solver behind the alias analysis: sets of abstract objects, and rules that copy between them.

It is a subset-based points-to analysis in the style of Andersen's. It ignores the order of
statements, and tells objects apart by where they were made.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from camel_deep.plan.effects import Effects, Ledger
from camel_deep.plan.heap import Home, Region

Watcher = Callable[[Any], None]

_WORK_BETWEEN_CHECKS = 2048
_BYTES_PER_WORK = 512


class Flow:
    """The abstract objects that one variable, expression or field may be."""

    __slots__ = ("_work", "fresh", "targets", "things", "watchers")

    def __init__(self, solver: Solver) -> None:
        self._work = solver.changed
        self.things: set[Any] = set()
        self.fresh: set[Any] | None = None
        """The things that `targets` and `watchers` have yet to see."""
        self.targets: set[Flow] | None = None
        self.watchers: list[Watcher] | None = None

    def add(self, thing: Any) -> None:
        """Add one object."""
        self.add_all({thing})

    def add_all(self, things: set[Any]) -> None:
        """Add several."""
        new = things - self.things
        if new:
            self.things |= new
            if self.fresh is None:
                self.fresh = new
                self._work.append(self)
            else:
                self.fresh |= new

    def watch(self, watcher: Watcher) -> None:
        """Have `watcher` see each object once. It does so only while solving."""
        if self.watchers is None:
            self.watchers = []
        self.watchers.append(watcher)
        if self.things and (seen := self.things - self.fresh if self.fresh else self.things):
            self._work.append((watcher, tuple(seen)))

    def take(self, source: Flow | None) -> None:
        """Include all that `source` may be."""
        if source is None or source is self:
            return
        if source.targets is None:
            source.targets = set()
        if self not in source.targets:
            source.targets.add(self)
            if source.things:
                self.add_all(source.things)


class Place:
    """All the containers, or iterators, that one expression makes."""

    __slots__ = ("_fields", "_solver", "advanced", "anywhere", "contents", "fills", "home", "written")

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self.home = Home()
        self.contents = Flow(solver)
        self.anywhere = Flow(solver)
        """What was stored under a key that the source does not spell out."""
        self.contents.take(self.anywhere)
        self._fields: dict[str, Flow] = {}
        self.written = Effects(solver.ledger)
        self.written.targets.append(self.home.containers)
        self.advanced = Effects(solver.ledger)
        self.fills = Flow(solver)
        """Comes to hold the effects of a look-up, if `defaultdict`s are made here."""

    def field(self, name: str) -> Flow:
        """Return what a literal key or a field name may hold."""
        flow = self._fields.get(name)
        if flow is None:
            flow = self._fields[name] = Flow(self._solver)
            flow.take(self.anywhere)
            self.contents.take(flow)
        return flow

    def defer(self, work: Effects) -> None:
        """Make this a place of iterators that do `work` as they advance."""
        if self.home.iterators is None:
            self.home.iterators = Region()
            self.advanced.targets.append(self.home.iterators)
            self.advanced.calls.append(work)

    def fill(self, work: Effects) -> None:
        """Make this a place of `defaultdict`s whose factory does `work`."""
        if self.home.filled is None:
            self.home.filled = Region()
            self.written.targets.append(self.home.filled)
            look_up = Effects(self._solver.ledger)
            look_up.targets.append(self.home.filled)
            look_up.calls.append(work)
            self.fills.add(look_up)


class Solver:
    """Runs the rules until nothing changes. It lives as long as the variables do."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.changed: deque[Flow | tuple[Watcher, tuple[Any, ...]]] = deque()
        self.slices = Flow(self)
        """Holds something once a plan can make a slice with `slice(...)`."""

    def solve(self) -> None:
        """Finish all pending work, within the limits of time and memory."""
        meter, changed, done = self.ledger.meter, self.changed, 0
        while changed:
            if done > _WORK_BETWEEN_CHECKS:
                meter.check_clock()
                meter.reserve(_BYTES_PER_WORK * done)
                done = 0
            work = changed.popleft()
            if isinstance(work, Flow):
                fresh, work.fresh = work.fresh or set(), None
                for target in work.targets or ():
                    target.add_all(fresh)
                done += 1 + len(fresh) * len(work.targets or ()) // 8
                if work.watchers:
                    things = tuple(fresh)
                    changed.extend([(watcher, things) for watcher in work.watchers])
            else:
                done += len(work[1])
                for thing in work[1]:
                    work[0](thing)
        self.ledger.reset()

    def flow(self, *things: Any) -> Flow:
        """Return a new flow."""
        flow = Flow(self)
        flow.things.update(things)
        return flow

    def union(self, *flows: Flow | None) -> Flow | None:
        """Return a flow of all that `flows` may be."""
        present = [flow for flow in flows if flow is not None]
        if len(present) < 2:
            return present[0] if present else None
        result = Flow(self)
        for flow in present:
            result.take(flow)
        return result

    def load(self, container: Flow | None, key: str | None = None) -> Flow | None:
        """Return what an element of `container` may be."""
        if container is None:
            return None
        result = Flow(self)
        each_place(container, lambda place: result.take(place.contents if key is None else place.field(key)))
        return result

    def inside(self, container: Flow | None) -> Flow | None:
        """Return what may be inside `container`, at any depth."""
        result = self.load(container)
        if result is not None:
            each_place(result, lambda place: result.take(place.contents))
        return result

    def layers(self, outer: Place | None = None) -> list[Place]:
        """Return places for a new value, for the containers in it, and for all deeper ones."""
        outer, middle, deep = outer or Place(self), Place(self), Place(self)
        for holder, held in ((outer, middle), (middle, deep), (deep, deep)):
            holder.home.inner = held.home
            holder.anywhere.add(held)
        return [outer, middle, deep]


def each_place(flow: Flow | None, action: Callable[[Place], None]) -> None:
    """Apply `action` to each container or iterator that `flow` may be."""
    if flow is not None:
        flow.watch(lambda thing: action(thing) if type(thing) is Place else None)


def store(container: Flow | None, value: Flow | None, key: str | None = None) -> None:
    """Put `value` into whatever `container` may be."""
    if value is not None:
        each_place(container, lambda place: (place.anywhere if key is None else place.field(key)).take(value))


def writes(target: Flow | None, effects: Effects) -> None:
    """Add changing `target` to `effects`."""
    each_place(target, lambda place: effects.calls.append(place.written))


def advances(target: Flow | None, effects: Effects) -> None:
    """Add iterating over `target` to `effects`."""
    each_place(target, lambda place: effects.calls.append(place.advanced))
