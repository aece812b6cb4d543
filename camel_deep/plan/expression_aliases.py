"""The alias analysis of expressions and assignment targets."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from camel_deep.plan.calls import ANY_CLASS, Argument, Call, Procedure, Summary, summarise
from camel_deep.plan.check import Checked
from camel_deep.plan.effects import WHOLE, Effects, NamedWrite
from camel_deep.plan.flows import Flow, Place, Solver, advances, each_place, store, writes
from camel_deep.plan.library import COPIED_ATTRIBUTES, DOES_BY_NAME
from camel_deep.plan.machine import Machine
from camel_deep.plan.scopes import Comprehension, Variable
from camel_deep.plan.site import Site

T = TypeVar("T")

MAKES_CONTAINERS = (ast.Add, ast.Mult, ast.Sub, ast.BitOr, ast.BitAnd, ast.BitXor)


class ExpressionAliases(ABC):
    """Finds what each expression may be and may change. `aliases.Aliases` adds the statements."""

    def __init__(self, vm: Machine, plan: Checked, solver: Solver, flows: dict[Variable, Flow]) -> None:
        self.vm = vm
        self.plan = plan
        self.solver = solver
        self._flows = flows
        self._variables = plan.names.variables
        self._scope = plan.names.top
        self._procedure: Procedure | None = None
        self._sites: dict[ast.AST, Site] = {}
        self.procedures: dict[ast.AST, Procedure] = {}
        self._nothing = Effects(solver.ledger)
        self.whole = self._effects = Effects(solver.ledger)
        self.effects: dict[object, Effects] = {}
        """By statement, and by each part of a statement or expression that may be skipped."""

    def site(self, node: ast.AST) -> Site:
        """Return the one site of `node`."""
        site = self._sites.get(node)
        if site is None:
            place = node.iter if isinstance(node, ast.comprehension) else node
            site = self._sites[node] = Site(self.vm, self.plan.source, place, self._nothing)
        return site

    def together(self, parts: Iterable[object]) -> Effects:
        """Return the joint effects of some keys of `effects`."""
        return Effects(self.solver.ledger, *(self.effects[part] for part in parts))

    def tails(self, parts: Sequence[object]) -> list[Effects]:
        """Return, for each part, the effects of it and of all after it."""
        tails: list[Effects] = []
        for part in reversed(parts):
            tails.append(Effects(self.solver.ledger, self.effects[part], *tails[-1:]))
        return tails[::-1]

    # Helpers

    def _apart(self, key: object, visit: Callable[..., T], *arguments: Any) -> T:
        outer = self._effects
        self._effects = self.effects[key] = Effects(self.solver.ledger)
        outer.parts.append(self._effects)
        result = visit(*arguments)
        self._effects = outer
        return result

    def _flow(self, variable: Variable) -> Flow:
        flow = self._flows.get(variable)
        if flow is None:
            known = summarise(variable.predefined)
            flow = self._flows[variable] = self.solver.flow(*([known] if known else []))
        return flow

    def _new(self, node: ast.AST, *held: Flow | None) -> Place:
        place = Place(self.solver)
        self.site(node).home = place.home
        for flow in held:
            place.anywhere.take(flow)
        return place

    def _runs(self, node: ast.AST) -> Effects:
        site = self.site(node)
        if site.runs is self._nothing:
            site.runs = Effects(self.solver.ledger)
            self._effects.parts.append(site.runs)
        return site.runs

    def _iterate(self, node: ast.AST, iterable: Flow | None) -> Flow | None:
        if iterable is not None:
            advances(iterable, self._runs(node))
        return self.solver.load(iterable)

    def _changer(self, target: ast.AST, key: object = WHOLE, late: bool = False) -> Callable[[Effects], None]:
        """Return what adds a change of `target` to the current effects, by name where that is sure.

        A change that is only found while solving is too `late` for the function's callers to see.
        """
        effects, procedure, scope = self._effects, self._procedure, self._scope
        variable = self._variables.get(target) if type(target) is ast.Name else None
        if variable is None or variable.region is not None:
            return effects.parts.append
        if variable.cell is None and (variable.scope is not scope or scope.is_comprehension):
            return effects.parts.append

        def change(regions: Effects) -> None:
            by_callers = False
            if not late and procedure and variable.assignments == 1 and variable.name in procedure.parameters:
                by_callers = True
                procedure.changed_parameters.add(variable.name)
            effects.targets.append(NamedWrite(variable.cell or variable.slot, key, regions, by_callers))

        return change

    def _write(self, node: ast.AST, target: ast.AST, flow: Flow | None, key: object = WHOLE) -> None:
        regions = self.site(node).writes = Effects(self.solver.ledger)
        writes(flow, regions)
        self._changer(target, key)(regions)

    def _define(self, node: ast.AST, value: Flow | None) -> None:
        variable = self._variables[node]
        self._flow(variable).take(value)
        if variable.region is not None:
            self._effects.targets.append(variable.region)
        elif not self._scope.is_comprehension or variable.cell is not None:
            self._effects.targets.append(variable.cell or variable.slot)

    def _assign(self, target: ast.expr, value: Flow | None) -> None:
        """Handle an assignment or, with no value, a deletion."""
        if isinstance(target, ast.Name):
            self._define(target, value)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            self._store(target, self._value(target.value), self._value(getattr(target, "slice", None)), value)
        elif isinstance(target, ast.Starred):
            self._assign(target.value, self.solver.flow(self._new(target, value)))
        elif isinstance(target, ast.Tuple | ast.List):
            elements = self._iterate(target, value)
            for item in target.elts:
                self._assign(item, elements)

    def _store(
        self,
        target: ast.Attribute | ast.Subscript,
        container: Flow | None,
        index: Flow | None,
        value: Flow | None,
    ) -> None:
        key: object = WHOLE
        if isinstance(target, ast.Attribute):
            key = target.attr
        else:
            store(container, index)
            if isinstance(target.slice, ast.Constant) and isinstance(target.ctx, ast.Store):
                key = target.slice.value
            elif isinstance(target.slice, ast.Slice):
                value = self._iterate(target, value)
            elif value is not None:
                self._store_if_sliced(target, container, value)
        store(container, value, key if type(key) is str else None)
        self._write(target, target.value, container, key)

    def _store_if_sliced(self, target: ast.Subscript, container: Flow | None, value: Flow) -> None:
        self._runs(target)
        self.solver.slices.watch(lambda _: store(container, self._iterate(target, value)))

    # Expressions

    @abstractmethod
    def _value(self, node: ast.AST | None) -> Flow | None:
        """Visit any node. Return what an expression may be, or None if it is never mutable or callable."""

    def _name(self, node: ast.Name) -> Flow:
        return self._flow(self._variables[node])

    def _starred(self, node: ast.Starred) -> Flow | None:
        return self._iterate(node, self._value(node.value))

    def _sequence(self, node: ast.List | ast.Tuple | ast.Set) -> Flow | None:
        held = [self._value(item) for item in node.elts]
        if type(node) is ast.Tuple and not any(held):
            return None
        return self.solver.flow(self._new(node, *held))

    def _dict(self, node: ast.Dict) -> Flow:
        result = self.solver.flow(self._new(node))
        for key, item in zip(node.keys, node.values, strict=True):
            store(result, self._value(key))
            value = self._value(item)
            store(result, value if key else self.solver.load(value), _literal_key(key))
        return result

    def _attribute(self, node: ast.Attribute) -> Flow | None:
        receiver = self._value(node.value)
        does = DOES_BY_NAME.get(node.attr)
        method = None if does is None else self.solver.flow(Summary(does, receiver))
        return self.solver.union(self._field(node, receiver), method)

    def _field(self, node: ast.Attribute, receiver: Flow | None) -> Flow | None:
        copied = None
        if node.attr in COPIED_ATTRIBUTES:
            layers = self.solver.layers()
            self.site(node).home = layers[0].home
            copied = self.solver.flow(layers[0])
            for place in layers:
                place.anywhere.add(ANY_CLASS)
        return self.solver.union(self.solver.load(receiver, node.attr), copied)

    def _subscript(self, node: ast.Subscript) -> Flow | None:
        container = self._value(node.value)
        index = self._value(node.slice)
        return self._element(node, container, index)

    def _element(self, node: ast.Subscript, container: Flow | None, index: Flow | None) -> Flow | None:
        if container is None:
            return None
        if isinstance(node.slice, ast.Slice):
            return self.solver.flow(self._new(node, self.solver.load(container)))
        runs = self._runs(node)

        def fill(look_up: Effects) -> None:
            runs.calls.append(look_up)
            store(container, index)

        each_place(container, lambda place: place.fills.watch(fill))
        element = self.solver.load(container, _literal_key(node.slice))
        if element is not None and not isinstance(node.slice, ast.Constant):
            self.solver.slices.watch(lambda _: element.add(self._new(node, self.solver.load(container))))
        return element

    def _binary(self, node: ast.BinOp) -> Flow | None:
        operands = self.solver.union(self._value(node.left), self._value(node.right))
        return self._combine(node, operands) if isinstance(node.op, MAKES_CONTAINERS) else None

    def _unary(self, node: ast.UnaryOp) -> Flow | None:
        operand = self._value(node.operand)
        return None if isinstance(node.op, ast.Not) else self._combine(node, operand)

    def _combine(self, node: ast.AST, operands: Flow | None) -> Flow | None:
        if operands is None:
            return None
        result = Flow(self.solver)

        def hold(operand: Place) -> None:
            if not result.things:
                result.add(self._new(node))
            next(iter(result.things)).anywhere.take(operand.contents)

        each_place(operands, hold)
        return result

    def _compare(self, node: ast.Compare) -> None:
        self._value(node.left)
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            if len(node.ops) == 1:
                self._compare_with(node, operator, operand)
            else:
                self._apart(operand, self._compare_with, node, operator, operand)

    def _compare_with(self, node: ast.Compare, operator: ast.cmpop, operand: ast.expr) -> None:
        value = self._value(operand)
        if isinstance(operator, ast.In | ast.NotIn):
            self._iterate(node, value)
            self._effects.parts.append(self._runs(node))

    def _either(self, node: ast.BoolOp | ast.IfExp) -> Flow | None:
        if isinstance(node, ast.IfExp):
            self._value(node.test)
        choices = node.values if isinstance(node, ast.BoolOp) else [node.body, node.orelse]
        return self.solver.union(*(self._apart(choice, self._value, choice) for choice in choices))

    def _walrus(self, node: ast.NamedExpr) -> Flow | None:
        value = self._value(node.value)
        self._define(node.target, value)
        return value

    def _call(self, node: ast.Call, discarded: bool = False) -> Flow:
        method = None
        if isinstance(node.func, ast.Attribute):
            receiver = self._value(node.func.value)
            callee, method = self._field(node.func, receiver), DOES_BY_NAME.get(node.func.attr)
        else:
            callee = self._value(node.func)
        arguments: dict[int | str, Argument] = {}
        loose: list[Flow | None] = []
        for position, item in enumerate(node.args):
            if loose or isinstance(item, ast.Starred):
                loose.append(self._value(item))
            else:
                arguments[position] = Argument(self._value(item), self._changer(item, late=True))
        for keyword in node.keywords:
            value = self._value(keyword.value)
            if keyword.arg is None:
                loose.append(self.solver.load(value))
            else:
                arguments[keyword.arg] = Argument(value, self._changer(keyword.value, late=True))
        call = Call(self.solver, self.site(node), self._effects, arguments)
        call.loose, call.discarded = self.solver.union(*loose), discarded
        call.callee.take(callee)
        if method is not None and isinstance(node.func, ast.Attribute):
            call.link_library(method, Argument(receiver, self._changer(node.func.value)))
        return call.result

    def _comprehension(self, node: Comprehension) -> Flow:
        first = self._value(node.generators[0].iter)
        place = self._new(node)
        outer = self._scope, self._effects
        self._scope = self.plan.names.scopes[node]
        self._effects = work = self.effects[node, "inside"] = Effects(self.solver.ledger)
        for index, clause in enumerate(node.generators):
            self._assign(clause.target, self._iterate(clause, self._value(clause.iter) if index else first))
            for condition in clause.ifs:
                self._apart(condition, self._value, condition)
        for part in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
            place.anywhere.take(self._value(part))
        self._scope, self._effects = outer
        if isinstance(node, ast.GeneratorExp):
            place.defer(work)
        else:
            self._effects.calls.append(work)
        return self.solver.flow(place)


def _literal_key(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is str else None
