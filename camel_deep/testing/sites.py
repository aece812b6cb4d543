"""Where a plan's text names a tool, and what it passes there."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import lru_cache

from camel_deep.testing.values import nodes_of
from camel_deep.tools.base import Tool

_LITERAL = (ast.Constant, ast.List, ast.Tuple, ast.Load)


def sites_in(source: str, called: Mapping[str, str]) -> list[tuple[str, int, range | None]]:
    """Return the tool and line of each of these names in the plan, and its call's lines if it is called."""
    nodes = nodes_of(source)
    calls = (node for node in nodes if isinstance(node, ast.Call))
    spans = {id(call.func): range(call.lineno, (call.end_lineno or call.lineno) + 1) for call in calls}
    found = {
        (called[node.id], node.lineno, spans.get(id(node))): None
        for node in nodes
        if isinstance(node, ast.Name) and node.id in called and isinstance(node.ctx, ast.Load)
    }
    return sorted(found, key=lambda site: (site[1], site[0]))


def is_written_out(source: str, tool: Tool | None, argument: str) -> bool:
    """Say whether the plan only calls this tool by name, with this argument a literal or left out."""
    if tool is None:
        return False
    calls = _plain_calls(source, tool.name)
    for call in calls:
        try:
            bound = tool.signature.bind(*call.args, **{str(each.arg): each.value for each in call.keywords})
        except TypeError:
            return False
        given = bound.arguments.get(argument) or next(
            (k.value for k in call.keywords if k.arg == argument), None
        )
        if not all(isinstance(node, _LITERAL) for node in _nodes_in(given)):
            return False
    return bool(calls)


@lru_cache(maxsize=64)
def _plain_calls(source: str, name: str) -> tuple[ast.Call, ...]:
    """Return the calls of a name, or none if it has another use, or a call has `*` or `**`."""
    nodes = nodes_of(source)
    uses = {id(node) for node in nodes if isinstance(node, ast.Name) and node.id == name}
    calls = tuple(node for node in nodes if isinstance(node, ast.Call) and id(node.func) in uses)
    has_stars = any(
        any(isinstance(each, ast.Starred) for each in call.args)
        or not all(each.arg for each in call.keywords)
        for call in calls
    )
    return () if has_stars or len(calls) < len(uses) else calls


def _nodes_in(given: object) -> list[object]:
    """What `*args` and `**kwargs` collect is not one node, and so is no literal."""
    return [] if given is None else list(ast.walk(given)) if isinstance(given, ast.AST) else [given]
