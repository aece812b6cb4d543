"""The decision: any deny; else any allow; else any ask; else deny."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from camel_deep.labels import Part
from camel_deep.policy import explain
from camel_deep.policy.match import catches, faults
from camel_deep.policy.request import Decision, Request, ToolFacts
from camel_deep.policy.schema import Document, Rule


class ToolRules(NamedTuple):
    """The rules that select one tool for one agent. The first of a kind to match is the one reported."""

    denies: tuple[Rule, ...]
    grants: tuple[Rule, ...]
    """The allows, then the plain asks."""
    always: tuple[Rule, ...]

    @staticmethod
    def of(document: Document, tool: ToolFacts, agent: str) -> ToolRules:
        """Pick the rules out of a policy."""

        def kind(wanted: str) -> tuple[Rule, ...]:
            return tuple(r for r in document.rules if r.kind == wanted and r.selects(tool, agent))

        return ToolRules(kind("deny"), kind("allow") + kind("ask"), kind("always"))


def decide(document: Document, rules: ToolRules, request: Request, counts: Mapping[str, int]) -> Decision:
    """Decide one call. `counts` says how many calls each rule has been charged with so far."""
    rule = None
    try:
        for rule in rules.denies:
            if catches(rule, request):
                return Decision("deny", rule.name, (), explain.denied(document, rule, request))

        granted = None
        counted: tuple[str, ...] = ()
        for rule in rules.grants:
            if next(faults(rule, request, counts), None) is None:
                granted = granted or rule
                if rule.max_calls is not None:
                    counted += (rule.name,)
        if granted is None:
            return Decision("deny", None, (), explain.unmatched(document, rules.grants, request, counts))
        if granted.kind == "ask":
            return Decision("ask", granted.name, counted, explain.asked(document, granted, request))

        for rule in rules.always:
            if catches(rule, request):
                return Decision("ask", rule.name, counted, explain.asked(document, rule, request))
        return Decision("allow", granted.name, counted)
    except Exception as error:
        return Decision("deny", rule.name if rule else None, (), explain.errored(rule, request, error))


def hides(rules: ToolRules, request: Request, path: str, borrowed: tuple[Rule, ...]) -> bool:
    """Say whether a listing call that is running must leave out the entry at `path`.

    An entry is shown only if the call would have run had it named that entry, so that listing a
    parent folder gets round no deny, no exclusion and no ask. `borrowed` are restrictions on
    another tool that bind the entries, though they had no part in deciding the call.
    """
    entry = request._replace(paths=(path,))
    named = {n: Part(path, p.label) for n, p in request.arguments.items() if n in request.tool.paths}
    renamed = entry._replace(arguments=request.arguments | named)
    caught = {rule.kind for rule in rules.denies + rules.always + borrowed if catches(rule, renamed)}
    running = [rule for rule in rules.grants if not any(faults(rule, request, {}))]
    approved = all(rule.kind == "ask" for rule in running) or any(catches(r, request) for r in rules.always)
    if not running or "deny" in caught or (caught and not approved):
        return True
    showing = [rule for rule in rules.grants if not any(faults(rule, entry, {}, entry=True))]
    # A rule with max_calls may be used up. It shows an entry only if whichever rule let the call run does.
    if any(rule.max_calls is None and (approved or rule.kind == "allow") for rule in showing):
        return False
    return any(rule not in showing for rule in running)
