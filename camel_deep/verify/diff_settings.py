"""What a new policy loosens outside its rules and sources."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from camel_deep.labels import Label, Trust
from camel_deep.paths import canonical_host
from camel_deep.policy import Policy, ToolFacts
from camel_deep.policy.errors import quoted
from camel_deep.policy.kits import switched_on
from camel_deep.policy.patterns import Names
from camel_deep.policy.sandbox import Sandbox
from camel_deep.policy.schema import Document, ModelRule, ToolNote
from camel_deep.policy.servers import Server
from camel_deep.policy.team import ROOT
from camel_deep.verify import values
from camel_deep.verify.findings import Finding, undecided, wider
from camel_deep.verify.formula import Formula, any_of, both, no
from camel_deep.verify.prover import Bag, Flag, Model, Prover
from camel_deep.verify.search import Found
from camel_deep.verify.shapes import BUILT_IN, COMMAND_TOOLS, acting_agents
from camel_deep.verify.solver import Missing

_MODEL, _HOST = Bag("the model", "name", one=True), Bag("its host", "address", one=True)
_CLASSES = Bag("the classes", "name")
_HOST_IS_KNOWN = Flag("the host is known")


def widened_settings(old: Policy, new: Policy, prover: Prover) -> Iterator[Finding]:
    before, after = old._document, new._document
    yield from _raised("limit", "limits", before.limits, after.limits)
    yield from _answer(before, after, prover)
    yield from _models(old, new, prover)
    yield from _notes(before, after)
    yield from _loaded(old, new)
    yield from _open_team(old, new)
    yield from _sandbox(before, after)
    yield from _servers(before, after)
    if before.skills_digest not in (None, after.skills_digest):
        yield wider("skills", "[skills] digest has changed, so planners may read other skills")


def _raised(kind: str, table: str, old: Any, new: Any) -> Iterator[Finding]:
    for field in fields(old):
        was, now = getattr(old, field.name), getattr(new, field.name)
        if now > was:
            yield wider(kind, f"[{table}] {field.name} rises from {was:,} to {now:,}")


def _answer(old: Document, new: Document, prover: Prover) -> Iterator[Finding]:
    gained = both(values.named(new.answer_accepts), no(values.named(old.answer_accepts)))
    declared = [name for name in sorted(old.classes | new.classes) if values.passes(gained, name)]
    found = Found(declared[0]) if declared else prover.find("name", gained)
    if isinstance(found, Found):
        yield wider("answer", f"the answer may now carry the class {quoted(str(found.value))}")
    elif found is Missing.UNDECIDED:
        yield undecided("answer", "the answer may carry another class")
    if old.answer_reader and not new.answer_reader:
        yield wider("answer", "the principal no longer has to be a reader of the answer")


def _takes(rule: ModelRule) -> Formula:
    return both(
        rule.names is None or _MODEL.some(values.named(rule.names)),
        rule.hosts is None or both(_HOST_IS_KNOWN, _HOST.some(values.named(rule.hosts, "host"))),
        _CLASSES.every(values.named(rule.accepts)),
    )


def _models(old: Policy, new: Policy, prover: Prover) -> Iterator[Finding]:
    before, after = (not p._document.models or any_of(map(_takes, p._document.models)) for p in (old, new))
    declared = values.exactly(*old._document.classes, *new._document.classes)
    model = prover.example(both(after, no(before)), [no(_CLASSES.some(True)), _CLASSES.every(declared)])
    if isinstance(model, Model):
        name, url = (str(model.values(bag, at_least_one=True)[0]) for bag in (_MODEL, _HOST))
        host = canonical_host(url) if model.has(_HOST_IS_KNOWN) else None
        label = Label.make(Trust.TRUSTED, map(str, model.values(_CLASSES)))
        if old._model_refusal(label, name, host) and not new._model_refusal(label, name, host):
            data = f"data of class {', '.join(sorted(label.classes))}" if label.classes else "requests"
            yield wider(
                "model", f"a model {quoted(name)} at {host or 'an unknown host'} may now be sent {data}"
            )
            return
    if model is not Missing.NONE:
        yield undecided("model", "a model may be sent more")


def _notes(old: Document, new: Document) -> Iterator[Finding]:
    """A note that is added shows among the calls, if it matters."""
    for name, before in old.tools.items():
        after = new.tools.get(name, ToolNote())
        ours = BUILT_IN.get(name)
        for key in ("paths", "hosts"):
            for argument in getattr(before, key):
                if argument not in (*getattr(after, key), *getattr(ours, key, ())):
                    message = f"[tool.{name}] no longer lists {argument} in {key}, so rules on {key} miss it"
                    yield wider("tool", message, after.line)
    for name, after in new.tools.items():
        was = old.tools.get(name, ToolNote()).effect or getattr(BUILT_IN.get(name), "effect", "write")
        if (was, after.effect) == ("write", "read"):
            yield wider(
                "tool", f"[tool.{name}] now says that it only reads, so it is not held as a write", after.line
            )


def _loaded(old: Policy, new: Policy) -> Iterator[Finding]:
    """A rule for "*" allows these tools without loading them, so the calls show no difference."""
    with_files, without = (
        switched_on(new._document, has_files) - switched_on(old._document, has_files)
        for has_files in (True, False)
    )
    # Once named, remember needs no memory and the todo list no files. edit_lines still needs them.
    switched = Names(tuple(with_files | (without - {"edit_lines"})))
    agents = acting_agents(old._document, new._document)
    names = [
        name
        for name, facts in BUILT_IN.items()
        if switched.has(name)
        and any(old._could_allow(facts, a) and new._could_allow(facts, a) for a in agents)
    ]
    if names:
        yield wider("tool", f"the policy now loads {', '.join(names)}, which no wildcard did")


def _open_team(old: Policy, new: Policy) -> Iterator[Finding]:
    task = new._describe_tool(ToolFacts("task", open_keywords=True))
    if old._document.team.agents and not new._document.team.agents and new._could_allow(task, ROOT):
        yield wider("agent", "no [agent] table is left, so main may delegate to any agent that the host adds")


def _sandbox(old: Document, new: Document) -> Iterator[Finding]:
    before, after = old.sandbox or Sandbox(), new.sandbox or Sandbox()
    ran, runs = (switched_on(document).intersection(COMMAND_TOOLS) for document in (old, new))
    if new.sandbox is not None and not ran:
        yield wider("sandbox", "[sandbox] is new, and loads execute and run_python")
    yield from _raised("sandbox", "sandbox", before.limits, after.limits)
    if after.unsafe_run_on_host and not before.unsafe_run_on_host:
        yield wider("sandbox", "[sandbox] unsafe_run_on_host lets commands run with no sandbox")
    for folder in after.host_folders:
        if not any(f"{folder}/".startswith(f"{outer}/") for outer in before.host_folders):
            yield wider("sandbox", f"[sandbox] host_folders now shows commands {folder}")
    narrower = before.backend == "local" or (
        before.backend == "auto" and after.backend in ("docker", "bubblewrap")
    )
    for key in ("image", "heimdall_command", "heimdall_url", *([] if narrower else ["backend"])):
        if runs and getattr(before, key) != getattr(after, key):
            yield wider("sandbox", f"[sandbox] {key} has changed, so commands run somewhere else")


def _servers(old: Document, new: Document) -> Iterator[Finding]:
    # The host's toolset outlives its table, and then has the defaults.
    hosts = {name: Server(prefix=s.prefix) for name, s in old.servers.items() if not (s.command or s.url)}
    for name, after in {**hosts, **new.servers}.items():
        before = old.servers.get(name)
        if before is None:
            yield wider("mcp", f"[mcp.{name}] is a new server", after.line)
            continue
        fewer_tools = before.tools is None or (after.tools is not None and {*after.tools} <= {*before.tools})
        # Take over each change that only narrows. Any that is left is reported.
        narrowed = replace(
            before,
            tools=after.tools if fewer_tools else before.tools,
            timeout=min(before.timeout, after.timeout),
            start_timeout=min(before.start_timeout, after.start_timeout),
            unsafe_shared_files=before.unsafe_shared_files and after.unsafe_shared_files,
            digest=before.digest or after.digest,
            env=after.env if dict(after.env) == dict(before.env) else before.env,
            headers=after.headers if dict(after.headers) == dict(before.headers) else before.headers,
        )
        keys = [
            f.name for f in fields(after) if f.compare and getattr(after, f.name) != getattr(narrowed, f.name)
        ]
        if keys:
            yield wider("mcp", f"[mcp.{name}] has changed: {', '.join(keys)}", after.line)
