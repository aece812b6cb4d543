"""Works out, from the source alone, what each part of a plan might change.

A branch that is skipped still reveals its condition, through all that it did not change. So the
variables and objects that it could have changed get the condition's label too. This module finds
them. It may find too many, never too few; `Site.mutate` stops the run if it meets one it missed.
"""

from __future__ import annotations

import ast
from typing import Any

from camel_deep.plan.calls import ANY_CLASS, Procedure, summarise
from camel_deep.plan.check import Checked
from camel_deep.plan.effects import Effects
from camel_deep.plan.expression_aliases import MAKES_CONTAINERS, ExpressionAliases
from camel_deep.plan.flows import Flow, Solver, advances, store, writes
from camel_deep.plan.grammar import children
from camel_deep.plan.library import imported
from camel_deep.plan.machine import Machine
from camel_deep.plan.scopes import Variable, parameters
from camel_deep.plan.values import Does


class Aliases(ExpressionAliases):
    """The analysis of one plan. `flows` and `solver` carry over from earlier plans."""

    def __init__(self, vm: Machine, plan: Checked, solver: Solver, flows: dict[Variable, Flow]) -> None:
        super().__init__(vm, plan, solver, flows)
        self._block(plan.tree.body)
        solver.solve()

    def _value(self, node: ast.AST | None) -> Flow | None:
        if node is None or type(node) is ast.Constant:
            return None
        visit = _VISITORS.get(type(node))
        if visit is not None:
            return visit(self, node)  # type: ignore[no-any-return]
        for child in children(node):
            self._value(child)
        return None

    def _function(self, node: ast.FunctionDef | ast.Lambda) -> Flow:
        signature = node.args
        flows = {arg.arg: self._flow(self._variables[arg]) for arg in parameters(signature)}
        positional = [arg.arg for arg in (*signature.posonlyargs, *signature.args)]
        defaults = [*zip(reversed(positional), reversed(signature.defaults), strict=False)]
        defaults += zip([arg.arg for arg in signature.kwonlyargs], signature.kw_defaults, strict=True)  # type: ignore[arg-type]
        for name, default in defaults:
            flows[name].take(self._value(default))
        leftovers = self._new(node) if signature.vararg or signature.kwarg else None
        for arg in filter(None, (signature.vararg, signature.kwarg)):
            flows.pop(arg.arg, Flow(self.solver)).add(leftovers)
        procedure = self.procedures[node] = Procedure(
            node, positional, flows, leftovers, Flow(self.solver), Effects(self.solver.ledger)
        )
        outer = self._scope, self._effects, self._procedure
        self._scope, self._effects, self._procedure = (
            self.plan.names.scopes[node],
            procedure.effects,
            procedure,
        )
        if isinstance(node.body, list):
            self._block(node.body)
        else:
            procedure.returns.take(self._value(node.body))
        self._scope, self._effects, self._procedure = outer
        result = self.solver.flow(procedure)
        if isinstance(node, ast.FunctionDef):
            self._define(node, result)
        return result

    def _block(self, statements: list[ast.stmt]) -> None:
        self.vm.check_clock()
        for statement in statements:
            self._apart(statement, self._value, statement)

    def _expression(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call) and node not in self.plan.closing:
            self._call(node.value, discarded=True)
            return
        value = self._value(node.value)
        if node in self.plan.closing:
            self._effects.targets.append(self.vm.answer)
            self._iterate(node, self.solver.union(value, self.solver.inside(value)))

    def _assignment(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        if len(targets) == 1 and (pairs := parallel_pairs(targets[0], node.value)):
            for target, item in pairs:
                self._assign(target, self._value(item))
        elif node.value is not None:
            value = self._value(node.value)
            for target in targets:
                self._assign(target, value)

    def _augmented(self, node: ast.AugAssign) -> None:
        target = node.target
        container = None if isinstance(target, ast.Name) else self._value(target.value)
        index = self._value(getattr(target, "slice", None))
        if isinstance(target, ast.Subscript):
            old = self._element(target, container, index)
        else:
            old = self._name(target) if isinstance(target, ast.Name) else self._field(target, container)
        operand = self._value(node.value)
        new = None
        if isinstance(node.op, MAKES_CONTAINERS):
            new = self._combine(node, self.solver.union(old, operand))
            added = self.solver.union(self._iterate(node, operand), self.solver.inside(operand))
            advances(added if isinstance(node.op, ast.BitOr) else None, self._runs(node))
            store(old, added)
            adds_a_number = isinstance(node.value, ast.Constant) and isinstance(node.value.value, int | float)
            if isinstance(node.op, ast.Mult) or not adds_a_number:
                regions = self.site(node).writes = Effects(self.solver.ledger)
                writes(old, regions)
                self._effects.parts.append(regions)
        if isinstance(target, ast.Name):
            self._define(target, new)
        else:
            self._store(target, container, index, self.solver.union(old, new))

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self._assign(target, None)

    def _if(self, node: ast.If | ast.While) -> None:
        self._value(node.test)
        self._block(node.body + node.orelse)

    def _for(self, node: ast.For) -> None:
        iterable = self._value(node.iter)
        self._apart((node, "inside"), lambda: self._assign(node.target, self._iterate(node, iterable)))
        self._block(node.body + node.orelse)

    def _return(self, node: ast.Return) -> None:
        assert self._procedure is not None
        self._procedure.returns.take(self._value(node.value))

    def _try(self, node: ast.Try) -> None:
        self._block(node.body + node.orelse + node.finalbody)
        for handler in node.handlers:
            self._apart(handler, self._handler, handler)

    def _handler(self, node: ast.ExceptHandler) -> None:
        self._value(node.type)
        if node.name:
            self._define(node, None)
        self._block(node.body)

    def _raise(self, node: ast.Raise) -> None:
        self._value(node.exc)
        self._value(node.cause)
        # It calls the exception's class, if it is given no instance.
        self.site(node).does = Does.NOTHING

    def _with(self, node: ast.With) -> None:
        for item in node.items:
            stream = self._value(item.context_expr)
            # The block's end closes it.
            advances(stream, self._effects)
            if item.optional_vars is not None:
                self._assign(item.optional_vars, stream)
        self._block(node.body)

    def _class(self, node: ast.ClassDef) -> None:
        for base in node.bases:
            self._value(base)
        for member in node.body:
            if isinstance(member, ast.Assign | ast.AnnAssign):
                self._value(getattr(member, "annotation", None))
                self._value(member.value)
        self._define(node, self.solver.flow(ANY_CLASS))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            known = summarise(imported(node, alias))
            self._define(alias, self.solver.flow(known) if known else None)


def parallel_pairs(target: ast.expr, value: ast.expr | None) -> list[tuple[ast.expr, ast.expr]]:
    """Pair the two sides of `a, b = x, y`. Return nothing for any other assignment."""
    if not (isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)):
        return []
    if len(target.elts) != len(value.elts) or ast.Starred in map(type, target.elts + value.elts):
        return []
    return list(zip(target.elts, value.elts, strict=True))


_VISITORS: dict[type, Any] = {
    ast.Name: Aliases._name,
    ast.Starred: Aliases._starred,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), Aliases._sequence),
    ast.Dict: Aliases._dict,
    ast.Attribute: Aliases._attribute,
    ast.Subscript: Aliases._subscript,
    ast.BinOp: Aliases._binary,
    ast.UnaryOp: Aliases._unary,
    ast.Compare: Aliases._compare,
    **dict.fromkeys((ast.BoolOp, ast.IfExp), Aliases._either),
    ast.NamedExpr: Aliases._walrus,
    ast.Call: Aliases._call,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), Aliases._comprehension),
    **dict.fromkeys((ast.FunctionDef, ast.Lambda), Aliases._function),
    ast.Expr: Aliases._expression,
    **dict.fromkeys((ast.Assign, ast.AnnAssign), Aliases._assignment),
    ast.AugAssign: Aliases._augmented,
    ast.Delete: Aliases._delete,
    **dict.fromkeys((ast.If, ast.While), Aliases._if),
    ast.For: Aliases._for,
    ast.Return: Aliases._return,
    ast.Try: Aliases._try,
    ast.Raise: Aliases._raise,
    ast.With: Aliases._with,
    ast.ClassDef: Aliases._class,
    **dict.fromkeys((ast.Import, ast.ImportFrom), Aliases._import),
}
