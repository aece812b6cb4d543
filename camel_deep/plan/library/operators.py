"""Arithmetic, comparison and membership, for any operands. `plan.expressions` shortcuts small scalars."""

from __future__ import annotations

import ast
import math
import operator
from collections import Counter, deque
from collections.abc import Callable
from decimal import Decimal
from enum import EnumType
from typing import Any

from camel_deep.labels import CLEAN
from camel_deep.plan import typeforms
from camel_deep.plan.heap import Deque, Dict, List, Record, Set, Value
from camel_deep.plan.library import formatting, mappings, sequences, sets
from camel_deep.plan.library.patterns import Pattern
from camel_deep.plan.machine import Machine
from camel_deep.plan.plain import SCALARS, width
from camel_deep.plan.site import Site, type_name, type_of
from camel_deep.plan.values import Iter, Row, View

Operator = type[ast.AST]

ARITHMETIC: dict[Operator, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
}
ORDERINGS: dict[Operator, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SIGNS: dict[Operator, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_SET_ALGEBRA: dict[Operator, str] = {
    ast.BitOr: "union",
    ast.BitAnd: "intersection",
    ast.Sub: "difference",
    ast.BitXor: "symmetric_difference",
}


def series_cost(vm: Machine, *numbers: Any) -> None:
    """Pay for a power or logarithm of Decimals, whose time grows with the cube of their digits."""
    digits = [
        len(number.as_tuple().digits) if isinstance(number, Decimal) else number.bit_length() // 3
        for number in numbers
        if isinstance(number, Decimal | int)
    ]
    vm.expect_work(max(digits) ** 3)


def power_cost(vm: Machine, base: Any, exponent: Any) -> None:
    """Refuse a power that would be too large, or too slow."""
    if isinstance(base, Decimal) or isinstance(exponent, Decimal):
        series_cost(vm, base, exponent)
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 0:
        vm.check_bits(min(exponent, 1 << 62) * math.log2(abs(base)))


def scan_cost(vm: Machine, numbers: range, item: Any = None) -> None:
    """Pay for searching a range. Python does it by arithmetic only for an int."""
    if type(item) not in (int, bool) and numbers:
        length = abs(numbers[-1] - numbers[0]) // abs(numbers.step)
        vm.spend(length)
        vm.expect_work(length * (max(abs(numbers.start), abs(numbers.stop)).bit_length() // 12) ** 2)


def _cost(vm: Machine, op: Operator, a: Any, b: Any) -> None:
    if op is ast.Pow:
        power_cost(vm, a, b)
    elif op is ast.LShift and isinstance(a, int) and isinstance(b, int) and a:
        vm.check_bits(a.bit_length() + b)
    elif op is ast.Add and isinstance(a, str | bytes) and isinstance(b, str | bytes):
        vm.reserve((len(a) + len(b)) * max(width(a), width(b)))
    elif op is ast.Mult:
        for text, times in ((a, b), (b, a)):
            if isinstance(text, str | bytes) and isinstance(times, int):
                vm.reserve(len(text) * times * width(text))


def _is_sequence(value: Any) -> bool:
    return isinstance(value, List | Row) or type(value) is tuple


def _is_set(value: Any) -> bool:
    return isinstance(value, Set) or (isinstance(value, View) and value.part != "values")


def _is_counter(value: Any) -> bool:
    return isinstance(value, Dict) and value.kind is Counter


def _like(site: Site, model: Any, items: list[Value]) -> Value:
    """Return a sequence of the same kind as `model`. Growing one is computing."""
    site.vm.depend(site.vm.local.computed)
    if isinstance(model, Deque):
        return Deque(site.home.containers, deque(items, model.queue.maxlen), site.vm.local), CLEAN
    return site.new_list(items) if isinstance(model, List) else site.new_tuple(items)


def _repeated(site: Site, sequence: Value, count: Value) -> list[Value]:
    if not isinstance(count[0], int):
        raise TypeError(f"can't multiply sequence by non-int of type '{type_name(count[0])}'")
    items = site.items(sequence)
    site.vm.reserve(8 * len(items) * count[0])
    site.vm.spend(max(0, len(items) * count[0]) >> 6)
    return items * count[0]


def binary(site: Site, op: Operator, left: Value, right: Value) -> Value:
    """Return `left op right`."""
    a, b = site.look(left), site.look(right)
    symbol, python = ARITHMETIC[op]
    if op is ast.Mod and isinstance(a, str | bytes):
        return formatting.percent(site, left, right)
    if op is ast.Add and _is_sequence(a) and _is_sequence(b):
        if type_of(a) is type_of(b) or (isinstance(a, tuple) and isinstance(b, tuple)):
            return _like(site, a, site.items(left) + site.items(right))
    elif op is ast.Mult and (_is_sequence(a) or _is_sequence(b)):
        sequence, count = (left, right) if _is_sequence(a) else (right, left)
        return _like(site, sequence[0], _repeated(site, sequence, count))
    elif (op in _SET_ALGEBRA and _is_set(a) and _is_set(b)) or (
        op in _SET_ALGEBRA
        and View in (type(a), type(b))
        and all(_is_set(x) or _is_sequence(x) for x in (a, b))
    ):
        return sets.combine(site, _SET_ALGEBRA[op], left, right)
    elif _is_counter(a) and _is_counter(b):
        return site.computed(python(*site.plain_each((left, right))))
    elif op is ast.BitOr and isinstance(a, Dict) and isinstance(b, Dict):
        merged = mappings.build(site, Dict(site.home.containers, {}, dict), left, {})
        mappings.build(site, merged[0], right, {})
        site.vm.depend(site.vm.local.computed)
        return mappings.finish(site, merged[0])
    elif op is ast.BitOr and (typeforms.is_type(a) or typeforms.is_type(b)):
        return site.computed(typeforms.union(*site.plain_each((left, right))))
    elif _is_scalar(a) and _is_scalar(b):
        _cost(site.vm, op, a, b)
        return site.computed(python(a, b))
    raise TypeError(f"unsupported operand type(s) for {symbol}: '{type_name(a)}' and '{type_name(b)}'")


def _is_scalar(value: Any) -> bool:
    return type(value) in SCALARS or isinstance(value, str | int | float)


def in_place(site: Site, op: Operator, left: Value, right: Value) -> Value:
    """Return the result of `left op= right`, which changes a container itself."""
    a, b = site.look(left), site.look(right)
    if isinstance(a, List) and op is ast.Add:
        sequences.extend(site, left, right)
    elif isinstance(a, List) and op is ast.Mult:
        items = _repeated(site, left, right)
        site.mutate(a)
        a.items.clear()
        a.items.extend(items)
    elif isinstance(a, Set) and a.kind is set and op in _SET_ALGEBRA and isinstance(b, Set):
        sets.combine_in_place(site, _SET_ALGEBRA[op], left, right)
    elif _is_counter(a) and _is_counter(b):
        result = binary(site, op, left, right)
        a.items.clear()
        mappings.update(site, left, result)
    elif isinstance(a, Dict) and op is ast.BitOr:
        mappings.update(site, left, right)
    else:
        if isinstance(a, Set) and a.kind is set and op in _SET_ALGEBRA:
            # The other operand's type decided that this set stays as it is.
            site.mutate(a)
        return binary(site, op, left, right)
    return left


def unary(site: Site, op: Operator, operand: Value) -> Value:
    """Return `-x`, `+x` or `~x`."""
    return site.computed(_SIGNS[op](site.plain(operand)))


def compare(site: Site, op: Operator, left: Value, right: Value) -> Value:
    """Return one comparison other than `is`."""
    if op in (ast.In, ast.NotIn):
        return site.computed(_contains(site, right, left) == (op is ast.In))
    a, b = site.look(left), site.look(right)
    if op in (ast.Eq, ast.NotEq) and (a is None or b is None):
        return site.computed(ORDERINGS[op](a, b))
    return site.computed(ORDERINGS[op](*site.plain_each((left, right))))


def are_one(vm: Machine, a: Any, b: Any) -> bool:
    """Say whether two objects count as identical. For these, `is` would show what a cache holds."""
    if type(a) is not type(b) or isinstance(a, type):
        return False
    if type(a) is str:
        vm.spend(len(a) >> 16)
        return bool(a == b)
    return (isinstance(a, Pattern) or typeforms.is_type(a)) and bool(a == b)


def _contains(site: Site, container: Value, item: Value) -> bool:
    value = site.look(container)
    if isinstance(value, View) and value.part == "keys":
        value = value.source
    if isinstance(value, Dict | Set):
        site.vm.depend(value.extent().selected)
        return (sets.member_key(site, item) if isinstance(value, Set) else site.key(item)[0]) in value.items
    if isinstance(value, Iter | Record):
        wanted = site.plain(item)
        return any(wanted in (site.plain(element),) for element in site.iterate(container))
    plain, wanted = site.plain_each((container, item))
    if isinstance(plain, range):
        scan_cost(site.vm, plain, wanted)
    elif isinstance(plain, EnumType):
        return any(wanted is member or wanted == member.value for member in plain)  # type: ignore[var-annotated]
    elif not (_is_sequence(value) or isinstance(value, str | bytes | View)):
        raise TypeError(f"argument of type '{type_name(value)}' is not iterable")
    return wanted in plain


def unpack(site: Site, source: Value, before: int, after: int | None) -> list[Value]:
    """Split a value for `a, b = ...`. With `after`, the middle is left for a starred target."""
    items = site.iterate(source)
    taken = (
        list(items)
        if after is not None
        else [item for _, item in zip(range(before + 1), items, strict=False)]
    )
    if len(taken) < before + (after or 0):
        expected = before if after is None else f"at least {before + after}"
        raise ValueError(f"not enough values to unpack (expected {expected}, got {len(taken)})")
    if after is None and len(taken) > before:
        raise ValueError(f"too many values to unpack (expected {before})")
    return taken
