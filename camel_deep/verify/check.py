"""Finds the rules of a policy that do not do what they seem to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from camel_deep.policy import Policy
from camel_deep.policy.errors import closest, did_you_mean, quoted
from camel_deep.policy.schema import Document, Rule
from camel_deep.policy.team import derived
from camel_deep.verify.calls import Calls
from camel_deep.verify.encoding import Encoding, selecting
from camel_deep.verify.findings import Finding
from camel_deep.verify.formula import Formula, all_of, any_of, both, no
from camel_deep.verify.leaks import leaks
from camel_deep.verify.prover import Prover
from camel_deep.verify.shapes import BUILT_IN, Index, Shape, every_agent, every_shape, rules_by_tool
from camel_deep.verify.solver import GaveUp
from camel_deep.verify.team import verify_team
from camel_deep.verify.verdicts import Inconclusive, Verdict

Test = Callable[[Encoding], Formula]


def check(policy: Policy, seconds: float) -> tuple[list[Finding], Verdict]:
    """Return the findings in the order of their lines, and the verdict on the team."""
    prover = Prover(seconds)
    verdict = verify_team(policy, {}, prover, everything=True)
    found = list(cautions(policy._document))
    try:
        found += _Rules(policy._document, prover).findings()
        if not isinstance(verdict, Inconclusive):
            found += leaks(policy, verdict.capabilities, prover)
    except GaveUp as error:
        found.append(Finding("error", "gave-up", str(error)))
    return sorted(found, key=lambda finding: finding.line or 0), verdict


def cautions(document: Document) -> Iterator[Finding]:
    """Yield what makes a verdict on the team say less than it seems to."""
    team = document.team
    lines = {name: step.line for step in team.implies for name in step.when}
    tools = {*BUILT_IN, *(name for rule in document.rules if rule.tools for name in rule.tools.include)}
    for name in sorted(team.mentioned()):
        parts = derived(name)
        if parts and parts.data not in (None, "untrusted", *document.classes):
            message = f"{name} names a class that nothing declares, so only host code can add it"
            help = f"give it to a source, or add classes = [{quoted(parts.data or '')}] at the top"
            yield Finding("warning", "unknown-class", message, help, lines.get(name))
        if parts and parts.tool and parts.tool not in tools and (meant := closest(parts.tool, tools, 0.8)):
            message = f"{name} names a tool that no rule names"
            yield Finding(
                "warning", "unknown-tool", message, f"did you mean {quoted(meant)}?", lines.get(name)
            )
    for name in sorted(team.agents.keys() - set(team.members())):
        message = f"no agent of the team delegates to {name}, so it was not verified"
        yield Finding("warning", "idle-agent", message, "add it to delegates", team.agents[name].line)
    if document.sandbox is not None and document.sandbox.unsafe_run_on_host:
        message = "with unsafe_run_on_host a command can do anything, whatever the capabilities say"
        yield Finding("warning", "no-sandbox", message, "remove it, and use a sandbox")


class _Rules:
    """Errors hold for any agent that a host could add. The team's own tools give only a warning."""

    def __init__(self, document: Document, prover: Prover) -> None:
        self._document, self._prover = document, prover
        self._shapes: dict[str, list[Shape]] = {}
        for shape in every_shape([document]):
            self._shapes.setdefault(shape.name, []).append(shape)
        self._tools, self._agents = Index(self._shapes), Index(every_agent([document]))
        self._by_tool = rules_by_tool(document, self._shapes)

    def findings(self) -> Iterator[Finding]:
        for rule in self._document.rules:
            if problem := self._grant_problem(rule) if rule.grants else self._restriction_problem(rule):
                yield replace(
                    problem,
                    message=f"rule {quoted(rule.name)} {problem.message}",
                    line=rule.line,
                    rule=rule.name,
                )

    def _encodings(self, rule: Rule, noted: bool = False) -> Iterator[Encoding]:
        """With `noted`, a host's tool has only the paths and hosts that `[tool.NAME]` gives it."""
        document = self._document
        for name in self._tools.selected(rule.tools):
            for shape in self._shapes[name]:
                if noted and not shape.known:
                    shape = replace(shape, loose_paths=False, loose_hosts=False)
                seen = set()
                for agent in (
                    self._agents.selected(rule.agents) if rule.selects_tool(shape.under(document)) else ()
                ):
                    rules, table = selecting(self._by_tool[name], agent), document.team.agent(agent)
                    if (key := (table.exposed, table.mounts, *map(id, rules))) not in seen:
                        seen.add(key)
                        yield Encoding(Calls(shape, agent, [document], rules), document, rules)

    def _ever(self, rule: Rule, test: Test, noted: bool = False) -> bool:
        return any(
            self._prover.may_hold(both(side.matches(rule), side.made, test(side)))
            for side in self._encodings(rule, noted)
        )

    def _never_matches(self, rule: Rule) -> Finding | None:
        if not self._ever(rule, lambda _: True):
            return Finding("error", "never-matches", "can never match", self._why_never(rule))
        if rule.tools and (rule.paths or rule.hosts) and not self._ever(rule, lambda _: True, noted=True):
            key = "paths" if rule.paths else "hosts"
            help = f'say which arguments hold them: [tool.NAME] {key} = ["ARGUMENT"]'
            return Finding("error", "never-matches", f"can never match, since its tools have no {key}", help)
        return None

    def _why_never(self, rule: Rule) -> str:
        sides = list(self._encodings(rule))
        if not sides:
            effect = "; a tool of your own writes unless [tool.NAME] says otherwise" if rule.effect else ""
            return f"its tools, agents and effect select nothing{effect}"
        if rule.max_calls == 0:
            return "max_calls is 0"
        if rule.paths and not any(side.paths for side in sides):
            return "it has paths, and no call of its tools has a path"
        if rule.hosts and not any(side.hosts for side in sides):
            return "it has hosts, and no call of its tools has a host"
        if all(side.document.team.agent(side.calls.agent).exposed for side in sides):
            return 'all that an exposed agent does is untrusted, so its rules need trust = "any"'
        if rule.grants and all(side.mounted.classes or side.mounted.trust for side in sides):
            return "all that is mounted flows into a command, so the rule's trust and accepts must admit it"
        return "its conditions, or its patterns and their exclusions, leave nothing"

    def _grant_problem(self, rule: Rule) -> Finding | None:
        if never := self._never_matches(rule):
            return never
        if not self._ever(rule, lambda side: no(side.denied)):
            names = self._overlapping(rule, lambda side: side.denies)
            return Finding(
                "error", "always-denied", f"never lets a call run: {names} denies them all", "remove one"
            )
        if rule.kind == "ask" and not self._ever(
            rule, lambda side: no(any_of([side.denied, _allowed(side)]))
        ):
            names = self._overlapping(rule, _lasting_allows)
            help = "an allow beats a plain ask: narrow the allow, or give the ask always = true"
            return Finding("error", "hidden-ask", f"never asks: {names} allows all that it matches", help)
        if not self._ever(rule, lambda side: both(no(side.denied), _filled(side, rule))):
            message = "lets a call run only if an argument that it tests is left out or is an empty list"
            return Finding(
                "warning", "only-empty", message, "its conditions clash with each other, or with a deny"
            )
        team = self._document.team
        agents = [team.agent(name) for name in team.members() if rule.agents is None or rule.agents.has(name)]
        if not any(agent.has_tool(tool) for tool in self._tools.selected(rule.tools) for agent in agents):
            help = "check its agents, and the tools and delegates of each [agent.NAME]"
            return Finding("warning", "unused", "is for no agent of the team that has its tools", help)
        return None

    def _restriction_problem(self, rule: Rule) -> Finding | None:
        if never := self._never_matches(rule):
            return never
        team = self._document.team
        if rule.agents and not any(map(rule.agents.has, (*team.members(), *team.agents))):
            guess = did_you_mean(rule.agents.include[0], team.members())
            help = f"{guess}it binds only agents that the host adds"
            return Finding("warning", "covers-nothing", "names no agent of the policy", help)
        mounted = rule.paths and (self._document.sandbox or any(a.mounts for a in team.agents.values()))
        if not mounted and not self._ever(rule, lambda side: any_of(map(side.matches, side.grants))):
            help = "it guards only against rules added later; if it should do more, check its spelling"
            return Finding("warning", "covers-nothing", "covers no call that a rule grants", help)
        return None

    def _overlapping(self, rule: Rule, others: Callable[[Encoding], list[Rule]]) -> str:
        names = {
            other.name
            for side in self._encodings(rule)
            for other in others(side)
            if self._prover.may_hold(both(side.matches(rule), side.matches(other)))
        }
        return " or ".join(map(quoted, sorted(names)))


def _lasting_allows(side: Encoding) -> list[Rule]:
    """An ask takes over from an allow that is used up."""
    return [r for r in side.grants if r.kind == "allow" and not (r.max_calls or r.once_per or r.budgets)]


def _allowed(side: Encoding) -> Formula:
    return any_of(map(side.matches, _lasting_allows(side)))


def _filled(side: Encoding, rule: Rule) -> Formula:
    tested = (name for name, argument in (rule.args or {}).items() if argument.tests_value)
    return all_of(side.calls.slots[name].some(True) for name in tested if name in side.calls.slots)
