"""Reads `[budget.NAME]`, `[[model]]` and `[[release]]`."""

from __future__ import annotations

import re

from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.errors import quoted
from camel_deep.policy.patterns import NOTHING, Names, is_glob
from camel_deep.policy.schema import Budget, ModelRule, Release
from camel_deep.policy.selectors import (
    accepts,
    class_names,
    host_pattern,
    name_pattern,
    selector,
    tool_pattern,
    undeclared,
)
from camel_deep.policy.table import Table


def parse_budgets(top: Table) -> dict[str, Budget]:
    budgets: dict[str, Budget] = {}
    tables = top.table("budget")
    if tables is None:
        return budgets
    for name in sorted(tables.data):
        if name in ("max", "per") and not isinstance(tables.data[name], dict):
            tables.fail(name, "a budget needs a name", "start it with [budget.NAME]")
        if not re.fullmatch(r"[\w-]{1,80}", name):
            tables.fail(
                name, f"{quoted(name)} cannot name a budget", "use a plain word, as in [budget.daily]"
            )
        if table := tables.table(name):
            table.only(("max", "per"))
            most, per = table.number("max"), table.choice("per", ("run", "day"))
            if most is None or most < 0:
                table.fail("max", "a budget needs a max of 0 or more", "write, say, max = 20_000")
            if per is None:
                table.fail("per", "a budget needs a period", 'add per = "run" or per = "day"')
            budgets[name] = Budget(most, per, table.line())
    return budgets


def parse_models(top: Table, classes: frozenset[str]) -> tuple[ModelRule, ...]:
    models = []
    for table in top.tables("model"):
        table.only(("names", "hosts", "accepts"))
        names, hosts = selector(table, "names", name_pattern), selector(table, "hosts", host_pattern)
        models.append(ModelRule(names, hosts, accepts(table, classes) or NOTHING, table.line()))
    return tuple(models)


def parse_releases(top: Table, classes: frozenset[str]) -> tuple[Release, ...]:
    """`classes` are those declared elsewhere. A release declares the ones that it adds."""
    tables = top.tables("release")
    classes = classes.union(*(class_names(table, "adds") for table in tables))
    releases = []
    for table in tables:
        table.only(("tools", "removes", "adds"))
        tools = host_tools(table, "a release")
        if "removes" not in table.data:
            help = 'add removes = ["CLASS"], or removes = [] to drop only the readers'
            table.fail("removes", "a release must say what it removes", help)
        removes, adds = class_names(table, "removes"), class_names(table, "adds")
        for name in sorted(removes - classes):
            undeclared(table, "removes", name, classes)
        for name in sorted(removes & adds):
            table.fail("adds", f"{quoted(name)} is both removed and added", "list it under only one")
        releases.append(Release(tools, removes, adds, table.line()))
    return tuple(releases)


def host_tools(table: Table, what: str) -> Names:
    """Read the `tools` of a table that vouches for what their code does."""
    tools = selector(table, "tools", tool_pattern)
    if tools is None or not all(pattern.strip("*") for pattern in tools.include):
        help = 'write tools = ["NAME"]: it vouches for their code, so it cannot be for every tool'
        table.fail("tools", f"{what} must name its tools", help)
    for name in tools.include:
        if is_built_in(name) and not is_glob(name):
            help = "name a function of your own, whose result you can vouch for"
            table.fail("tools", f"{what} cannot apply to the built-in tool {name}", help)
    return tools
