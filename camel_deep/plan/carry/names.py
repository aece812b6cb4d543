"""Which names a plan binds, from its source alone."""

from __future__ import annotations

import ast
from typing import NamedTuple

from camel_deep.limits import Limits
from camel_deep.plan.check import Checked
from camel_deep.plan.diagnostics import Source
from camel_deep.plan.grammar import Rejected, parse
from camel_deep.plan.heap import UNBOUND
from camel_deep.plan.scopes import imported_name


class Names(NamedTuple):
    assigned: list[str]
    """Given a value with `=`, outside any function or class."""
    passing: set[str]
    """Bound only as a loop's variable, a function, a class, an import or the like."""
    used: list[str]


def names_in(source: str, limits: Limits) -> Names:
    """Sort the names of a plan, which need not pass the check."""
    try:
        tree = parse(Source(source), limits)
    except Rejected:
        return Names([], set(), [])
    assigned: dict[str, None] = {}
    bound: set[str] = set()
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            bound.add(node.name)
            continue
        if isinstance(node, ast.Assign):
            assigned.update(dict.fromkeys(name for each in node.targets for name in _stored(each)))
        elif isinstance(node, ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            assigned.update(dict.fromkeys(_stored(node.target)))
        elif isinstance(node, ast.For):
            bound.update(_stored(node.target))
        elif isinstance(node, ast.withitem) and node.optional_vars:
            bound.update(_stored(node.optional_vars))
        elif isinstance(node, ast.alias):
            bound.add(imported_name(node))
        elif isinstance(node, ast.ExceptHandler) and node.name:
            bound.add(node.name)
        waiting += reversed(list(ast.iter_child_nodes(node)))
    used = dict.fromkeys(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return Names(list(assigned), bound - assigned.keys(), list(used))


def replaced_by(plan: Checked) -> set[str]:
    """Return the globals whose old values nothing can see, if `plan` runs to its end."""
    names = plan.names
    sure = {
        name
        for statement in plan.tree.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        for name in _stored(target)
    }
    seen = {node.id for node in names.global_reads if node in names.doubtful}
    for variable in names.variables.values():
        # The resolver doubts no read of a built-in's name.
        if variable.scope is None and (variable.deleted or variable.predefined is not UNBOUND):
            seen.add(variable.name)
    return sure - seen


def _stored(target: ast.AST) -> list[str]:
    return [n.id for n in ast.walk(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
