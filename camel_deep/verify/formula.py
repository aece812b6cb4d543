"""Propositional formulas. An atom is any hashable object, and a theory gives it its meaning."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

Formula: TypeAlias = Hashable
"""True, False, a `Node` or an atom."""
Literals: TypeAlias = tuple[tuple[Any, bool], ...]
"""Atoms, each with the truth value that it must have."""


class Node:
    """An "and", "or" or "not". Equal formulas compare equal, so that answers can be cached."""

    __slots__ = ("_hash", "operator", "parts")

    def __init__(self, operator: str, parts: tuple[Formula, ...]) -> None:
        self.operator = operator
        self.parts = parts
        self._hash = hash((operator, parts))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and (self.operator, self.parts) == (other.operator, other.parts)


def _joined(operator: str, parts: Iterable[Formula], deciding: bool) -> Formula:
    kept: dict[Formula, None] = {}
    for part in parts:
        if part is deciding:
            return deciding
        if isinstance(part, Node) and part.operator == operator:
            kept.update(dict.fromkeys(part.parts))
        elif part is not (not deciding):
            kept[part] = None
    if len(kept) < 2:
        return next(iter(kept), not deciding)
    return Node(operator, tuple(kept))


def all_of(parts: Iterable[Formula]) -> Formula:
    return _joined("and", parts, False)


def any_of(parts: Iterable[Formula]) -> Formula:
    return _joined("or", parts, True)


def both(*parts: Formula) -> Formula:
    return all_of(parts)


def either(*parts: Formula) -> Formula:
    return any_of(parts)


def no(formula: Formula) -> Formula:
    if isinstance(formula, bool):
        return not formula
    if isinstance(formula, Node) and formula.operator == "not":
        return formula.parts[0]
    return Node("not", (formula,))


def holds(formula: Formula, truth: Callable[[Any], bool]) -> bool:
    """Evaluate a formula, given the truth of each atom."""
    if isinstance(formula, bool):
        return formula
    if not isinstance(formula, Node):
        return truth(formula)
    if formula.operator == "not":
        return not holds(formula.parts[0], truth)
    return (all if formula.operator == "and" else any)(holds(part, truth) for part in formula.parts)


def reasons(formula: Formula, truth: Callable[[Any], bool]) -> Literals:
    """Return literals of a model that are enough to make the formula true, whatever the others are."""
    found: dict[Any, bool] = {}

    def visit(part: Formula, wanted: bool) -> None:
        if not isinstance(part, Node):
            found[part] = wanted
        elif part.operator == "not":
            visit(part.parts[0], not wanted)
        elif (part.operator == "and") == wanted:
            for child in part.parts:
                visit(child, wanted)
        else:
            visit(next(child for child in part.parts if holds(child, truth) == wanted), wanted)

    visit(formula, True)
    return tuple(found.items())
