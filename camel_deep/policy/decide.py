"""The decision: any deny; else any allow; else any ask; else deny."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from camel_deep.policy import explain
from camel_deep.policy.match import catches, charges, faults
from camel_deep.policy.request import Decision, Request, ToolFacts
from camel_deep.policy.schema import Document, Rule


class ToolRules(NamedTuple):
    """The rules that select one tool for one agent. The first of a kind to match is the one reported."""

    denies: tuple[Rule, ...]
    grants: tuple[Rule, ...]
    """The allows, then the plain asks."""
    always: tuple[Rule, ...]
    once: tuple[Rule, ...]
    """The rules with `once_per`, for any agent. Whatever lets a call run, it uses them all up."""
    available: bool
    """Whether the agent has the tool. If not, `grants` is empty."""

    @staticmethod
    def of(document: Document, tool: ToolFacts, agent: str) -> ToolRules:
        """Pick the rules out of a policy."""

        def kind(wanted: str) -> tuple[Rule, ...]:
            return tuple(r for r in document.rules if r.kind == wanted and r.selects(tool, agent))

        once = tuple(rule for rule in document.rules if rule.once_per and rule.selects_tool(tool))
        available = document.team.agent(agent).has_tool(tool.name)
        grants = kind("allow") + kind("ask") if available else ()
        return ToolRules(kind("deny"), grants, kind("always"), once, available)


def decide(document: Document, rules: ToolRules, request: Request, counts: Mapping[str, int]) -> Decision:
    """Decide one call. `counts` says how many calls each rule has been charged with so far."""
    if not rules.available:
        return Decision("deny", None, (), explain.unavailable(request))
    rule = None
    try:
        for rule in rules.denies:
            if catches(rule, request):
                return Decision("deny", rule.name, (), explain.denied(document, rule, request))

        matching = []
        for rule in rules.grants:
            if next(faults(document, rule, request, counts), None) is None:
                matching.append(rule)
        if not matching:
            return Decision("deny", None, (), explain.unmatched(document, rules.grants, request, counts))

        asks = [] if matching[0].kind == "allow" else list(matching)
        for rule in rules.always:
            if catches(rule, request):
                asks.append(rule)
        rule = (asks or matching)[0]
        return Decision(
            "ask" if asks else "allow",
            rule.name,
            tuple([each.name for each in matching if each.max_calls is not None]),
            explain.asked(document, asks, rules.grants, request, counts) if asks else None,
            _charges(matching, request) if document.budgets else (),
            tuple([each.name for each in rules.once]),
            tuple([each.name for each in asks]),
        )
    except Exception as error:
        return Decision("deny", rule.name if rule else None, (), explain.errored(rule, request, error))


def _charges(matching: list[Rule], request: Request) -> tuple[tuple[str, Decimal], ...]:
    """Charge each budget once. Each rule's amount fits in what is left, so the largest does."""
    taken: dict[str, Decimal] = {}
    for rule in matching:
        for budget, amount in charges(rule, request).items():
            taken[budget] = max(amount, taken.get(budget, amount))
    return tuple(sorted(taken.items()))
