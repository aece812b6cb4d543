"""Verifies agents under different policies together: a pipeline, or a team with remote delegates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from camel_deep.policy import Policy, PolicyError
from camel_deep.policy.errors import quoted
from camel_deep.policy.remote import CALL_REMOTE
from camel_deep.policy.schema import PRIVATE
from camel_deep.policy.team import READS_UNTRUSTED, ROOT, Implication, Team, derived
from camel_deep.verify.capabilities import OTHER_TOOL, Tools, Ways, derive, witness
from camel_deep.verify.closure import chain, closure
from camel_deep.verify.fixpoint import least_fixed_point, smallest
from camel_deep.verify.holdings import Holdings
from camel_deep.verify.prover import Prover
from camel_deep.verify.team import changed
from camel_deep.verify.verdicts import Inconclusive, Rejected, Verdict, Verified
from camel_deep.verify.witness import Witness


class Party(NamedTuple):
    """One policy's team."""

    name: str
    """What its root is called among the others. If empty, its agents keep their names."""
    policy: Policy
    tools: Tools
    given: frozenset[str] = frozenset()
    """What its root holds through no call."""


class _Holder(NamedTuple):
    policy: Policy
    ways: Ways
    given: frozenset[str]


def verify_together(parties: Sequence[Party], prover: Prover) -> Verdict:
    """Hold all the parties to the implications and prohibitions of each. Raises `GaveUp`."""
    teams = [party.policy._document.team for party in parties]
    implies = tuple(dict.fromkeys(step for team in teams for step in team.implies))
    forbid = tuple(sorted({name for team in teams for name in team.forbid}))
    joint = _Joint(Team(teams[0].agents if len(teams) == 1 else {}, implies, forbid), prover)
    for party in parties:
        joint.add(party, caller=None)
    return joint.verdict()


class _Joint:
    def __init__(self, team: Team, prover: Prover) -> None:
        self._team, self._prover = team, prover
        self._holders: dict[str, _Holder] = {}
        self._unknown: list[str] = []

    def add(self, party: Party, caller: Policy | None) -> None:
        own = party.policy._document.team
        # With these, each policy is asked about the classes and tools that only another one names.
        policy = changed(
            party.policy, team=replace(own, implies=self._team.implies, forbid=self._team.forbid)
        )
        agents = dict.fromkeys([*own.members(), *party.tools])
        for agent, ways in derive(policy, party.tools, agents, self._prover).items():
            name = f"{party.name}/{agent}".removesuffix(f"/{ROOT}") if party.name else agent
            remote = own.agent(agent).remote
            given = party.given if agent == ROOT else frozenset([READS_UNTRUSTED] if remote else [])
            while name in self._holders:
                name += "'"
            self._holders[name] = _Holder(policy, ways, given)
            if caller is not None:
                self._relay(ways, caller)
            if remote is not None:
                self._add_remote(name, remote.policy_text, policy)

    def _add_remote(self, name: str, text: str | None, caller: Policy) -> None:
        if text is None:
            self._unknown.append(f"nothing says what the remote agent {name} can do")
            return
        try:
            policy = Policy.parse(text)
        except PolicyError:
            self._unknown.append(f"the pinned policy of {name} is not one that this release reads")
            return
        self.add(Party(f"{name} (remote)", policy, {}), caller)

    def _relay(self, ways: Ways, caller: Policy) -> None:
        """Classes are lost on the way to a remote agent, and on the way back unless the reply is signed."""
        sources = (s for s in caller._document.sources if s.tools is None or s.tools.has(CALL_REMOTE))
        takes_reply = "calls" if any(s.public and not s.paths for s in sources) else f"passes:{PRIVATE}"
        steps = []
        for name in sorted(self._team.mentioned()):
            parts = derived(name)
            if parts is None or parts.kind != "passes":
                continue
            if f"calls:{parts.tool}" in ways or f"calls:{OTHER_TOOL}" in ways:
                steps.append(Implication((f"passes:{parts.data}:{CALL_REMOTE}",), name))
            if f"reads:{parts.data}" in ways:
                steps.append(Implication((f"{takes_reply}:{parts.tool}",), name))
        steps = [step for step in steps if step.gives not in step.when]
        self._team = replace(self._team, implies=tuple(dict.fromkeys([*self._team.implies, *steps])))

    def verdict(self) -> Verdict:
        team = self._team
        capabilities = {name: frozenset(each.ways) | each.given for name, each in self._holders.items()}
        held = frozenset().union(*capabilities.values())
        reached = closure(held, team.implies)
        if team.implies and least_fixed_point(self._prover.solver, held, team.implies) != reached:
            return Inconclusive("Z3 and the worklist disagree, which is a bug in camel-deep")
        if not reached.isdisjoint(team.forbid):
            return self._rejection(capabilities)
        if self._unknown and team.forbid:
            return Inconclusive(
                f"{self._unknown[0]}. Pin a copy of its policy, with policy and policy_digest in its "
                "table, and load this one from a file"
            )
        return Verified(capabilities, Holdings.of(team, held))

    def _rejection(self, capabilities: dict[str, frozenset[str]]) -> Rejected | Inconclusive:
        team = self._team

        def held_by(agents: Iterable[str]) -> set[str]:
            return {name for agent in agents for name in capabilities[agent]}

        def forbidden(agents: Iterable[str]) -> list[str]:
            return sorted(closure(held_by(agents), team.implies).intersection(team.forbid))

        agents, proved = smallest(self._prover.solver, list(capabilities), lambda a: bool(forbidden(a)))
        goal = forbidden(agents)[0]
        needed, steps = chain(goal, held_by(agents), team.implies)
        calls = {}
        for name in needed:
            agent = next(agent for agent in agents if name in capabilities[agent])
            holder = self._holders[agent]
            if name in holder.given:
                continue
            call = witness(holder.policy, name, holder.ways[name], self._prover)
            if call is None:
                return Inconclusive(
                    f"the agents reach {quoted(goal)} if {agent} has {name}. That was not ruled out, but no "
                    "call was found that shows it; make the rules that give it simpler"
                )
            calls[name] = _made_by(agent, call)
        return Rejected(capabilities, goal, tuple(agents), proved, tuple(steps), calls, ())


def _made_by(agent: str, call: Witness) -> Witness:
    return replace(call, request=call.request._replace(agent=agent))
