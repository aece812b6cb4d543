"""The three results of verifying a team."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from camel_deep.policy.errors import PolicyError, quoted
from camel_deep.policy.team import Implication
from camel_deep.text import printable_lines
from camel_deep.verify.holdings import Holdings
from camel_deep.verify.witness import Witness


def _listed(names: tuple[str, ...]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


@dataclass(frozen=True)
class Verified:
    """Nothing forbidden follows from what the team can do."""

    capabilities: Mapping[str, frozenset[str]]
    """By agent."""
    holdings: Holdings

    def __str__(self) -> str:
        forbid = self.holdings.team.forbid
        if not forbid:
            return (
                "Nothing was proved of the team: the policy has no [closure] forbid list, so any may run.\n"
                'help: say what it must never do, as in [closure] forbid = ["passes:private:fetch_url"]'
            )
        return printable_lines([f"Verified: the team cannot reach {' or '.join(map(quoted, forbid))}."])

    def as_json(self) -> dict[str, Any]:
        return {"status": "verified", "capabilities": _sorted(self.capabilities)}


@dataclass(frozen=True)
class Rejected:
    """Something forbidden follows, and each call that it takes has been put to the real evaluator."""

    capabilities: Mapping[str, frozenset[str]]
    forbidden: str
    agents: tuple[str, ...]
    """Enough to reach it, and each is needed."""
    is_smallest: bool
    """Whether it was proved that no fewer agents reach anything forbidden."""
    chain: tuple[Implication, ...]
    calls: Mapping[str, Witness]
    """For each capability that the chain starts from."""
    remedies: tuple[tuple[str, ...], ...]
    """Sets of rules. The whole team was verified again without each set."""

    def __str__(self) -> str:
        who = f"{self.agents[0]} alone" if len(self.agents) == 1 else f"{_listed(self.agents)} together"
        lines = [f"Rejected: {who} can reach {quoted(self.forbidden)}, which [closure] forbids.", ""]
        for capability, call in self.calls.items():
            asked = ", with approval" if call.verdict == "ask" else ""
            lines.append(
                f"  {call.request.agent} has {capability}, by rule {quoted(call.rule or '')}{asked}:"
            )
            lines.append(f"      {call}")
        lines += [f"  {' + '.join(step.when)} gives {step.gives}" for step in self.chain]
        lines += ["", "help: the team is verified if you remove"] if self.remedies else []
        for number, rules in enumerate(self.remedies):
            names = _listed(tuple(map(quoted, rules)))
            lines.append(f"  {'or ' if number else ''}the rule{'s' if len(rules) > 1 else ''} {names}")
        return printable_lines(lines)

    def as_json(self) -> dict[str, Any]:
        return {
            "status": "rejected",
            "capabilities": _sorted(self.capabilities),
            "forbidden": self.forbidden,
            "agents": list(self.agents),
            "smallest": self.is_smallest,
            "chain": [{"when": list(step.when), "gives": step.gives} for step in self.chain],
            "calls": {capability: call.as_json() for capability, call in self.calls.items()},
            "remove": list(map(list, self.remedies)),
        }


@dataclass(frozen=True)
class Inconclusive:
    """Neither was shown. The team must not start."""

    reason: str

    def __str__(self) -> str:
        return printable_lines([f"Inconclusive: {self.reason}."])

    def as_json(self) -> dict[str, Any]:
        return {"status": "inconclusive", "reason": self.reason}


Verdict = Verified | Rejected | Inconclusive


class UnsafeTeam(PolicyError):
    """The team was not verified. The text is printable, and holds nothing but what the policy says."""

    def __init__(self, verdict: Rejected | Inconclusive) -> None:
        super().__init__(str(verdict).partition("\n")[0], "for the details, run: camel-deep verify POLICY")
        self.args = (verdict,)
        self.verdict = verdict

    def __str__(self) -> str:
        return str(self.verdict)


def _sorted(capabilities: Mapping[str, frozenset[str]]) -> dict[str, list[str]]:
    return {agent: sorted(names) for agent, names in capabilities.items()}
