"""A file of example calls, each put through the gate and compared with the decision that it expects."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from camel_deep.labels import CLEAN, Label, Origin, Part, Trust
from camel_deep.plan.host import HostCall, HostError
from camel_deep.policy import Policy, PolicyError
from camel_deep.policy.errors import did_you_mean, quoted
from camel_deep.policy.table import Table, read_toml
from camel_deep.policy.team import ROOT
from camel_deep.runtime.bridge import bridged
from camel_deep.runtime.gating.gate import Stopped
from camel_deep.runtime.gating.record import Entry
from camel_deep.testing.findings import Check, shown
from camel_deep.testing.rehearsal import Rehearsal, Stage
from camel_deep.text import printable, read_source_text
from camel_deep.tools.files import MemoryBackend

VERSION = 1
_KEYS = ("name", "tool", "args", "labels", "conditions", "agent", "after", "expect", "rule")
_LABEL_KEYS = ("trust", "classes", "readers")


class _Case(NamedTuple):
    name: str
    tool: str
    agent: str
    call: HostCall
    sources: dict[str, frozenset[str]]
    after: tuple[str, ...]
    expect: str
    rule: str | None
    table: Table


def run_cases(policy: Policy, file: str | os.PathLike[str], tools: Iterable[Any] = ()) -> list[Check]:
    """Decide each case in a new run. No tool is called. Raises PolicyError for a mistake in the file."""
    cases, stage = _read(os.fspath(file), policy), Stage.of(policy, tools, MemoryBackend())
    if stage.functions & {"ls", "glob", "grep", "read_file", "write_file", "edit_file", "delete_file"}:
        stage = stage._replace(backend=None)  # The host has file tools of its own.
    checks = []
    for case in cases.values():
        calls, model = [*(cases[name] for name in case.after), case], None
        if any(each.tool in ("extract", "query_ai_assistant") for each in calls):
            from camel_deep.testing.hostile import HostileModel

            model = HostileModel()
        with bridged() as bridge:
            run = Rehearsal(stage, bridge, model)
            run.gate.only_decides = True
            checks.append(_compare(case, [_decide(run, each) for each in calls][-1]))
    return checks


def summary(checks: list[Check]) -> str:
    failed = [check for check in checks if check.outcome != "passed"]
    lines = [f"Failed: {printable(check.name, keep_newlines=False)}: {check.detail}" for check in failed]
    return "\n".join([*lines, f"{len(checks) - len(failed)} passed, {len(failed)} failed."])


def _decide(run: Rehearsal, case: _Case) -> Entry:
    gate, functions = run.functions_for(case.agent)
    if case.tool not in functions:
        help = "name your own tools with --tools or tools=; a built-in one loads only if a rule names it"
        help = "`camel-deep verify` checks delegation" if case.tool == "task" else help
        case.table.fail(
            "tool", f"there is no tool {quoted(case.tool)}", did_you_mean(case.tool, functions) + help
        )
    function, before = functions[case.tool], len(run.record.entries)
    signature = function.signature
    keywords = (
        p.replace(kind=p.POSITIONAL_OR_KEYWORD) if p.kind is p.POSITIONAL_ONLY else p
        for p in signature.parameters.values()
    )
    gate.stated_sources = case.sources
    try:
        signature.replace(parameters=list(keywords)).bind(**case.call.arguments)
        with suppress(Stopped):
            function.call(case.call)
    except (TypeError, HostError) as error:
        problem = str(error.error if isinstance(error, HostError) else error)
        help = f"it takes {', '.join(signature.parameters) or 'no arguments'}"
        case.table.fail("args", f"the arguments do not fit {case.tool}: {problem}", help)
    return run.record.entries[before]


def _compare(case: _Case, entry: Entry) -> Check:
    verdict, rule, explanation = entry.decision.verdict, entry.decision.rule, entry.decision.explanation
    if verdict == case.expect and case.rule in (None, rule):
        return Check(case.name, "passed")
    wanted, got = (
        f"{v}{f' by {shown(r)}' if r else ''}" for v, r in ((case.expect, case.rule), (verdict, rule))
    )
    why = f"\n{explanation.person}".replace("\n", "\n  ") if explanation else ""
    return Check(case.name, "failure", f"expected {wanted}, and got {got}{why}")


def _read(file: str, policy: Policy) -> dict[str, _Case]:
    try:
        text = read_source_text(file)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise PolicyError(f"cannot read it: {reason}", "name a TOML file of [[case]] tables", file) from None
    top = read_toml(text, file)
    if type(top.data.get("version")) is not int or top.data["version"] != VERSION:
        top.fail(
            "version", f"this release reads cases of version {VERSION}", f"begin with version = {VERSION}"
        )
    top.only(("version", "case"))
    tables = list(top.tables("case"))
    if not tables:
        top.fail("case", "there is no case to test", "add a [[case]] with name, tool, args and expect")
    cases: dict[str, _Case] = {}
    # Read again for the arguments: a policy's numbers are decimals, and a plan's are floats.
    for table, plain in zip(tables, tomllib.loads(text)["case"], strict=True):
        case = _case(table, plain, policy)
        if case.name in cases:
            table.fail("name", "another case has this name", "give each case its own")
        for name in set(case.after) - set(cases):
            table.fail(
                "after", f"no earlier case is named {quoted(name)}", did_you_mean(name, cases) + "name one"
            )
        cases[case.name] = case
    return cases


def _case(table: Table, plain: dict[str, Any], policy: Policy) -> _Case:
    document = policy._document
    table.only(_KEYS)
    name, tool, expect = (
        table.text("name"),
        table.text("tool"),
        table.choice("expect", ("allow", "ask", "deny")),
    )
    if not (name and tool and expect):
        table.fail("name", "a case needs name, tool and expect", "add what is missing")
    agent, rule = table.text("agent") or ROOT, table.text("rule")
    _known(table, "agent", [agent], [ROOT, *document.team.agents])
    _known(table, "rule", [rule] if rule else [], [each.name for each in document.rules])
    after = table.data.get("after", [])
    if not isinstance(after, list) or not all(isinstance(each, str) for each in after):
        table.fail("after", "after must list the names of earlier cases", 'write after = ["NAME"]')
    arguments, labels = plain["args"] if table.table("args") else {}, table.table("labels")
    parts, sources = {key: Part(value, CLEAN) for key, value in arguments.items()}, {}
    if labels is not None:
        labels.only(tuple(arguments))
        for key in labels.data:
            if not isinstance(labels.data[key], dict):
                labels.fail(key, f"{key} must be a table", f'write labels.{key} = {{ trust = "untrusted" }}')
            stated = labels.table(key)
            assert stated is not None
            stated.only((*_LABEL_KEYS, "from"))
            parts[key] = Part(arguments[key], _label(stated, policy))
            sources[key] = frozenset(stated.texts("from") or ())
            _known(stated, "from", sources[key], [source.name for source in document.sources if source.name])
    if conditions := table.table("conditions"):
        conditions.only(_LABEL_KEYS)
    call = HostCall(parts, _label(conditions, policy).selected if conditions else CLEAN, table.line() or 1)
    return _Case(name, tool, agent, call, sources, tuple(after), expect, rule, table)


def _label(table: Table, policy: Policy) -> Label:
    trust = table.choice("trust", ("trusted", "chosen", "untrusted"))
    if trust is None:
        table.fail("trust", "a label needs trust", 'add trust = "trusted", "chosen" or "untrusted"')
    classes = frozenset(table.texts("classes", may_be_empty=True) or ())
    _known(table, "classes", classes, policy._document.classes)
    listed = table.texts("readers", may_be_empty=True)
    readers = None if listed is None else frozenset(listed)
    origin = Origin("the case", table.line(), None, None, trust == "trusted", classes, readers)
    return Label.make(Trust[trust.upper()], classes, readers, [origin])


def _known(table: Table, key: str, names: Iterable[str], known: Iterable[str]) -> None:
    """A misspelt name could make a case pass for the wrong reason."""
    known = list(known)
    for name in sorted(set(names) - set(known)):
        table.fail(key, f"the policy does not know {quoted(name)}", did_you_mean(name, known) + "correct it")
