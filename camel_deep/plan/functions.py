"""Compiles what binds names: assignment targets, functions and comprehensions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

from camel_deep.labels import CLEAN, Label, join
from camel_deep.plan.effects import passed_by_name
from camel_deep.plan.expressions import Expressions, make_dict, make_set
from camel_deep.plan.heap import NONE, Dict, Frame, List, Value, picked
from camel_deep.plan.library import operators
from camel_deep.plan.library.attributes import set_attribute
from camel_deep.plan.library.subscripts import set_item, store_known
from camel_deep.plan.machine import PlanError
from camel_deep.plan.scopes import Comprehension, Scope
from camel_deep.plan.site import NO_FRAME, Site, truth, within
from camel_deep.plan.values import Function
from camel_deep.plan.variables import Eval, Store, frame_maker

Body = Callable[[Frame], Any]


class _Collected:
    """What a comprehension has made so far, and what decided how much that is."""

    __slots__ = ("items", "shape")

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.shape = CLEAN


Clause = Callable[[Frame, _Collected, Value | None], None]


class Functions(Expressions):
    """See the module."""

    # Targets

    def target(self, node: ast.expr) -> Store:
        """Compile assigning to a name, an element, a field or several of them."""
        if isinstance(node, ast.Name):
            return self.store(node)
        if isinstance(node, ast.Tuple | ast.List):
            return self._unpacking(node)
        assert isinstance(node, ast.Attribute | ast.Subscript)
        container, index = self.expression(node.value), self.expression(getattr(node, "slice", None))
        write = self.writer(node)
        return lambda frame, value: write(container(frame), index(frame), value)

    def writer(self, node: ast.Attribute | ast.Subscript) -> Callable[[Value, Value, Value], None]:
        """Compile the assignment to an element or field, given the container, the index and the value."""
        site, vm = self.site(node), self.vm

        def write(container: Value, index: Value, value: Value) -> None:
            site.aim(container[1])
            if isinstance(node, ast.Attribute):
                site.perform(set_attribute, container, node.attr, value)
            elif container[1] is index[1] is CLEAN and type(container[0]) is Dict and type(index[0]) is str:
                vm.spend(1 + (len(index[0]) >> 16))
                store_known(site, container[0], index[0], value)
            else:
                site.perform(set_item, container, index, value)

        return write

    def _unpacking(self, node: ast.Tuple | ast.List) -> Store:
        site, vm, count = self.site(node), self.vm, len(node.elts)
        stores = [self.target(item.value if isinstance(item, ast.Starred) else item) for item in node.elts]
        star = next((index for index, item in enumerate(node.elts) if isinstance(item, ast.Starred)), None)

        def split(source: Value) -> list[Value]:
            if star is None:
                items, decided = site.perform(operators.unpack, source, count, None)
            else:
                items, decided = site.perform(operators.unpack, source, star, count - star - 1)
                middle = slice(star, len(items) - (count - star - 1))
                items[middle] = [
                    (List(self.site(node.elts[star]).home.containers, items[middle], decided), CLEAN)
                ]
            return within(items, decided.selected)

        def store(frame: Frame, source: Value) -> None:
            value, label = source
            if type(value) is tuple and len(value) == count and star is None and not vm.guarded:
                site.runs.taint(NO_FRAME, label)
                items = value if label is CLEAN else within(value, label)
            else:
                items = split(source)
            for assign, item in zip(stores, items, strict=True):
                assign(frame, item)

        return store

    def on_NamedExpr(self, node: ast.NamedExpr) -> Eval:
        source, store, vm = self.expression(node.value), self.store(node.target), self.vm

        def run(frame: Frame) -> Value:
            value = source(frame)
            store(frame, picked(value, vm.pc))
            return value

        return run

    # Functions

    def on_Lambda(self, node: ast.Lambda) -> Eval:
        return self.function(node, "<lambda>", lambda: self.expression(node.body))

    def function(
        self, node: ast.FunctionDef | ast.Lambda, name: str, compile_body: Callable[[], Body]
    ) -> Eval:
        """Compile making a function. Its body gives a value, or None when it runs off its end."""
        vm, steps, signature = self.vm, self.plan.steps[node], _Signature(name, node.args, self.site(node))
        defaults = {key: self.expression(default) for key, default in signature.defaults.items()}
        outer, self.scope = self.scope, self.plan.names.scopes[node]
        body, new_frame = compile_body(), frame_maker(self.scope)
        self.scope = outer
        changed = [signature.names.index(name) for name in self.aliases.procedures[node].changed_parameters]

        def define(parent: Frame) -> Value:
            values = {key: default(parent) for key, default in defaults.items()}

            def invoke(args: list[Value], kwargs: dict[str, Value]) -> Value:
                if kwargs or len(args) != signature.simple_count:
                    args = signature.bind(args, kwargs, values, vm.local)
                # Like any assignment, so that recursion cannot spell out a trusted value.
                values_given, args = args, within(args, vm.pc)
                for position in changed:
                    args[position] = passed_by_name(values_given[position], vm.pc)
                frame = new_frame(parent, args)
                saved = vm.enter()
                vm.depth += 1
                try:
                    if vm.depth > vm.safe_depth:
                        vm.deepen()
                    vm.spend(steps)
                    return picked(body(frame) or NONE, vm.local)
                finally:
                    vm.depth -= 1
                    vm.leave(saved)

            return Function(name, node, invoke), CLEAN

        return define

    # Comprehensions

    def _comprehension(
        self, node: Comprehension, element: Callable[[], Eval]
    ) -> Callable[[Frame], _Collected]:
        first = self.expression(node.generators[0].iter)
        outer, self.scope = self.scope, self.plan.names.scopes[node]
        new_frame, make = frame_maker(self.scope), element()
        clause: Clause | None = None
        for index in reversed(range(len(node.generators))):
            clause = self._clause(node, index, make, clause)
        self.scope = outer
        assert clause is not None
        start, nested = clause, len(node.generators) > 1

        def run(frame: Frame) -> _Collected:
            collected = _Collected()
            start(new_frame(frame, []), collected, first(frame))
            if nested:
                # One filter selects from a sequence, but several loops could spell out a new one.
                collected.shape = collected.shape.computed
            return collected

        return run

    def _condition(self, clause: ast.comprehension) -> Eval | None:
        """Compile the filters of a clause into one test."""
        if len(clause.ifs) < 2:
            return self.expression(clause.ifs[0]) if clause.ifs else None
        return self.on_BoolOp(ast.BoolOp(ast.And(), clause.ifs))

    def _clause(self, node: Comprehension, index: int, make: Eval, inner: Clause | None) -> Clause:
        clause = node.generators[index]
        site, vm, steps = self.site(clause), self.vm, self.plan.steps[node] - 1
        iterable = self.expression(clause.iter) if index else self.expression(None)
        store, test = self.target(clause.target), self._condition(clause)
        effects = self.aliases.effects[node, "inside"]
        variable = self.plan.names.variables.get(clause.target)
        slot = variable.slot if variable and variable.region is None else 0
        takes_conditions = _meets_picked_variables(self.scope, index)

        def run(frame: Frame, collected: _Collected, source: Value | None) -> None:
            source = source or iterable(frame)
            add = collected.items.append
            filters = last_pc = last_label = narrowed = CLEAN
            saved = vm.enter()
            try:
                for item in site.iterate(source):
                    vm.fuel -= steps
                    local = vm.local
                    if local is not item[1] and local is not CLEAN:
                        item = picked(item, local)
                    # No later round reads a plain variable, so there only its trust matters.
                    if takes_conditions and not (slot and item[1].trust):
                        item = picked(item, vm.pc)
                    if slot:
                        frame[slot] = item
                    else:
                        store(frame, item)
                    pc = None
                    if test is not None:
                        tested = test(frame)
                        outcome, label = tested if type(tested[0]) is bool else truth(tested)
                        if label is not CLEAN:
                            if label is not filters:
                                filters = join(filters, label)
                            if not effects.idle:
                                effects.taint(NO_FRAME, label)
                            if vm.guarded:
                                vm.depend(label.selected)
                            elif outcome and label is not local:
                                # Whether one element is kept says nothing about the next.
                                pc = vm.pc
                                if pc is not last_pc or label is not last_label:
                                    last_pc, last_label, narrowed = pc, label, join(pc, label.selected)
                                vm.pc = narrowed
                        if not outcome:
                            continue
                    if inner is None:
                        made = make(frame)
                        add(made)
                        if pc is not None and _is_a_new_choice(made, item):
                            collected.shape = join(collected.shape, label.computed)
                    else:
                        inner(frame, collected, None)
                    if pc is not None:
                        vm.pc = pc
            except Exception as error:
                raise site.error(error) from None
            finally:
                decided = vm.leave(saved)
                effects.taint(NO_FRAME, decided)
                collected.shape = join(join(collected.shape, decided), filters.selected)

        return run

    def on_ListComp(self, node: ast.ListComp) -> Eval:
        collect = self._comprehension(node, lambda: self.expression(node.elt))
        region = self.site(node).home.containers

        def run(frame: Frame) -> Value:
            collected = collect(frame)
            return List(region, collected.items, collected.shape), CLEAN

        return run

    def _keyed(self, node: ast.SetComp | ast.DictComp, element: Callable[[], Eval], make: Any) -> Eval:
        collect, site = self._comprehension(node, element), self.site(node)

        def run(frame: Frame) -> Value:
            collected = collect(frame)
            return site.perform(make, collected.items, collected.shape)[0]  # type: ignore[no-any-return]

        return run

    def on_SetComp(self, node: ast.SetComp) -> Eval:
        return self._keyed(node, lambda: self.expression(node.elt), make_set)

    def on_DictComp(self, node: ast.DictComp) -> Eval:
        def entry() -> Any:
            key, value = self.expression(node.key), self.expression(node.value)
            return lambda frame: (key(frame), value(frame))

        return self._keyed(node, entry, make_dict)

    def on_GeneratorExp(self, node: ast.GeneratorExp) -> Eval:
        site, vm, steps = self.site(node), self.vm, self.plan.steps[node] - 1
        first = self.expression(node.generators[0].iter)
        outer, self.scope = self.scope, self.plan.names.scopes[node]
        new_frame, make = frame_maker(self.scope), self.expression(node.elt)
        clauses = [(self.target(clause.target), self._condition(clause)) for clause in node.generators]
        inner = [self.expression(clause.iter) for clause in node.generators[1:]]
        iterate = [self.site(clause).iterate for clause in node.generators]
        # What an earlier clause depended on is in `local` already.
        # A variable that other code can read shows how far this has got, as a second reader would see.
        is_watched = any(variable.region for variable in self.scope.variables.values())
        takes_conditions = is_watched or _meets_picked_variables(self.scope, 0)
        self.scope = outer

        def generate(frame: Frame, source: Iterator[Value], index: int) -> Iterator[Value]:
            # Whoever advances this depends on each filter, and then labels what it might change.
            store, test = clauses[index]
            for item in source:
                vm.fuel -= steps
                store(frame, picked(item, vm.pc if takes_conditions else vm.local))
                if test is not None and not site.is_true(test(frame)):
                    continue
                if index < len(inner):
                    yield from generate(frame, iterate[index + 1](inner[index](frame)), index + 1)
                    continue
                if index:
                    vm.depend(vm.local.computed)
                made = make(frame)
                if test is not None and _is_a_new_choice(made, item):
                    vm.depend(vm.local.computed)
                yield made

        def start(_: Site, frame: Frame, source: Value) -> Value:
            return site.new_iterator("generator", _guard(site, generate(frame, iterate[0](source), 0)))

        return lambda frame: site.evaluate(start, new_frame(frame, []), first(frame))


def _meets_picked_variables(comprehension: Scope, clause: int) -> bool:
    """Say whether a clause can see the variable of an outer loop, or of a closure that data picked.

    Its own variable must then take on the conditions, or each could add one letter to a trusted text.
    """
    around = comprehension.parent
    assert around is not None
    return clause > 0 or around.is_comprehension or around.depth > 1


def _is_a_new_choice(made: Any, item: Value) -> bool:
    """Say whether data picked an element that a filter also let through. Both together could spell a list."""
    return type(made[1]) is Label and made[1].trust > item[1].trust


def _guard(site: Site, source: Iterator[Value]) -> Iterator[Value]:
    """As in CPython, a `StopIteration` from inside a generator is an error, not its end."""
    try:
        yield from source
    except PlanError as failure:
        if isinstance(failure.error, StopIteration):
            failure.error = RuntimeError("generator raised StopIteration")
        raise


class _Signature:
    """Matches arguments to parameters."""

    def __init__(self, name: str, node: ast.arguments, site: Site) -> None:
        self.name = name
        self.site = site
        self.positional = [arg.arg for arg in (*node.posonlyargs, *node.args)]
        self.names = self.positional + [arg.arg for arg in node.kwonlyargs]
        self.by_keyword = set(self.names[len(node.posonlyargs) :])
        self.takes_args, self.takes_kwargs = node.vararg is not None, node.kwarg is not None
        self.defaults = dict(
            zip(self.positional[len(self.positional) - len(node.defaults) :], node.defaults, strict=True)
        )
        self.defaults |= {
            arg.arg: value for arg, value in zip(node.kwonlyargs, node.kw_defaults, strict=True) if value
        }
        simple = not (node.kwonlyargs or self.takes_args or self.takes_kwargs)
        self.simple_count = len(self.positional) if simple else -1

    def bind(
        self, args: list[Value], kwargs: dict[str, Value], defaults: dict[str, Value], spread: Label
    ) -> list[Value]:
        """Return the parameters' values in order. `spread` decided how many arguments there are."""
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(given) and not self.takes_args:
            raise TypeError(
                f"{self.name}() takes {len(given)} positional arguments but {len(args)} were given"
            )
        leftovers = Dict(self.site.home.containers, {}, dict, spread)
        leftovers.key_label = spread
        for name, value in kwargs.items():
            if name in self.by_keyword:
                if name in given:
                    raise TypeError(f"{self.name}() got multiple values for argument '{name}'")
                given[name] = value
            elif self.takes_kwargs:
                leftovers.put(name, value)
            else:
                raise TypeError(f"{self.name}() got an unexpected keyword argument '{name}'")
        given = defaults | given
        if missing := [name for name in self.names if name not in given]:
            raise TypeError(f"{self.name}() missing required argument: '{missing[0]}'")
        values = [given[name] for name in self.names]
        if self.takes_args:
            values.append((tuple(args[len(self.positional) :]), spread))
        if self.takes_kwargs:
            values.append((leftovers, CLEAN))
        return values
