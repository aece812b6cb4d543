"""One place in a plan where something is called, and all that a library function may do there.

A library function sees values only through its site, which notes each label that it looks at.
`Site.call` then puts those labels on the result. So no function handles labels to be sound; some
handle them to be more precise.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum, EnumType
from itertools import repeat
from time import monotonic
from typing import Any, TypeVar

from camel_deep.labels import CLEAN, Label, join, join_all
from camel_deep.plan.diagnostics import Source
from camel_deep.plan.effects import Effects, taint_object
from camel_deep.plan.heap import Dict, Frame, Home, Keyed, List, Mutable, Record, Set, Value
from camel_deep.plan.host import Halt
from camel_deep.plan.lift import Lifter, lift_key
from camel_deep.plan.machine import Machine, PlanError
from camel_deep.plan.meter import Fatal
from camel_deep.plan.plain import SCALARS, SMALL, WORD, Flattener
from camel_deep.plan.values import Bound, Builtin, Does, Function, Iter, Module, Row, View

T = TypeVar("T")

NO_FRAME: Frame = []
CONSTRUCTORS: dict[type, Builtin] = {}
"""What calling each of the library's classes does. The entry for `type` itself is `type(x)`."""
OWN_CONSTRUCTORS: list[tuple[type, Builtin]] = []
"""The same for subclasses that a plan defines. These take the class as their first argument."""

_STAND_INS: dict[str, type] = {}


def type_of(value: Any) -> type:
    """Return the class that CPython would report."""
    if isinstance(value, Keyed | Row):
        return value.kind
    if isinstance(value, List):
        return type(value.items)
    if isinstance(value, View):
        return type(getattr({}, value.part)())
    if isinstance(value, Iter | Function | Builtin | Bound | Module):
        names = {Function: "function", Module: "module"}
        name = value.name if isinstance(value, Iter) else names.get(type(value), "builtin_function_or_method")
        # Enough for `isinstance` with the abstract classes. These classes are never called.
        hooks = (
            ("__iter__", "__next__")
            if isinstance(value, Iter)
            else ()
            if isinstance(value, Module)
            else ("__call__",)
        )
        protocol = dict.fromkeys(hooks, NotImplemented)
        return _STAND_INS.get(name) or _STAND_INS.setdefault(
            name, type(name, (), {"__module__": "builtins", **protocol})
        )
    return type(value)


def type_name(value: Any) -> str:
    """Return the name of `type_of(value)`."""
    return type_of(value).__name__


class Site:
    """See the module. The alias analysis fills in what is foreseen here, and all else stops the run."""

    __slots__ = (
        "_home",
        "callback",
        "callees",
        "changed_arguments",
        "does",
        "node",
        "runs",
        "source",
        "vm",
        "writes",
    )

    def __init__(self, vm: Machine, source: Source, node: ast.AST, nothing: Effects) -> None:
        self.vm = vm
        self.source = source
        self.node = node
        self.runs = nothing
        """What functions and iterators that run from here might change."""
        self.writes = nothing
        """What this operation itself might change."""
        self.callback: Site | None = None
        """Where a function that was passed as an argument is called from."""
        self.callees: Collection[object] = ()
        """The definitions of the plan's functions that may be called here."""
        self.does: int | None = None
        """All that a library function called here may do, if one may be."""
        self.changed_arguments: Collection[tuple[int | str, Effects]] = ()
        """The arguments that a callee may change, with the regions that they are in."""
        self._home: Home | None = None

    @property
    def home(self) -> Home:
        """The regions of what is made here."""
        if self._home is None:
            self._home = Home()
        return self._home

    @home.setter
    def home(self, home: Home) -> None:
        self._home = home

    # Running

    def perform(self, operation: Callable[..., T], *arguments: Any) -> tuple[T, Label]:
        """Run `operation(self, *arguments)`. Return its result, and what it depended on."""
        vm = self.vm
        saved = vm.pc, vm.local
        vm.local = CLEAN
        try:
            vm.fuel -= 1
            result = operation(self, *arguments)
            if vm.fuel < 0 or monotonic() > vm.deadline:
                vm.refuel()
            return result, vm.local
        except Exception as error:
            raise self.error(error) from None
        except Halt:
            vm.stopped_at = vm.stopped_at or self
            raise
        finally:
            decided = vm.leave(saved)
            if not self.runs.idle:
                self.runs.taint(NO_FRAME, decided)

    def evaluate(self, operation: Callable[..., Value], *arguments: Any) -> Value:
        """Like `perform`, for a value, which takes on what the operation depended on."""
        (value, label), decided = self.perform(operation, *arguments)
        return value, join(label, decided.selected)

    def call(
        self, callee: Value, args: list[Value], kwargs: dict[str, Value], spread: Label = CLEAN
    ) -> Value:
        """Call anything. `spread` labels the shape of the `*` and `**` operands."""
        result, decided = self.perform(_dispatch, callee, args, kwargs, spread)
        return result if decided is CLEAN else (result[0], join(result[1], decided.selected))

    def invoke(self, callee: Value, *args: Value, spread: Label = CLEAN) -> Value:
        """Call a function that a library function was given."""
        if self.callback is None:
            raise self.unforeseen()
        return self.callback.call(callee, list(args), {}, spread)

    def error(
        self, error: BaseException, label: Label | None = None, decided: Label = CLEAN
    ) -> BaseException:
        """Wrap an error whose text may quote data labelled `label`, by default all that was looked at.

        `decided` is whatever caused it, beyond the current conditions.
        """
        if isinstance(error, RecursionError | MemoryError):
            self.vm.stopped_at = self
            return self.vm.too_deep() if isinstance(error, RecursionError) else self.vm.out_of_memory()
        label = (self.vm.local if label is None else label).computed
        self.vm.depend(decided.selected)
        return PlanError(error.with_traceback(None), label, self)

    def may_run(self) -> bool:
        """Say whether anything can change through `runs`."""
        return any(self.runs.flat or self.runs.flatten())

    # Looking

    def look(self, value: Value) -> Any:
        """Return the object itself, to test its type or identity."""
        self.vm.depend(value[1].selected)
        return value[0]

    def flatten(self, value: Value) -> tuple[Any, Label]:
        """Return a plain copy, and the label of the whole."""
        if type(value[0]) not in SCALARS:
            flattener = Flattener(self)
            value = flattener.each((value,))[0], flattener.label
        self.vm.depend(value[1].selected)
        return value

    def plain(self, value: Value) -> Any:
        """Return a plain copy."""
        return self.flatten(value)[0]

    def plain_each(self, values: Iterable[Value]) -> list[Any]:
        """Return plain copies that together fit in memory."""
        flattener = Flattener(self)
        copies = flattener.each(values)
        self.vm.depend(flattener.label.selected)
        return copies

    def key(self, value: Value) -> tuple[Any, Label]:
        """Like `flatten`, for something that must be hashable."""
        if type(value[0]) is str or type(value[0]) is int:
            self.vm.depend(value[1].selected)
            return value
        if isinstance(value[0], Mutable) and not isinstance(value[0], Iter | Set):
            raise TypeError(f"unhashable type: '{type_name(self.look(value))}'")
        key, label = self.flatten(value)
        hash(key)
        return key, label

    def is_true(self, value: Value) -> bool:
        """Test a value as `if` does."""
        outcome, label = truth(value)
        self.vm.depend(label.selected)
        return outcome

    def iterate(self, iterable: Value) -> Iterator[Value]:
        """Iterate, depending at each step on what decides that there is another."""
        value, label = iterable
        self.vm.spend(1)
        self.vm.depend(label)
        if isinstance(value, List):
            return self.watch(value, label, iter(value.items))
        if isinstance(value, Iter):
            self.check_advance(value)
            return value if label is CLEAN else self.watch(None, label, value)
        if isinstance(value, tuple) and not isinstance(type(value), EnumType):
            return self.watch(None, label, iter(value))
        if isinstance(value, range) and max(abs(value.start), abs(value.stop)) > WORD:
            return self.watch(None, label, map(self.computed, value))
        if isinstance(value, str | range | bytes | EnumType):
            return self.watch(None, label, zip(value, repeat(label)))
        if isinstance(value, View):
            return self.entries(value.source, label, value.part, iter(value.source.items))
        if isinstance(value, Dict | Set):
            return self.entries(value, label, "keys", iter(value.items))
        if isinstance(value, Record) and hasattr(value.kind, "model_fields"):
            self._check_pairs(value)
            return self.entries(value, label, "items", iter(value.items))
        raise TypeError(f"'{type_name(value)}' object is not iterable")

    def _check_pairs(self, record: Record) -> None:
        """The alias analysis takes a record's elements for its fields, and not for pairs that hold them."""
        decided = join_all([record.extent(), *(record.get(name)[1] for name in record.items)])
        self.vm.risk(decided)
        holds = self.does is not None and self.does & Does.HOLDS
        if not holds and not all(
            type(item) in SCALARS or isinstance(item, Enum) for item in record.items.values()
        ):
            self.vm.depend(decided.selected)
            raise TypeError(
                "a plan cannot loop over a record that holds containers: use dict(record).items()"
            )

    def entries(self, source: Keyed, label: Label, part: str, keys: Iterator[Any]) -> Iterator[Value]:
        """Iterate over the `keys`, `values` or `items` of a dict or set."""

        def entry(key: Any) -> Value:
            if part == "values":
                return source.get(key)
            lifted = lift_key(self.vm, key, source.key_label)
            return lifted if part == "keys" else ((lifted, source.get(key)), CLEAN)

        return self.watch(source, label, map(entry, keys))

    def watch(self, source: Mutable | None, label: Label, items: Iterator[Value]) -> Iterator[Value]:
        """Pass on `items`, reading the shape of `source` before every step, since the loop may change it."""
        vm = self.vm
        if source is not None:
            vm.depend(source.extent())
        seen = source.label if type(source) is List else None
        for item in items:
            vm.fuel -= 1
            if vm.fuel < 0:
                vm.refuel()
            own = item[1]
            if label is CLEAN or own is label:
                yield item
            else:
                yield item[0], (label if own is CLEAN else join(own, label))
            if source is not None and (source.label is not seen or source.mark.next is not None):
                vm.depend(source.extent())

    def items(self, iterable: Value) -> list[Value]:
        """Return all the elements at once."""
        value, label = iterable
        if type(value) is not List:
            return list(self.iterate(iterable))
        self.vm.depend(join(label, value.shape()))
        self.vm.spend(len(value.items) >> 2)
        self.vm.reserve(len(value.items) * (8 if label is CLEAN else 64))
        return within(value.items, label)

    # Making and changing

    def computed(self, plain: Any) -> Value:
        """Return a result that was computed from all that has been looked at."""
        if type(plain) not in SMALL:
            plain = Lifter(self.vm).lift(plain, self.home)[0]
        return plain, self.vm.local.computed

    def new_list(self, items: list[Value]) -> Value:
        """Return a list whose shape depends on all that has been looked at."""
        return List(self.home.containers, items, self.vm.local), CLEAN

    def new_tuple(self, items: Iterable[Value]) -> Value:
        """Return a tuple whose shape depends on all that has been looked at."""
        return tuple(items), self.vm.local

    def new_iterator(self, name: str, source: Iterator[Value], kind: type[Iter] = Iter) -> Value:
        """Return an iterator whose course depends on all that has been looked at."""
        if self.home.iterators is None:
            raise self.unforeseen()
        return kind(self.home.iterators, self.vm.local, self, name, source), CLEAN

    def aim(self, label: Label) -> None:
        """Note that data labelled `label` chose which object changes here, so all the candidates reveal it.

        If that is among the conditions already, whatever made it one will label the candidates.
        """
        if not self.writes.idle and join(self.vm.pc, label.selected) is not self.vm.pc:
            self.writes.taint(NO_FRAME, label)

    def mutate(self, target: Mutable) -> None:
        """Label a change to `target` with all that led to it, or has been looked at."""
        if self.vm.pc is not CLEAN:
            self.check_foreseen(target)
            target.label = join(target.label, self.vm.pc.computed)

    def check_foreseen(self, target: Mutable) -> None:
        """Stop unless skipping this change would have labelled `target` too."""
        if target.mark.region not in self.writes.regions():
            raise self.unforeseen()

    def check_advance(self, iterator: Iter) -> None:
        """Count a reader. Stop unless skipping this operation would have labelled `iterator` too."""
        iterator.readers += 1
        if iterator.mark.region not in self.runs.regions():
            raise self.unforeseen()

    def unforeseen(self) -> Halt:
        """Describe a gap in the alias analysis. Going on could leak, so the run stops."""
        return Fatal(
            "RuntimeError", "the interpreter cannot track this operation safely. Write it more simply."
        )


def _dispatch(site: Site, callee: Value, args: list[Value], kwargs: dict[str, Value], spread: Label) -> Value:
    function, label = callee
    if label is not CLEAN or spread is not CLEAN:
        site.aim(label)
        chooser = join(label.selected, spread)
        for key, regions in site.changed_arguments:
            taint_object(args[key] if isinstance(key, int) else kwargs[key], regions, chooser)
        site.vm.depend(chooser)
    if type(function) is Function:
        if function.definition not in site.callees:
            raise site.unforeseen()
        return function.invoke(args, kwargs)
    inherited = CLEAN
    if type(function) is Bound:
        args, function = [function.receiver, *args], function.method
    elif type(function) is not Builtin:
        if function_of_own_class := _own_constructor(site, function):
            # An instance can show its class's defaults and names.
            function, args, inherited = function_of_own_class, [callee, *args], label
        else:
            function = CONSTRUCTORS[function]
    if site.does is None or function.does & ~site.does:
        raise site.unforeseen()
    result: Value = function.run(site, *args, **kwargs)
    return result if inherited is CLEAN else (result[0], join(result[1], inherited))


def _own_constructor(site: Site, kind: Any) -> Builtin | None:
    """Return what calling a class of the plan's does, or None for one of the library's."""
    if not isinstance(kind, type):
        raise TypeError(f"'{type_name(kind)}' object is not callable")
    if kind in CONSTRUCTORS:
        return None
    for base, constructor in OWN_CONSTRUCTORS:
        if issubclass(kind, base) and kind in site.vm.own_classes:
            return constructor
    raise TypeError(f"a plan cannot make a '{kind.__name__}'")


def within(items: Iterable[Value], label: Label) -> list[Value]:
    """Return the elements of a container that is itself labelled `label`."""
    if label is CLEAN:
        return list(items)
    return [(value, label if own is CLEAN else join(own, label)) for value, own in items]


def truth(tested: Value) -> tuple[bool, Label]:
    """Return whether a value is true, and what decided that."""
    value, label = tested
    if isinstance(value, View):
        value = value.source
    if isinstance(value, List | Dict | Set):
        return bool(value.items), join(label, value.extent())
    return bool(value), label
