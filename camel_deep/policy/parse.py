"""From the text of a policy to its parsed form. Whatever would be ignored or misread is refused."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections.abc import Callable
from typing import Any

from camel_deep.limits import Limits
from camel_deep.paths import canonical_host
from camel_deep.policy.errors import closest, did_you_mean, quoted
from camel_deep.policy.patterns import EVERYTHING, Names, Paths, is_glob
from camel_deep.policy.sandbox import parse_sandbox
from camel_deep.policy.schema import (
    PRIVATE,
    TRUST_LEVELS,
    Argument,
    Document,
    FieldPath,
    Flow,
    Rule,
    Scalar,
    Source,
    ToolNote,
)
from camel_deep.policy.servers import parse_servers
from camel_deep.policy.table import Table, read_toml
from camel_deep.policy.team import parse_team

VERSION = 1

_EFFECTS = ("read", "write")
_TOP_KEYS = (
    *("version", "classes", "source", "tool", "allow", "ask", "deny", "limits", "answer"),
    *("sandbox", "mcp", "agent", "implies", "closure"),
)
_SOURCE_KEYS = (
    *("name", "tools", "paths", "hosts", "fields"),
    *("trusted", "public", "classes", "readers", "readers_from"),
)
_SELECTING_KEYS = ("name", "tools", "agents", "paths", "hosts", "effect", "args")
_RULE_KEYS = {
    "allow": (*_SELECTING_KEYS, "trust", "accepts", "max_calls"),
    "ask": (*_SELECTING_KEYS, "trust", "accepts", "max_calls", "always"),
    "deny": (*_SELECTING_KEYS, "carrying"),
}
_VALUE_KEYS = ("one_of", "min", "max", "max_length", "starts_with", "domains")

_LATER_TOP_KEYS = ("budget", "model", "release")
_LATER_RULE_KEYS = ("once_per", "approvers", "not_requester", "expires", "defer", "programs")
_LATER_ARGUMENT_KEYS = ("from", "budget")


def parse_document(text: str, file: str) -> Document:
    """Parse and check a policy. `file` is only for messages."""
    top = read_toml(text, file)
    _check_version(top)
    top.only(_TOP_KEYS, _LATER_TOP_KEYS)
    sources = _sources(top)
    classes = _classes(top).union([PRIVATE], *(source.classes for source in sources))
    answer_accepts = None
    if answer := top.table("answer"):
        answer.only(("accepts",), later=("reader",))
        answer_accepts = _accepts(answer, classes)
    return Document(
        rules=_rules(top, classes),
        sources=sources,
        tools=_tool_notes(top),
        classes=classes,
        limits=_limits(top),
        answer_accepts=answer_accepts or EVERYTHING,
        sandbox=parse_sandbox(top),
        servers=parse_servers(top),
        team=parse_team(top, classes),
    )


def _check_version(top: Table) -> None:
    if "version" not in top.data:
        top.fail("version", '"version" is missing', f"make version = {VERSION} the first line")
    if top.integer("version", least=0) != VERSION:
        problem = f"version {top.data['version']} is not supported by this version of camel-deep"
        top.fail("version", problem, f"write version = {VERSION}, or upgrade camel-deep")


def _limits(top: Table) -> Limits:
    table = top.table("limits")
    if table is None:
        return Limits()
    table.only([field.name for field in dataclasses.fields(Limits)])
    values: dict[str, Any] = {key: table.integer(key, least=1) for key in table.data if key != "seconds"}
    if (seconds := table.number("seconds")) is not None:
        if not 0 < seconds <= 10**9:
            table.fail("seconds", "seconds must be above 0 and at most 10^9", "write, say, seconds = 60")
        values["seconds"] = float(seconds)
    return Limits(**values)


def _tool_notes(top: Table) -> dict[str, ToolNote]:
    notes: dict[str, ToolNote] = {}
    tools = top.table("tool")
    if tools is None:
        return notes
    for name in tools.data:
        if not re.fullmatch(r"[\w.:-]+", name):
            tools.fail(name, f"{quoted(name)} is not a tool's name", "give each tool a table of its own")
        if table := tools.table(name):
            table.only(("paths", "hosts", "effect"))
            paths, hosts = _argument_names(table, "paths"), _argument_names(table, "hosts")
            if set(paths) & set(hosts):
                table.fail("hosts", "an argument is both a path and a host", "list it under only one")
            notes[name] = ToolNote(paths, hosts, table.choice("effect", _EFFECTS), table.line())
    return notes


def _argument_names(table: Table, key: str) -> tuple[str, ...]:
    names = table.texts(key, may_be_empty=True) or ()
    for name in names:
        if not re.fullmatch(r"[\w-]+", name):
            help = f"here {key} lists the arguments that hold {key}; patterns go in a rule"
            table.fail(key, f"{quoted(name)} is not the name of an argument", help)
    return names


def _sources(top: Table) -> tuple[Source, ...]:
    sources = []
    names = set()
    for table in top.tables("source"):
        table.only(_SOURCE_KEYS, later=("lookup",))
        name = table.text("name")
        if name is not None and name in names:
            table.fail("name", "another source has this name", "give each source its own")
        names.add(name)
        readers = table.texts("readers", may_be_empty=True)
        if readers and any("*" in reader or reader.startswith("!") for reader in readers):
            table.fail("readers", "readers takes exact names, not patterns", "for anyone, leave readers out")
        readers_from = _field_paths(table, "readers_from") or ()
        from_arguments = [path for path in readers_from if path[0] == "args" and len(path) > 1]
        sources.append(
            Source(
                name=name,
                tools=_selector(table, "tools", _tool_pattern),
                paths=_paths(table),
                hosts=_selector(table, "hosts", _host_pattern),
                fields=_field_paths(table, "fields"),
                trusted=table.flag("trusted"),
                public=table.flag("public"),
                classes=_classes(table),
                readers=None if readers is None else frozenset(readers),
                reader_fields=tuple(path for path in readers_from if path not in from_arguments),
                reader_arguments=tuple(path[1:] for path in from_arguments),
                line=table.line(),
            )
        )
    return tuple(sources)


def _field_paths(table: Table, key: str) -> tuple[FieldPath, ...] | None:
    texts = table.texts(key)
    if texts is None:
        return None
    for text in texts:
        parts = text.split(".")
        if is_glob(text) or text.startswith("!") or "" in parts or len(parts) > 16:
            help = 'name each field, such as "sender" or "items.id"; a list on the way needs no index'
            table.fail(key, f"{quoted(text)} is not a field", help)
    return tuple(tuple(text.split(".")) for text in texts)


def _rules(top: Table, classes: frozenset[str]) -> tuple[Rule, ...]:
    rules: dict[str, Rule] = {}
    for section in _RULE_KEYS:
        for table in top.tables(section):
            rule = _rule(table, section, classes)
            if rule.name in rules and (rules[rule.name] != rule or "name" in table.data):
                table.fail("name", "another rule has this name", "give each rule its own")
            rules[rule.name] = rule
    return tuple(rules[name] for name in sorted(rules))


def _rule(table: Table, section: str, classes: frozenset[str]) -> Rule:
    if section == "deny":
        _refuse(table, ("trust", "accepts"), "a deny", "to deny by class, write carrying = [...]")
    else:
        _refuse(table, ("carrying",), f"an {section}", "list the classes that may flow in under accepts")
    table.only(_RULE_KEYS[section], _LATER_RULE_KEYS)
    if section != "deny" and "tools" not in table.data:
        table.fail("tools", f"an {section} must name its tools", 'add tools = ["NAME"], or ["*"] for all')
    kind: Any = "always" if table.flag("always") else section
    if kind == "always":
        _refuse(table, ("max_calls",), "an ask with always = true", "put it on the allow")
    grants = kind in ("allow", "ask")
    flow = _flow(table, Flow(), classes)
    rule = Rule(
        kind=kind,
        name=table.text("name") or "",
        tools=_selector(table, "tools", _tool_pattern),
        agents=_selector(table, "agents", _name_pattern),
        effect=table.choice("effect", _EFFECTS),
        paths=_paths(table),
        hosts=_selector(table, "hosts", _host_pattern),
        carrying=_carrying(table, classes),
        flow=flow if grants else Flow(),
        args=_arguments(table, flow if grants else None, classes),
        max_calls=table.integer("max_calls", least=0),
        line=table.line(),
    )
    if rule.name:
        return rule
    # Named by content and not by position, so that moving a rule changes no decision or count.
    return dataclasses.replace(rule, name=f"{section}-{hashlib.sha256(ascii(rule).encode()).hexdigest()[:8]}")


def _refuse(table: Table, keys: tuple[str, ...], where: str, help: str) -> None:
    for key in keys:
        if key in table.data:
            table.fail(key, f"{where} cannot have {quoted(key)}", help)


def _flow(table: Table, inherited: Flow, classes: frozenset[str]) -> Flow:
    trust = table.choice("trust", TRUST_LEVELS)
    return Flow(TRUST_LEVELS.get(trust, inherited.trust), _accepts(table, classes) or inherited.accepts)


def _arguments(rule: Table, flow: Flow | None, classes: frozenset[str]) -> dict[str, Argument] | None:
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
            arguments[name] = _argument(table, flow, classes)
    return arguments


def _argument(table: Table, flow: Flow | None, classes: frozenset[str]) -> Argument:
    if flow is None:
        _refuse(table, ("trust", "accepts", "reader"), "a rule that grants nothing", "put it on the allow")
    table.only(("trust", "accepts", *_VALUE_KEYS, "reader"), _LATER_ARGUMENT_KEYS)
    least, most = table.number("min"), table.number("max")
    if least is not None and most is not None and least > most:
        table.fail("min", "min is above max, so no value would match", "swap them")
    prefix = table.data.get("starts_with")
    return Argument(
        flow=_flow(table, flow or Flow(), classes),
        one_of=_one_of(table),
        min=least,
        max=most,
        max_length=table.integer("max_length", least=0),
        starts_with=(prefix,) if isinstance(prefix, str) else table.texts("starts_with"),
        domains=_selector(table, "domains", _host_pattern),
        reader=bool(table.flag("reader")),
    )


def _one_of(table: Table) -> tuple[Scalar, ...] | None:
    values = table.data.get("one_of")
    if values is None:
        return None
    if not isinstance(values, list) or not values or any(isinstance(v, list | dict) for v in values):
        table.fail("one_of", "one_of must list strings, numbers or booleans", 'write one_of = ["a", "b"]')
    return tuple(v if isinstance(v, str | bool) else table.as_number("one_of", v) for v in values)


def _classes(table: Table) -> frozenset[str]:
    names = table.texts("classes", may_be_empty=True) or ()
    for name in names:
        if is_glob(name) or name.startswith("!") or name != name.strip() or not name.isprintable():
            table.fail("classes", f"{quoted(name)} cannot name a class", 'use a plain word, such as "pii"')
    return frozenset(names)


def _accepts(table: Table, classes: frozenset[str]) -> Names | None:
    split = _split(table, "accepts", _name_pattern, may_be_empty=True)
    if split is None:
        return None
    include, exclude = split
    if exclude and not include:
        help = f'write accepts = ["*", {quoted("!" + exclude[0])}] for every other class'
        table.fail("accepts", "accepts only excludes, so it accepts nothing", help)
    # Host code may add classes of its own, so only a near miss is taken for a mistake.
    for name in exclude:
        if name not in classes and not is_glob(name) and closest(name, classes, cutoff=0.8):
            _undeclared(table, "accepts", name, classes)
    return Names(include, exclude)


def _carrying(table: Table, classes: frozenset[str]) -> Names | None:
    carrying = _selector(table, "carrying", _name_pattern)
    for pattern in (*carrying.include, *carrying.exclude) if carrying else ():
        if pattern not in classes and not any(map(Names((pattern,)).has, classes)):
            _undeclared(table, "carrying", pattern, classes)
    return carrying


def _undeclared(table: Table, key: str, name: str, classes: frozenset[str]) -> None:
    help = f"{did_you_mean(name, classes)}give it to a source, or add classes = [{quoted(name)}] at the top"
    table.fail(key, f"{key} names the class {quoted(name)}, which nothing declares", help)


_Check = Callable[[str], str]
"""Returns a pattern in its canonical form, or raises ValueError with a line of help."""


def _split(
    table: Table, key: str, check: _Check, may_be_empty: bool = False
) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    texts = table.texts(key, may_be_empty)
    if texts is None:
        return None
    include: list[str] = []
    exclude: list[str] = []
    for text in texts:
        try:
            pattern = check(text.removeprefix("!"))
        except ValueError as error:
            table.fail(key, f"{quoted(text)} in {key} would not match what it seems to", str(error))
        (exclude if text.startswith("!") else include).append(pattern)
    return tuple(dict.fromkeys(include)), tuple(dict.fromkeys(exclude))


def _selector(table: Table, key: str, check: _Check) -> Names | None:
    split = _split(table, key, check)
    return None if split is None else Names(split[0] or ("*",), split[1])


def _paths(table: Table) -> Paths | None:
    split = _split(table, "paths", _path_pattern)
    return None if split is None else Paths(split[0] or ("/**",), split[1])


def _glob(pattern: str) -> str:
    if not pattern or pattern != pattern.strip() or pattern.startswith("!"):
        raise ValueError("write at most one ! and then the pattern, with no space around it")
    if re.search(r"[\x00-\x1f]", pattern):
        raise ValueError("remove the control character; a backslash in double quotes may have made it")
    if re.search(r"\{[^{}]*,[^{}]*\}", pattern):
        raise ValueError("there are no {a,b} alternatives: list each pattern")
    if "[^" in pattern:
        raise ValueError("write [!...] for any other character")
    return pattern


def _name_pattern(pattern: str) -> str:
    if "," in pattern:
        raise ValueError('put each name in quotes of its own: ["a", "b"]')
    return _glob(pattern)


def _tool_pattern(pattern: str) -> str:
    return "extract" if pattern == "query_ai_assistant" else _name_pattern(pattern)


def _path_pattern(pattern: str) -> str:
    if "\\" in _glob(pattern):
        raise ValueError("paths use / on every system, and / is the workspace")
    if pattern == "**" or pattern.startswith("**/"):
        pattern = "/" + pattern
    if not pattern.startswith("/"):
        name = pattern.removeprefix("./")
        raise ValueError(
            f"/ is the workspace: write {quoted('/' + name)}, or {quoted('/**/' + name)} for anywhere"
        )
    if pattern == "/":
        return pattern
    if pattern.endswith("/"):
        raise ValueError(f"write {quoted(pattern + '**')} for the folder and all that is in it")
    for part in pattern[1:].split("/"):
        if part in ("", ".", ".."):
            raise ValueError("write the path with no //, . or .. in it")
        if "**" in part and part != "**":
            raise ValueError('** stands alone between slashes, as in "/**/*.pem"')
    return pattern


def _host_pattern(pattern: str) -> str:
    help = 'write only the host, in ASCII, such as "example.com", or "*.example.com" for those under it'
    host = _name_pattern(pattern).lower().removesuffix(".")
    if is_glob(host):
        if not re.fullmatch(r"[a-z0-9_*?][a-z0-9_.*?-]*", host):
            raise ValueError(help)
        return host
    if not re.fullmatch(r"[a-z0-9_.-]+|[0-9a-f.]*(:[0-9a-f.]*){2,}", host):
        raise ValueError(help)
    try:
        return canonical_host(host)
    except ValueError:
        raise ValueError(help) from None
