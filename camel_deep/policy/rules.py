"""Reads `[[allow]]`, `[[ask]]` and `[[deny]]`."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any, NamedTuple

from camel_deep.policy.errors import did_you_mean, quoted
from camel_deep.policy.kits import with_stand_ins
from camel_deep.policy.patterns import is_glob
from camel_deep.policy.schema import (
    COMMAND,
    EFFECTS,
    OTHER_ARGUMENTS,
    TRUST_LEVELS,
    Argument,
    Flow,
    Rule,
    Scalar,
)
from camel_deep.policy.selectors import (
    accepts,
    carrying,
    host_pattern,
    name_pattern,
    path_selector,
    selector,
    tool_pattern,
)
from camel_deep.policy.table import Table

_SELECTING_KEYS = ("name", "tools", "agents", "paths", "hosts", "effect", "args")
_GRANTING_KEYS = ("trust", "accepts", "max_calls", "once_per", "programs")
_APPROVAL_KEYS = ("approvers", "not_requester", "expires", "defer")
_RULE_KEYS = {
    "allow": (*_SELECTING_KEYS, *_GRANTING_KEYS),
    "ask": (*_SELECTING_KEYS, *_GRANTING_KEYS, "always", *_APPROVAL_KEYS),
    "deny": (*_SELECTING_KEYS, "carrying"),
}
_VALUE_KEYS = ("one_of", "min", "max", "max_length", "starts_with", "domains", "has_link")
_GRANTING_ARGUMENT_KEYS = ("trust", "accepts", "reader", "from", "budget")
_NOT_SYSTEM = ("workspace", "tmp", "dev", "proc")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_WAIT = 3650 * _SECONDS["d"]


class Declared(NamedTuple):
    """The names that the rest of the file gives a rule to use."""

    classes: frozenset[str]
    sources: frozenset[str]
    budgets: frozenset[str]


def parse_rules(top: Table, declared: Declared) -> tuple[Rule, ...]:
    rules: dict[str, Rule] = {}
    for section in _RULE_KEYS:
        for table in top.tables(section):
            rule = _rule(table, section, declared)
            if rule.name in rules and (rules[rule.name] != rule or "name" in table.data):
                table.fail("name", "another rule has this name", "give each rule its own")
            rules[rule.name] = rule
    return tuple(rules[name] for name in sorted(rules))


def _rule(table: Table, section: str, declared: Declared) -> Rule:
    _check_keys(table, section)
    kind: Any = "always" if table.flag("always") else section
    grants = kind in ("allow", "ask")
    flow = _flow(table, Flow(), declared.classes)
    args = _arguments(table, flow if grants else None, declared)
    programs = _programs(table)
    if programs and args is not None and OTHER_ARGUMENTS not in args:
        args.setdefault(COMMAND, Argument(flow))
    tools = selector(table, "tools", tool_pattern)
    return Rule(
        kind=kind,
        name=table.text("name") or _name_by_content(table, section),
        tools=with_stand_ins(tools) if grants else tools,
        agents=selector(table, "agents", name_pattern),
        effect=table.choice("effect", EFFECTS),
        paths=path_selector(table),
        hosts=selector(table, "hosts", host_pattern),
        carrying=carrying(table, declared.classes),
        flow=flow if grants else Flow(),
        args=args,
        max_calls=table.integer("max_calls", least=0),
        once_per=_once_per(table),
        programs=programs,
        approvers=selector(table, "approvers", name_pattern),
        not_requester=bool(table.flag("not_requester")),
        expires=_expires(table),
        defer=bool(table.flag("defer")),
        line=table.line(),
    )


def _check_keys(table: Table, section: str) -> None:
    where = "a deny" if section == "deny" else f"an {section}"
    if section == "deny":
        _refuse(table, ("trust", "accepts"), where, "to deny by class, write carrying = [...]")
        _refuse(table, ("once_per",), where, "put it on the allow")
        help = "a program has many names, and others can start it: list those that may run on the allow"
        _refuse(table, ("programs",), where, help)
    else:
        _refuse(table, ("carrying",), where, "list the classes that may flow in under accepts")
    if section != "ask":
        _refuse(table, _APPROVAL_KEYS, where, "it is about an approval: put it on an [[ask]]")
    table.only(_RULE_KEYS[section])
    if section != "deny" and "tools" not in table.data:
        table.fail("tools", f"{where} must name its tools", 'add tools = ["NAME"], or ["*"] for all')
    if table.flag("always"):
        keys = ("max_calls", "once_per", "programs")
        _refuse(table, keys, "an ask with always = true", "put it on the allow")


def _name_by_content(table: Table, section: str) -> str:
    """Journals store the name, so neither moving the rule nor a new release may change it."""
    stated = json.dumps(table.data, sort_keys=True, separators=(",", ":"), default=lambda v: {"": str(v)})
    return f"{section}-{hashlib.sha256(stated.encode()).hexdigest()[:8]}"


def _once_per(table: Table) -> tuple[str, ...] | None:
    names = table.texts("once_per")
    if names is None:
        return None
    for name in names:
        if not re.fullmatch(r"[\w-]+", name):
            help = 'list whole arguments, such as once_per = ["invoice"]'
            table.fail("once_per", f"{quoted(name)} is not the name of an argument", help)
    if "name" not in table.data:
        help = 'add name = "...", and keep it: what has been used up is stored under that name'
        table.fail("once_per", "a rule with once_per needs a name", help)
    return tuple(sorted(names))


def _programs(table: Table) -> tuple[str, ...] | None:
    programs = table.texts("programs")
    if programs is None:
        return None
    if table.texts("tools") != ("execute",):
        help = 'write tools = ["execute"], and give other tools a rule of their own'
        table.fail("programs", "programs is only for a rule on execute alone", help)
    for name in programs:
        if is_glob(name) or name.startswith("!") or not name.isprintable() or re.search(r"[\s,]", name):
            help = 'list each program by its exact name, with no arguments or wildcards: ["git", "pytest"]'
            table.fail("programs", f"{quoted(name)} is not the name of a program", help)
        parts = name.split("/")
        if len(parts) > 1 and (parts[0] or parts[1] in _NOT_SYSTEM or {"", ".", ".."} & set(parts[1:])):
            help = 'give a bare name, or a full path in a system folder, such as "/usr/bin/git"'
            table.fail("programs", f"a file that a command wrote could pose as {quoted(name)}", help)
    return programs


def _expires(table: Table) -> int | None:
    value = table.data.get("expires")
    if value is None:
        return None
    if isinstance(value, str) and (found := re.fullmatch(r"([0-9]{1,9}) ?([smhd])", value)):
        value = int(found[1]) * _SECONDS[found[2]]
    if type(value) is not int or not 0 < value <= _LONGEST_WAIT:
        help = 'write whole seconds, such as expires = 900, or "90s", "30m", "2h" or "7d"'
        table.fail("expires", "expires must be a time from one second to ten years", help)
    return value


def _refuse(table: Table, keys: tuple[str, ...], where: str, help: str) -> None:
    for key in keys:
        if key in table.data:
            table.fail(key, f"{where} cannot have {quoted(key)}", help)


def _flow(table: Table, inherited: Flow, classes: frozenset[str]) -> Flow:
    trust = table.choice("trust", TRUST_LEVELS)
    return Flow(TRUST_LEVELS.get(trust, inherited.trust), accepts(table, classes) or inherited.accepts)


def _arguments(rule: Table, flow: Flow | None, declared: Declared) -> dict[str, Argument] | None:
    """Read `args`. `flow` is None for a rule that grants nothing."""
    args = rule.table("args")
    if args is None:
        return None
    arguments = {}
    for name in sorted(args.data):
        if not re.fullmatch(r"[\w-]+|\*", name):
            help = 'name one whole argument, or write args."*" for all the others'
            args.fail(name, f"{quoted(name)} is not the name of an argument", help)
        if table := args.table(name):
            arguments[name] = _argument(table, flow, declared)
    return arguments


def _argument(table: Table, flow: Flow | None, declared: Declared) -> Argument:
    if flow is None:
        _refuse(table, _GRANTING_ARGUMENT_KEYS, "a rule that grants nothing", "put it on the allow")
    table.only((*_VALUE_KEYS, *_GRANTING_ARGUMENT_KEYS))
    least, most = table.number("min"), table.number("max")
    if least is not None and most is not None and least > most:
        table.fail("min", "min is above max, so no value would match", "swap them")
    sources, budget = table.texts("from"), table.text("budget")
    for name in sources or ():
        if name not in declared.sources:
            help = f"{did_you_mean(name, declared.sources)}give a [[source]] name = {quoted(name)}"
            table.fail("from", f"from names {quoted(name)}, and no source has that name", help)
    if budget is not None and budget not in declared.budgets:
        help = f"{did_you_mean(budget, declared.budgets)}declare it in a [budget.NAME], with max and per"
        table.fail("budget", f"there is no budget {quoted(budget)}", help)
    prefix = table.data.get("starts_with")
    return Argument(
        flow=_flow(table, flow or Flow(), declared.classes),
        one_of=_one_of(table),
        min=least,
        max=most,
        max_length=table.integer("max_length", least=0),
        starts_with=(prefix,) if isinstance(prefix, str) else table.texts("starts_with"),
        domains=selector(table, "domains", host_pattern),
        has_link=table.flag("has_link"),
        reader=bool(table.flag("reader")),
        sources=sources,
        budget=budget,
    )


def _one_of(table: Table) -> tuple[Scalar, ...] | None:
    values = table.data.get("one_of")
    if values is None:
        return None
    if not isinstance(values, list) or not values or any(isinstance(v, list | dict) for v in values):
        table.fail("one_of", "one_of must list strings, numbers or booleans", 'write one_of = ["a", "b"]')
    return tuple(v if isinstance(v, str | bool) else table.as_number("one_of", v) for v in values)
