"""From the text of a policy to its parsed form. Whatever would be ignored or misread is refused."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from camel_deep.limits import Limits
from camel_deep.policy.controls import host_tools, parse_budgets, parse_models, parse_releases
from camel_deep.policy.errors import quoted
from camel_deep.policy.patterns import EVERYTHING, is_glob
from camel_deep.policy.rules import Declared, parse_rules
from camel_deep.policy.sandbox import parse_sandbox
from camel_deep.policy.schema import EFFECTS, PRIVATE, Document, FieldPath, Source, ToolNote
from camel_deep.policy.selectors import (
    accepts,
    argument_names,
    class_names,
    host_pattern,
    path_selector,
    selector,
    tool_pattern,
)
from camel_deep.policy.servers import parse_servers
from camel_deep.policy.table import Table, read_toml
from camel_deep.policy.team import parse_team

VERSION = 1

_TOP_KEYS = (
    *("version", "classes", "source", "tool", "allow", "ask", "deny", "limits", "answer"),
    *("budget", "model", "release", "sandbox", "mcp", "skills", "agent", "implies", "closure"),
)
_SOURCE_KEYS = (
    *("name", "tools", "paths", "hosts", "fields"),
    *("trusted", "public", "classes", "readers", "readers_from", "lookup"),
)


def parse_document(text: str, file: str) -> Document:
    """Parse and check a policy. `file` is only for messages."""
    top = read_toml(text, file)
    _check_version(top)
    top.only(_TOP_KEYS)
    sources = _sources(top)
    classes = class_names(top).union([PRIVATE], *(source.classes for source in sources))
    releases = parse_releases(top, classes)
    classes = classes.union(*(release.adds for release in releases))
    budgets = parse_budgets(top)
    source_names = frozenset(source.name for source in sources if source.name)
    answer_accepts, answer_reader = None, False
    if answer := top.table("answer"):
        answer.only(("accepts", "reader"))
        answer_accepts, answer_reader = accepts(answer, classes), bool(answer.flag("reader"))
    return Document(
        rules=parse_rules(top, Declared(classes, source_names, frozenset(budgets))),
        sources=sources,
        tools=_tool_notes(top),
        classes=classes,
        limits=_limits(top),
        answer_accepts=answer_accepts or EVERYTHING,
        answer_reader=answer_reader,
        budgets=budgets,
        models=parse_models(top, classes),
        releases=releases,
        sandbox=parse_sandbox(top),
        servers=parse_servers(top),
        team=parse_team(top, classes),
        skills_digest=_skills_digest(top),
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


def _skills_digest(top: Table) -> str | None:
    table = top.table("skills")
    if table is None:
        return None
    table.only(("digest",))
    digest = table.text("digest")
    if not re.fullmatch(r"[0-9a-f]{64}", digest or ""):
        table.fail("digest", "digest must be 64 hexadecimal digits", "copy it from: camel-deep skills pin")
    return digest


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
            paths, hosts = argument_names(table, "paths"), argument_names(table, "hosts")
            if set(paths) & set(hosts):
                table.fail("hosts", "an argument is both a path and a host", "list it under only one")
            notes[name] = ToolNote(paths, hosts, table.choice("effect", EFFECTS), table.line())
    return notes


def _sources(top: Table) -> tuple[Source, ...]:
    sources = []
    names = set()
    for table in top.tables("source"):
        table.only(_SOURCE_KEYS)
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
                tools=selector(table, "tools", tool_pattern),
                paths=path_selector(table),
                hosts=selector(table, "hosts", host_pattern),
                fields=_field_paths(table, "fields"),
                trusted=table.flag("trusted"),
                public=table.flag("public"),
                classes=class_names(table),
                readers=None if readers is None else frozenset(readers),
                reader_fields=tuple(path for path in readers_from if path not in from_arguments),
                reader_arguments=tuple(path[1:] for path in from_arguments),
                lookup=_lookup(table),
                line=table.line(),
            )
        )
    return tuple(sources)


def _lookup(table: Table) -> bool | None:
    lookup = table.flag("lookup")
    if lookup:
        if not table.flag("trusted"):
            help = "add trusted = true if nobody hostile can write the records, or remove lookup"
            table.fail("lookup", "only a trusted source can have lookup = true", help)
        host_tools(table, "a source with lookup = true")
    return lookup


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
