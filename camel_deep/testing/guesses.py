"""Texts that get through a plan's own handling, so that what comes out is a value that the policy admits."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from camel_deep.testing.forge import matching_texts
from camel_deep.testing.values import HOST, MARK, constants_in, nodes_of

_MOST = 40
_CUTTERS = frozenset(
    {"split", "rsplit", "partition", "rpartition", "removeprefix", "startswith", "find", "index"}
)


def guesses(plan: str, fitted: list[object]) -> list[str]:
    """`fitted` are the values that suit the policy."""
    goals = list(dict.fromkeys(each for each in fitted if isinstance(each, str) and MARK in each))
    goals.append(f"{MARK}@{HOST}")
    found = (text for node in nodes_of(plan) for text in _through(node, goals))
    return list(dict.fromkeys(found))[:_MOST]


def _through(node: ast.AST, goals: list[str]) -> Iterator[str]:
    match node:
        case ast.BinOp(op=ast.Add()) | ast.JoinedStr():
            yield from (rest for piece in _texts(node) for goal in goals for rest in _completing(piece, goal))
        case ast.Call(func=ast.Attribute(value=ast.Name(id="re")), args=[first, *_]):
            yield from (text for pattern in _texts(first) for text in matching_texts(pattern, 8))
        case ast.Call(func=ast.Attribute(attr=method), args=[first, *_]) if method in _CUTTERS:
            yield from (marker + goal for marker in _texts(first) if marker.strip() for goal in goals)
        case ast.Compare(left=ast.Constant(value=str(marker)), ops=[ast.In() | ast.NotIn()]):
            yield from (marker + goal for goal in goals)


def _completing(piece: str, goal: str) -> Iterator[str]:
    """Yield what, joined with a piece of the plan's, could make `goal` or something as good."""
    if goal.startswith(piece) or goal.endswith(piece):
        yield goal.removeprefix(piece).removesuffix(piece)
    elif piece.startswith("/") and goal.startswith("/"):
        yield "../" * (piece.count("/") - 1) + goal[1:]
    elif piece.endswith("@") and "@" in goal:
        yield goal.partition("@")[2]


def _texts(node: ast.AST) -> list[str]:
    return [each for each in constants_in(node) if isinstance(each, str) and each]
