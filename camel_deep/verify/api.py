"""Verifying a team: in full for a person, or as cheaply as possible before a run."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping

from camel_deep.policy import Policy, ToolFacts
from camel_deep.policy.team import Team
from camel_deep.verify.holdings import Holdings
from camel_deep.verify.verdicts import Inconclusive, UnsafeTeam, Verdict, Verified

DEFAULT_SECONDS = 60.0
KEPT_VERDICTS = 128

_verdicts: dict[tuple[str, str, str], Verdict] = {}
_lock = threading.Lock()


def verify(policy: Policy, *, seconds: float = DEFAULT_SECONDS) -> Verdict:
    """Say whether something forbidden follows from what the policy's agents can do together."""
    if not isinstance(policy, Policy):
        raise TypeError("policy must be a Policy: use Policy.load(path) or Policy.parse(text)")
    return verify_loaded(policy, seconds=seconds)


def verify_loaded(
    policy: Policy,
    tools: Mapping[str, Iterable[ToolFacts]] | None = None,
    team: Team | None = None,
    *,
    seconds: float = DEFAULT_SECONDS,
) -> Verdict:
    """Derive every capability of every agent, and say whether something forbidden follows.

    `tools` gives the tools that each agent has loaded, to which are added those that a rule
    grants it by name. An agent that it leaves out may have any tool that its table selects. `team`
    replaces the policy's, for a host that adds agents. The agents checked are the root, its
    transitive delegates, and every key of `tools`.
    """
    return _verify(policy, _listed(tools), team or policy._document.team, seconds, everything=True)


def require_safe(
    policy: Policy,
    tools: Mapping[str, Iterable[ToolFacts]] | None = None,
    team: Team | None = None,
    *,
    seconds: float = DEFAULT_SECONDS,
) -> Holdings:
    """Return what a team holds if it is Verified, and raise `UnsafeTeam` if not.

    Call it before any agent starts, and again before an agent or a tool is added. The arguments
    are those of `verify_loaded`. It derives only the capabilities that the policy mentions, and keeps
    each proof by the policy's digest, the team and the tools. With nothing forbidden it returns
    at once, without loading Z3. It blocks, and is safe to call from several threads.
    """
    team = team or policy._document.team
    if not team.forbid:
        return Holdings.of(team, ())
    listed = _listed(tools)
    key = (policy.digest, repr(team), repr(listed))
    verdict = _verdicts.get(key) or _verify(policy, listed, team, seconds, everything=False)
    if not isinstance(verdict, Inconclusive):
        with _lock:
            _verdicts[key] = verdict
            if len(_verdicts) > KEPT_VERDICTS:
                del _verdicts[next(iter(_verdicts))]
    if not isinstance(verdict, Verified):
        raise UnsafeTeam(verdict)
    return verdict.holdings


def _listed(tools: Mapping[str, Iterable[ToolFacts]] | None) -> dict[str, list[ToolFacts]]:
    return {agent: list(facts) for agent, facts in (tools or {}).items()}


def _verify(
    policy: Policy, tools: dict[str, list[ToolFacts]], team: Team, seconds: float, everything: bool
) -> Verdict:
    from camel_deep.verify.prover import Prover
    from camel_deep.verify.team import changed, verify_team

    return verify_team(changed(policy, team=team), tools, Prover(seconds), everything)
