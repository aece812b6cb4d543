"""Compiles literals, names and operators to closures.

Small scalars have a shortcut here. It gives the label that `library.operators` would give, and
hands over to that for anything else.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from camel_deep.labels import CLEAN, join
from camel_deep.plan.heap import NONE, Frame, Value
from camel_deep.plan.library import operators
from camel_deep.plan.plain import WORD
from camel_deep.plan.site import Site, truth
from camel_deep.plan.variables import Eval, Variables

Binary = Callable[[Value, Value], Value]

SHORT = 1024
"""A string below this length costs no more than a step."""
_LOWEST = -WORD
_NUMBERS = frozenset({int, float})
_GROWING = (ast.Pow, ast.LShift)
_DIVIDING = (operator.truediv, operator.floordiv, operator.mod)


def _literal_type(node: ast.expr) -> type | None:
    """Return int or str for a small literal of that type."""
    value = node.value if isinstance(node, ast.Constant) else None
    if (type(value) is int and value < WORD) or (type(value) is str and len(value) < SHORT):
        return type(value)
    return None


class Arithmetic(Variables):
    """See the module."""

    def expression(self, node: ast.expr | None) -> Eval:
        """Compile any expression."""
        if node is None:
            return lambda frame: NONE
        return getattr(self, f"on_{type(node).__name__}")(node)  # type: ignore[no-any-return]

    def on_Constant(self, node: ast.Constant) -> Eval:
        value: Value = node.value, CLEAN
        return lambda frame: value

    def on_Name(self, node: ast.Name) -> Eval:
        return self.load(node)

    def on_BinOp(self, node: ast.BinOp) -> Eval:
        site, op, left = self.site(node), type(node.op), self.expression(node.left)

        def general(a: Value, b: Value) -> Value:
            return site.evaluate(operators.binary, op, a, b)

        if op not in _GROWING and _literal_type(node.right) is int:
            return self._with_literal(operators.ARITHMETIC[op][1], left, node.right, general)
        return self.arithmetic(op, left, self.expression(node.right), general)

    def _with_literal(
        self, python: Callable[[Any, Any], Any], left: Eval, node: ast.expr, general: Binary
    ) -> Eval:
        """Compile an operator whose right operand is a literal int, or a string to compare with."""
        assert isinstance(node, ast.Constant)
        b: Any = node.value
        vm, kind = self.vm, type(b)
        if not b and python in _DIVIDING:
            return lambda frame: general(left(frame), (b, CLEAN))

        def run(frame: Frame) -> Value:
            a, label = left(frame)
            if type(a) is not kind or (kind is int and not _LOWEST < a < WORD):
                return general((a, label), (b, CLEAN))
            if vm.guarded:
                vm.risk(label)
            return python(a, b), label.computed

        return run

    def arithmetic(self, op: type[ast.AST], left: Eval, right: Eval, general: Binary) -> Eval:
        """Compile one operator, with `general` for all but small numbers and joined strings."""
        vm, python, adds = self.vm, operators.ARITHMETIC[op][1], op is ast.Add
        if op in _GROWING:
            return lambda frame: general(left(frame), right(frame))
        last_first = last_second = joined = CLEAN

        def run(frame: Frame) -> Value:
            nonlocal last_first, last_second, joined
            a, first = left(frame)
            b, second = right(frame)
            if (type(a) is int or type(a) is float) and (type(b) is int or type(b) is float):
                try:
                    result = python(a, b)
                except (ArithmeticError, TypeError, ValueError):
                    return general((a, first), (b, second))
                if not _LOWEST < result < WORD:
                    return general((a, first), (b, second))
            elif adds and type(a) is str and type(b) is str:
                if len(a) + len(b) > SHORT:
                    vm.reserve((len(a) + len(b)) * (1 if a.isascii() and b.isascii() else 4))
                result = a + b
            else:
                return general((a, first), (b, second))
            if first is not last_first or second is not last_second:
                last_first, last_second, joined = first, second, join(first, second).computed
            if vm.guarded:
                vm.risk(joined)
            return result, joined

        return run

    def on_UnaryOp(self, node: ast.UnaryOp) -> Eval:
        op, operand = type(node.op), self.expression(node.operand)
        if op is ast.USub and isinstance(node.operand, ast.Constant) and type(node.operand.value) in _NUMBERS:
            return self.on_Constant(ast.Constant(-node.operand.value))  # type: ignore[operator]
        if op is not ast.Not:
            site = self.site(node)
            return lambda frame: site.evaluate(operators.unary, op, operand(frame))

        def negate(frame: Frame) -> Value:
            outcome, label = truth(operand(frame))
            return not outcome, label.computed

        return negate

    def _comparison(self, site: Site, op: type[ast.AST], left: Eval, right: Eval) -> Eval:
        vm, python = self.vm, operators.ORDERINGS.get(op)

        def identity(frame: Frame) -> Value:
            (a, first), (b, second) = left(frame), right(frame)
            return (a is b or operators.are_one(vm, a, b)) == (op is ast.Is), join(first, second).computed

        def order(frame: Frame) -> Value:
            a, first = left(frame)
            b, second = right(frame)
            kind = type(b)
            if type(a) in _NUMBERS if kind in _NUMBERS else kind is str is type(a) and len(b) < SHORT:
                if second is not CLEAN and second is not first:
                    first = join(first, second)
                if vm.guarded:
                    vm.risk(first)
                return python(a, b), first.computed  # type: ignore[misc]
            return site.evaluate(operators.compare, op, (a, first), (b, second))

        if op in (ast.Is, ast.IsNot):
            return identity
        return (
            order if python else lambda frame: site.evaluate(operators.compare, op, left(frame), right(frame))
        )

    def on_Compare(self, node: ast.Compare) -> Eval:
        site, first = self.site(node), self.expression(node.left)
        op = type(node.ops[0])
        if len(node.ops) == 1 and op in operators.ORDERINGS and _literal_type(node.comparators[0]):
            python = operators.ORDERINGS[op]
            return self._with_literal(
                python, first, node.comparators[0], lambda a, b: site.evaluate(operators.compare, op, a, b)
            )
        operands = [self.expression(operand) for operand in node.comparators]
        if len(operands) == 1:
            return self._comparison(site, op, first, operands[0])
        # Each link reads its two operands from a list, in place of a frame.
        links = [self._comparison(site, type(op), lambda two: two[0], lambda two: two[1]) for op in node.ops]
        skippable, vm = self.aliases.together(node.comparators[1:]), self.vm

        def run(frame: Frame) -> Value:
            two = [first(frame), operands[0](frame)]
            result = links[0](two)
            saved = vm.enter()
            try:
                for link, operand in zip(links[1:], operands[1:], strict=True):
                    vm.depend(result[1].selected)
                    if not result[0]:
                        break
                    two = [two[1], operand(frame)]
                    result = link(two)
                return result[0], join(result[1], vm.local.computed)
            finally:
                skippable.taint(frame, vm.leave(saved))

        return run
