"""Whether a team is safe, and if it is not, why and what to do."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from camel_deep.policy import Policy
from camel_deep.policy.errors import quoted
from camel_deep.verify.capabilities import Tools, Ways, derive, witness
from camel_deep.verify.closure import chain, closure
from camel_deep.verify.fixpoint import least_fixed_point, smallest
from camel_deep.verify.holdings import Holdings
from camel_deep.verify.prover import Prover
from camel_deep.verify.solver import GaveUp
from camel_deep.verify.verdicts import Inconclusive, Rejected, Verdict, Verified

MOST_REMEDIES = 3

_flat = itertools.chain.from_iterable


def changed(policy: Policy, **fields: Any) -> Policy:
    """Return a policy with other parts. Its text and digest are stale, so it must not leave this package."""
    return Policy(replace(policy._document, **fields), policy.text, policy.digest, "policy", policy.path)


def verify_team(policy: Policy, tools: Tools, prover: Prover, everything: bool) -> Verdict:
    """Without `everything`, only the capabilities that the policy mentions are derived."""
    team = policy._document.team
    try:
        if any(team.agent(name).remote for name in (*team.members(), *tools)):
            from camel_deep.verify.joint import Party, verify_together

            return verify_together([Party("", policy, tools)], prover)
        return _Check(policy, tools, prover, everything).verdict()
    except GaveUp as error:
        return Inconclusive(str(error))


class _Check:
    def __init__(self, policy: Policy, tools: Tools, prover: Prover, everything: bool) -> None:
        self._policy, self._tools, self._prover = policy, tools, prover
        self._team = team = policy._document.team
        self._agents = list(dict.fromkeys([*team.members(), *tools]))
        self._mentioned = team.mentioned()
        self._ways = derive(policy, tools, self._agents, prover, None if everything else self._mentioned)
        self._capabilities = {agent: frozenset(ways) for agent, ways in self._ways.items()}

    def verdict(self) -> Verdict:
        team, held = self._team, frozenset().union(*self._capabilities.values())
        reached = closure(held, team.implies)
        if team.implies and least_fixed_point(self._prover.solver, held, team.implies) != reached:
            return Inconclusive("Z3 and the worklist disagree, which is a bug in camel-deep")
        if reached.isdisjoint(team.forbid):
            return Verified(self._capabilities, Holdings.of(team, held))
        usable = {agent: set(names & self._mentioned) for agent, names in self._capabilities.items()}
        doubtful: list[str] = []
        while self._forbidden(name for names in usable.values() for name in names):
            if rejected := self._rejection(usable, doubtful):
                return rejected
        return Inconclusive(
            f"the team reaches {quoted(min(reached.intersection(team.forbid)))} if {doubtful[0]}. That was "
            "not ruled out, but no call was found that shows it; make the rules that give it simpler"
        )

    def _forbidden(self, held: Iterable[str]) -> list[str]:
        self._prover.solver.check_time()
        return sorted(closure(held, self._team.implies).intersection(self._team.forbid))

    def _rejection(self, usable: dict[str, set[str]], doubtful: list[str]) -> Rejected | None:
        """Explain one way to what is forbidden, or else take from `usable` what no call confirms."""

        def held_by(agents: Collection[str]) -> set[str]:
            return {name for agent in agents for name in usable[agent]}

        suspects = [agent for agent in self._agents if usable[agent]]
        agents, proved = smallest(self._prover.solver, suspects, lambda a: bool(self._forbidden(held_by(a))))
        goal = self._forbidden(held_by(agents))[0]
        needed, steps = chain(goal, held_by(agents), self._team.implies)
        calls = {}
        for name in needed:
            agent = next(agent for agent in agents if name in usable[agent])
            call = witness(self._policy, name, self._ways[agent][name], self._prover)
            if call is None:
                usable[agent].remove(name)
                doubtful.append(f"{agent} has {name}")
                return None
            calls[name] = call
        remedies = tuple(self._remedies(needed))
        is_smallest = proved and not doubtful
        return Rejected(self._capabilities, goal, tuple(agents), is_smallest, tuple(steps), calls, remedies)

    def _remedies(self, needed: list[str]) -> Iterator[tuple[str, ...]]:
        givers = _givers(self._ways.values(), self._mentioned)
        starts = sorted(needed, key=lambda name: len(givers[name]))[: MOST_REMEDIES * 2]
        options = {self._removal(set(givers[name]), givers) for name in starts}
        for names in sorted(options, key=lambda names: (len(names), names))[:MOST_REMEDIES]:
            rules = tuple(rule for rule in self._policy._document.rules if rule.name not in names)
            # A grant has no bearing on an agent to which it gives nothing.
            losing = [
                a for a, ways in self._ways.items() if any(w.rule.name in names for w in _flat(ways.values()))
            ]
            left = derive(
                changed(self._policy, rules=rules), self._tools, losing, self._prover, self._mentioned
            )
            if not self._forbidden(_flat((self._ways | left).values())):
                yield names

    def _removal(self, removed: set[str], givers: Mapping[str, set[str]]) -> tuple[str, ...]:
        """Add rules to `removed` until the team is safe, and put back each that can stay."""

        def left(without: set[str]) -> set[str]:
            return {name for name, rules in givers.items() if not rules <= without}

        while forbidden := self._forbidden(left(removed)):
            needed, _ = chain(forbidden[0], left(removed), self._team.implies)
            removed |= min((givers[name] - removed for name in needed), key=len)
        for rule in sorted(removed):
            if not self._forbidden(left(removed - {rule})):
                removed.remove(rule)
        return tuple(sorted(removed))


def _givers(agents: Iterable[Ways], mentioned: frozenset[str]) -> dict[str, set[str]]:
    """Return the rules that give each capability to any agent."""
    givers: dict[str, set[str]] = {}
    for ways in agents:
        for name in mentioned.intersection(ways):
            givers.setdefault(name, set()).update(way.rule.name for way in ways[name])
    return givers
