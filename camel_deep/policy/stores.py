"""What the rules on files mean for the tools and the guidance that are kept in files."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from camel_deep.policy.builtin import TODO_TOOLS
from camel_deep.policy.match import catches
from camel_deep.policy.mounts import mounts_of
from camel_deep.policy.patterns import Paths
from camel_deep.policy.region import Region, below
from camel_deep.policy.request import Request, ToolFacts
from camel_deep.policy.sandbox import COMMAND_TOOLS
from camel_deep.policy.schema import Document, Flow, Rule

_WRITERS = ("write_file", "edit_file", "delete_file", "edit_lines", "remember", *TODO_TOOLS[1:])


def inherited(document: Document, request: Request, tools: Iterable[str]) -> Rule | None:
    """Return a restriction that passes this call by, and would catch it if one of `tools` made it.

    Only one on a path or a class counts: it is about the data, where the others are about one tool.
    """
    stand_ins = [replace(request.tool, name=name) for name in tools]
    for rule in sorted(document.rules, key=lambda rule: rule.kind != "deny"):
        if rule.grants or rule.selects(request.tool, request.agent):
            continue
        about_data = rule.paths or rule.carrying or "path" in (rule.args or ())
        if about_data and any(rule.selects(tool, request.agent) for tool in stand_ins):
            own = {name: test for name, test in (rule.args or {}).items() if name == "path"}
            if catches(replace(rule, args=own), request):
                return rule
    return None


def hiding(document: Document, request: Request) -> Rule | None:
    """Return a restriction that would stop this read, or make it wait for a person."""
    found = (rule for rule in document.rules if not rule.grants and rule.selects(request.tool, request.agent))
    return next((rule for rule in found if catches(rule, request)), None)


def write_flows(document: Document, region: Region) -> list[Flow]:
    """Return the flows under which some plan might change a file in `region`. None means that none can."""
    writers = [*_WRITERS, *(name for name, note in document.tools.items() if note.paths)]
    mounts = [mount for agent in document.team.members() for mount in mounts_of(document, agent)]
    on_host = document.sandbox is not None and document.sandbox.unsafe_run_on_host
    top = region.narrowed().folder
    if on_host or any(m.writable and (below(top, m.path) or below(m.path, top)) for m in mounts):
        writers += COMMAND_TOOLS
    tools = [ToolFacts(name) for name in writers]
    for rule in document.rules:
        always = rule.kind == "deny" and not (rule.agents or rule.hosts or rule.carrying or rule.args)
        if always and (rule.paths is None or _has_all(rule.paths, region)):
            tools = [tool for tool in tools if not rule.selects_tool(tool)]
    return [
        flow
        for rule in document.rules
        if rule.grants and any(map(rule.selects_tool, tools))
        if rule.paths is None or any(map(region.may_meet, rule.paths.include))
        for flow in (rule.flow, *(argument.flow for argument in (rule.args or {}).values()))
    ]


def _has_all(paths: Paths, region: Region) -> bool:
    return any(map(region.lies_within, paths.include)) and not any(map(region.may_meet, paths.exclude))
