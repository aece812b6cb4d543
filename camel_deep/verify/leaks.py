"""Finds the tools through which untrusted data can decide where private data goes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from camel_deep.labels import Trust
from camel_deep.policy import Policy
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.errors import quoted
from camel_deep.policy.match import argument_of
from camel_deep.policy.patterns import is_glob
from camel_deep.policy.release import release_of
from camel_deep.policy.schema import Rule
from camel_deep.policy.team import READS_UNTRUSTED
from camel_deep.verify import values
from camel_deep.verify.capabilities import encodings
from camel_deep.verify.encoding import Encoding
from camel_deep.verify.findings import Finding
from camel_deep.verify.formula import Formula, any_of, both, no
from camel_deep.verify.prover import Model, Prover
from camel_deep.verify.witness import Witness, permitted

_ADDRESS = re.compile(r"to|b?cc|recipients?|email|address|url|host|channel|destination")
_HELP = 'fix the destination (hosts, domains, one_of, trust = "chosen"), accept no class, or make it an ask'


def leaks(policy: Policy, capabilities: Mapping[str, frozenset[str]], prover: Prover) -> Iterator[Finding]:
    """A call that needs approval is no finding. Nor is a file, which keeps the label of what is written."""
    held = frozenset().union(*capabilities.values())
    private = values.exactly(*(name for name in policy._document.classes if f"reads:{name}" in held))
    shown: set[str] = set()
    for side in encodings(policy, {}, capabilities) if READS_UNTRUSTED in held else ():
        calls = side.calls
        for rule in (rule for rule in side.grants if rule.kind == "allow" and rule.name not in shown):
            unasked = both(side.runs_under(rule), no(side.held_back))
            model = prover.example(
                both(_steered_out(side, rule), side.carries(private), unasked), calls.wishes()
            )
            if isinstance(model, Model):
                for call in permitted(
                    policy, calls.request(model, policy._document), False, not calls.shape.known
                ):
                    shown.add(rule.name)
                    yield _finding(rule, call)


def _finding(rule: Rule, call: Witness) -> Finding:
    """Only a tool with hosts is known to send anything."""
    tool = call.request.tool
    message = f"rule {quoted(rule.name)} lets untrusted data decide where {tool.name} sends private data"
    if tool.hosts:
        return Finding("error", "steered-out", message, _HELP, rule.line, rule.name, call)
    return Finding("warning", "steered-out", f"{message}, if it sends any", _HELP, rule.line, rule.name, call)


def _steered_out(side: Encoding, rule: Rule) -> Formula:
    """Say that a destination is untrusted, and that the rule leaves it open."""
    slots = side.calls.slots
    names = (name for name in _destinations(side, rule) if _is_open(rule, name))
    return any_of(both(slots[name].is_given, slots[name].mark.untrusted) for name in names)


def _destinations(side: Encoding, rule: Rule) -> list[str]:
    facts, slots = side.facts, side.calls.slots
    # "*.example.com" is one owner's, but anyone can register a name under "*.com".
    if rule.hosts is not None and not any(is_glob(".".join(h.split(".")[-2:])) for h in rule.hosts.include):
        return []
    if (
        facts.hosts
        or is_built_in(facts.name)
        or facts.effect == "read"
        or release_of(side.document, facts.name)
    ):
        return list(facts.hosts)
    # Nothing says which argument it is. Go by the names, or else by there being no bound on any.
    if addresses := list(filter(_ADDRESS.fullmatch, slots)):
        return addresses
    return list(slots) if rule.paths is None and all(_is_open(rule, name) for name in slots) else []


def _is_open(rule: Rule, name: str) -> bool:
    argument = argument_of(rule, name)
    if argument is None:
        return True
    bounds = (argument.one_of, argument.domains, argument.starts_with, argument.sources, argument.reader)
    return argument.flow.trust is Trust.UNTRUSTED and not any(bounds)
